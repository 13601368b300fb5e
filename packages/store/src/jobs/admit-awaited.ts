import { randomUUID } from 'node:crypto';
import { type Result, readResult, type StoredResult } from '@execfleet/protocol';
import type { StoreContext } from '../context.ts';
import { awaitExpected } from '../results/results.ts';
import { type AdmitOptions, admit, type Submission } from './admit.ts';

/** The caller must call one of the two. */
export interface AwaitedJob {
  id: string;
  result(signal?: AbortSignal): Promise<Result>;
  /** Reads nothing from Redis. Undefined if the result is long, was missed, or has not come by then. */
  shortResult(mostMs: number, signal: AbortSignal): Promise<StoredResult | undefined>;
}

/** For a caller that will wait for the result. A short job then takes it one call to Redis, and not three. */
export async function admitAwaited(
  context: StoreContext,
  submission: Omit<Submission, 'id'>,
  options: AdmitOptions = {},
): Promise<AwaitedJob> {
  const [ownId, subject] = [randomUUID(), submission.claims.sub];
  const expected = context.inbox.expect(ownId, subject);
  try {
    const id = await admit(context, { ...submission, id: ownId }, { ...options, replyTo: context.inbox.address });
    // Its idempotency key is an earlier job's.
    if (id !== ownId) expected.wake();
    return {
      id,
      result: (signal) => awaitExpected(context, id, { subject, signal }, expected),
      async shortResult(mostMs, signal) {
        await expected.wait(mostMs, signal);
        expected.forget();
        return expected.json === undefined ? undefined : readResult(expected.json, `the result of job ${id}`);
      },
    };
  } catch (error) {
    expected.forget();
    throw error;
  }
}
