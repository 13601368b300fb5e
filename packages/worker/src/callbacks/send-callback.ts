import { checkCallback, type Policy } from '@execfleet/policy';
import { ExecfleetError, isExecfleetError, messageOf } from '@execfleet/protocol';
import { postCallback, type UpstreamProxy } from '@execfleet/sandbox';
import type { CallbackAttempt, CallbackEnding } from '@execfleet/store';
import { callbackRequest } from './callback-request.ts';
import type { PayloadReader } from './payload-reader.ts';

const BACKOFF = { firstMs: 1000, factor: 4, longestMs: 3_600_000 };
/** By which a receiver says that it wants no more. */
const GONE = 410;

/** Makes one attempt, and says how it went. The policy is checked each time, since no worker may have seen the job. */
export async function sendCallback(
  { id, subject, request, secrets, number }: CallbackAttempt,
  policy: Policy,
  readPayload: PayloadReader,
  upstreamProxy?: UpstreamProxy,
): Promise<CallbackEnding> {
  function retry(problem: string, retryAfter?: string): CallbackEnding {
    if (number >= policy.callbacks.attempts) return { how: 'failed', problem };
    // The random part keeps a receiver that has come back from getting all its callbacks at once.
    const backoffMs = BACKOFF.firstMs * BACKOFF.factor ** (number - 1);
    const waitMs = Math.min(Math.max(backoffMs, askedWaitMs(retryAfter)), BACKOFF.longestMs);
    return { how: 'retrying', problem, delayMs: Math.round(waitMs * (1 + Math.random() / 4)) };
  }

  try {
    if (!request) throw new ExecfleetError('invalid_args', 'this worker cannot read the callback');
    const { callback, grants } = request;
    const { body, hasBadToken } = await readPayload(id, subject, callback);
    // Such a token grants nothing, which leaves the policy's own hosts for callbacks.
    const rules = checkCallback(callback, hasBadToken ? { ...grants, caps: [] } : grants, policy);
    const signed = callbackRequest(callback, id, body, secrets);
    const { status, retryAfter } = await postCallback(rules, signed, policy.callbacks.timeoutMs, { upstreamProxy });
    if (status < 300) return { how: 'delivered' };
    const problem = `the receiver answered ${status}`;
    return status === GONE ? { how: 'failed', problem } : retry(problem, retryAfter);
  } catch (error) {
    const problem = messageOf(error);
    return isExecfleetError(error, 'net_denied', 'too_large') ? { how: 'failed', problem } : retry(problem);
  }
}

/** Retry-After is a number of seconds, or a date. */
function askedWaitMs(header = ''): number {
  return (/^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now()) || 0;
}
