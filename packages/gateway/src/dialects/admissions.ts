import { randomUUID } from 'node:crypto';
import { checkAgainstToken } from '@execfleet/policy';
import type { ParsedJob } from '@execfleet/protocol';
import { throughOutages } from '@execfleet/runtime';
import type { Store } from '@execfleet/store';
import type { FastifyReply } from 'fastify';
import { callerOf } from '../http/auth.ts';
import { Budget } from '../limits/budget.ts';
import { traceOf } from '../tracing.ts';

const AT_ONCE_PER_SUBJECT = 4;
/** So large that no number of other subjects makes one wait. */
const PLACES = 1_000_000;

/**
 * Submits jobs. Those that wait for room in the queue do so in their order of arrival, a few of a subject's at a time.
 * If all of them asked Redis whenever a job ended, some would lose every time.
 */
export class Admissions {
  readonly #store: Store;
  readonly #turns = new Budget(PLACES, AT_ONCE_PER_SUBJECT / PLACES);

  constructor(store: Store) {
    this.#store = store;
  }

  /** Waits for room, and for Redis, until `signal` aborts. Without one, a full queue is refused at once. */
  async admit(reply: FastifyReply, parsed: ParsedJob, signal?: AbortSignal): Promise<string> {
    const caller = callerOf(reply.request);
    checkAgainstToken(parsed.job, caller.claims);
    // With its id chosen here, a job that is sent again after an outage is still one job.
    const submission = { ...parsed, ...caller, id: randomUUID() };
    const options = { trace: traceOf(reply.request), signal, waitForRoomMs: signal ? Infinity : 0 };
    const send = () => this.#store.admit(submission, options);
    const id = await (signal
      ? this.#turns.use(caller.claims.sub, signal, async (turn) => {
          await turn.reserve(1);
          return throughOutages(send, 'try again later', signal);
        })
      : send());
    reply.log.info({ jobId: id, subject: caller.claims.sub }, 'job accepted');
    return id;
  }
}
