import { z } from 'zod';

export const ERROR_CODES = [
  'invalid_args',
  'unauthenticated',
  'permission_denied',
  'fs_denied',
  'net_denied',
  'guard_blocked',
  'tool_not_found',
  'queue_full',
  'idempotency_conflict',
  'not_found',
  'workspace_lost',
  'start_failed',
  'sandbox_unavailable',
  'unavailable',
  'behind_retention',
  'not_verified',
  'is_directory',
  'not_a_directory',
  'unreadable',
  'unwritable',
  'too_large',
  'evicted',
  'session_lost',
  'input_closed',
  'judge_failed',
] as const;

export type ErrorCode = (typeof ERROR_CODES)[number];

const errorDetailsSchema = z.object({
  /** The job field or setting at fault, such as `limits.timeoutMs`. */
  field: z.string().optional(),
  /** The capability that the token lacks. */
  capability: z.string().optional(),
  /** The system's name for why a program could not start, such as `ENOENT`. */
  errno: z.string().optional(),
  /** The path that could not be read or written. */
  path: z.string().optional(),
  /** The shell guard's rule. */
  rule: z.string().optional(),
  /** The host that is not allowed. */
  host: z.string().optional(),
  /** The policy's programs, when the job's is not among them. */
  allowedCommands: z.array(z.string()).optional(),
  /** The input was past a limit on size. */
  tooLarge: z.boolean().optional(),
  /** Retrying will not help: storage is full of finished work, Redis refuses the command, or the client is closed. */
  lasting: z.boolean().optional(),
  /** It was stored by a later version, which is needed to read it. */
  newer: z.boolean().optional(),
  /** The seq at which a stream goes on, for a reader that has fallen behind. */
  oldest: z.number().optional(),
  /** For a result that was evicted or too large to store: the code of the error that it had before, if any. */
  originalCode: z.string().optional(),
});

export const jobErrorSchema = errorDetailsSchema.extend({ code: z.enum(ERROR_CODES), message: z.string() });

export type ErrorDetails = z.infer<typeof errorDetailsSchema>;
export type JobError = z.infer<typeof jobErrorSchema>;

/** Every error that execfleet throws on purpose. Switch on `code`. */
export class ExecfleetError extends Error {
  override readonly name = 'ExecfleetError';
  readonly code: ErrorCode;
  readonly details: ErrorDetails;

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    super(message);
    this.code = code;
    this.details = details;
  }

  toJSON(): JobError {
    return { code: this.code, message: this.message.toWellFormed(), ...this.details };
  }
}

export function isExecfleetError(error: unknown, ...codes: ErrorCode[]): error is ExecfleetError {
  return error instanceof ExecfleetError && (codes.length === 0 || codes.includes(error.code));
}

/** Converts an `ExecfleetError`. Anything else is a bug or an abort, and is rethrown. */
export function jobErrorFrom(thrown: unknown): JobError {
  if (isExecfleetError(thrown)) return thrown.toJSON();
  throw thrown;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `ENOENT`-style code of an error from the system. */
export function errnoOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

const HTTP_STATUSES: Record<ErrorCode, number> = {
  invalid_args: 400,
  unauthenticated: 401,
  permission_denied: 403,
  fs_denied: 403,
  net_denied: 403,
  guard_blocked: 403,
  tool_not_found: 404,
  not_found: 404,
  idempotency_conflict: 409,
  input_closed: 409,
  workspace_lost: 410,
  session_lost: 410,
  behind_retention: 410,
  evicted: 410,
  too_large: 413,
  start_failed: 422,
  judge_failed: 422,
  is_directory: 422,
  not_a_directory: 422,
  unreadable: 422,
  unwritable: 422,
  queue_full: 429,
  not_verified: 500,
  sandbox_unavailable: 503,
  unavailable: 503,
};

export function httpStatusOf({ code, tooLarge }: JobError): number {
  return tooLarge ? 413 : HTTP_STATUSES[code];
}
