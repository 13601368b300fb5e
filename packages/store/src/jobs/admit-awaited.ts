import { randomUUID } from 'node:crypto';
import type { Result } from '@execfleet/protocol';
import type { StoreContext } from '../context.ts';
import { awaitResult } from '../results/results.ts';
import { type AdmitOptions, admit, type Submission } from './admit.ts';

export interface AwaitedJob {
  id: string;
  /** The caller must call this. */
  result(signal?: AbortSignal): Promise<Result>;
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
    if (id !== ownId) expected.needsLookUp = true;
    return { id, result: (signal) => awaitResult(context, id, { subject, signal }, expected).finally(expected.forget) };
  } catch (error) {
    expected.forget();
    throw error;
  }
}
