// execfleet's errors as E2B's three services give them. The SDK chooses its error classes by these codes.
import {
  describeEnding,
  type ErrorCode,
  ExecfleetError,
  httpStatusOf,
  type JobError,
  type StoredResult,
} from '@execfleet/protocol';

const UNSUPPORTED = 'not supported';

export function unsupported(what: string, advice: string): ExecfleetError {
  return new ExecfleetError('invalid_args', `execfleet does not support ${what}; ${advice}`, { rule: UNSUPPORTED });
}

export function alreadyExists(message: string): ExecfleetError {
  return new ExecfleetError('idempotency_conflict', message);
}

export function controlStatusOf(error: JobError): number {
  if (error.rule === UNSUPPORTED) return 501;
  return error.code === 'session_lost' ? 404 : httpStatusOf(error);
}

/** For the plain HTTP routes of a sandbox. To the SDK, 502 means that the sandbox has gone. */
export function sandboxStatusOf(error: JobError, isUpload = false): number {
  if (error.code === 'session_lost') return 502;
  if (error.code === 'too_large' && isUpload) return 507;
  return error.code === 'is_directory' || error.code === 'not_a_directory' ? 400 : controlStatusOf(error);
}

/** `unavailable` means that the sandbox has gone, so an outage of the fleet must not be given as that. */
const RPC_CODES: Partial<Record<ErrorCode, [code: string, status: number]>> = {
  invalid_args: ['invalid_argument', 400],
  is_directory: ['invalid_argument', 400],
  not_a_directory: ['invalid_argument', 400],
  start_failed: ['invalid_argument', 400],
  unauthenticated: ['unauthenticated', 401],
  permission_denied: ['permission_denied', 403],
  fs_denied: ['permission_denied', 403],
  guard_blocked: ['permission_denied', 403],
  unreadable: ['permission_denied', 403],
  unwritable: ['permission_denied', 403],
  not_found: ['not_found', 404],
  idempotency_conflict: ['already_exists', 409],
  input_closed: ['failed_precondition', 400],
  too_large: ['out_of_range', 400],
  queue_full: ['resource_exhausted', 429],
  evicted: ['data_loss', 500],
  session_lost: ['unavailable', 503],
};

export function timedOut(message: string): ExecfleetError {
  return new ExecfleetError('unavailable', message, { field: 'limits.timeoutMs' });
}

export function rpcErrorOf(error: JobError): { status: number; body: { code: string; message: string } } {
  const [code, status] =
    error.rule === UNSUPPORTED
      ? ['unimplemented', 501]
      : error.code === 'unavailable' && error.field === 'limits.timeoutMs'
        ? ['deadline_exceeded', 504]
        : (RPC_CODES[error.code] ?? ['internal', 500]);
  return { status, body: { code, message: error.message } };
}

export function failureOf(result: StoredResult): ExecfleetError {
  const { error, outcome, stderr, exitCode, provenance } = result;
  if (error) {
    const { code, message, ...details } = error;
    return new ExecfleetError(code, message, details);
  }
  const why = describeEnding(result, provenance.limits) ?? (stderr.trim() || `exit status ${exitCode}`);
  if (outcome === 'timed_out') return timedOut(why);
  if (outcome === 'disk_limit' || result.signal === 'SIGXFSZ') return new ExecfleetError('too_large', why);
  return new ExecfleetError(outcome === 'exited' ? 'invalid_args' : 'unavailable', why);
}

/** It takes the result of the sandbox's session, if that is known. */
export function sandboxEnded(session: StoredResult | undefined): ExecfleetError {
  return new ExecfleetError('session_lost', `the sandbox ${whyEnded(session)}`);
}

function whyEnded(session: StoredResult | undefined): string {
  if (!session || session.endedBy === 'close') return 'is not running; if it is paused, connect to it first';
  if (session.outcome === 'timed_out') return 'has run out of time';
  if (session.outcome === 'disk_limit')
    return "has ended, since its files took more than the policy's workspaces.quota";
  return `has ended: ${describeEnding(session, session.provenance.limits) ?? session.outcome}`;
}
