// What clients are told about sessions, and what they send to a running job.
import { z } from 'zod';
import { KIB, MIB } from '../encoding/quantities.ts';
import { quote } from '../encoding/text.ts';
import { ExecfleetError } from '../errors/errors.ts';
import { terminalSizeSchema } from '../job/session-fields.ts';
import { isSignalName } from '../result/signals.ts';

export const INPUT_BOUNDS = {
  /** Of one message. The SDK splits a longer write. */
  messageBytes: 256 * KIB,
  /** What may wait for one job to read it. A writer waits beyond that. */
  unreadBytes: MIB,
  /** Of one job, where the policy has input recorded. */
  recordedBytes: 16 * MIB,
  /** How much of a connection's output may be on its way to the reader. */
  windowBytes: MIB,
  /** A connection ends if its reader has sent nothing for this long. */
  silenceMs: 60_000,
};

export const sessionStatusSchema = z.object({
  id: z.string(),
  subject: z.string(),
  /** `waiting` lasts until its sandbox is ready. Once it has `ended`, the result of the job with its id says why. */
  state: z.enum(['waiting', 'open', 'ended']),
  /** The rest is there only while it is open. */
  worker: z.string().optional(),
  image: z.string().optional(),
  workspace: z.string().optional(),
  /** The shell of its `shell` jobs. */
  shell: z.string().optional(),
  openedAt: z.string().optional(),
  /** The end of its lifetime. */
  expiresAt: z.string().optional(),
  idleMs: z.number().optional(),
  /** Those that all its processes share. */
  limits: z.record(z.string(), z.number()).optional(),
  /** Those that the token of each of its jobs must have. An older worker does not say. */
  capabilities: z.array(z.string()).optional(),
  /** The ids of its jobs that are waiting or running, and of those among them that have a terminal. */
  jobs: z.array(z.string()).optional(),
  terminals: z.array(z.string()).optional(),
  metadata: z.record(z.string(), z.unknown()).optional(),
});

export const sessionListSchema = z.object({
  sessions: z.array(sessionStatusSchema),
  /** The `after` of the next page. One subject's list has no pages. */
  next: z.string().nullable().default(null),
});

const INPUT_KINDS = ['text', 'base64', 'end', 'signal', 'resize', 'read'] as const;

/** One message to a running job. */
export const inputMessageSchema = z
  .strictObject({
    text: z.string().max(INPUT_BOUNDS.messageBytes).optional(),
    base64: z
      .base64()
      .max(Math.ceil(INPUT_BOUNDS.messageBytes / 3) * 4)
      .optional(),
    /** Closes stdin. A terminal gets Ctrl-D. */
    end: z.literal(true).optional(),
    /** For the main process's group. Any job takes this, with an open stdin or without. */
    signal: z.string().refine(isSignalName, 'must be the name of a signal, such as SIGINT').optional(),
    resize: terminalSizeSchema.optional(),
    /** For a connection: how many bytes of its output have been read. */
    read: z.int().min(0).optional(),
    /** With these, a message that is sent again is taken once. `seq` counts one writer's messages from 1. */
    writer: z
      .string()
      .regex(/^[\w-]{1,64}$/, 'must be 1 to 64 letters, digits, "_" or "-"')
      .optional(),
    seq: z.int().min(1).optional(),
  })
  .refine(
    (message) => INPUT_KINDS.filter((kind) => message[kind] !== undefined).length === 1,
    `must have exactly one of ${INPUT_KINDS.join(', ')}`,
  )
  .refine(
    ({ writer, seq }) => (writer === undefined) === (seq === undefined),
    'must have both writer and seq, or neither',
  );

/** A line of the `watch` operation's stdout. `ready` comes first. `rename` has the old name, and `create` the new. */
export const fileChangeSchema = z.object({
  change: z.enum(['ready', 'create', 'write', 'remove', 'rename', 'chmod']),
  name: z.string(),
});

/**
 * In the stdout of a `notebook` job, this starts a line with a piece of a record's JSON. Before the JSON come the record's
 * id, `:`, the piece's number from 0, and a sign: `+` if more follow, `.` for the last, or `-` if the record is given up.
 */
export const NOTEBOOK_MARK = '\x1enotebook:';

/** A pipe takes a piece's line whole. E2B's SDK reads a record in a time that grows with the square of its size. */
export const NOTEBOOK_BOUNDS = { pieceBytes: 4000, recordBytes: 32 * MIB };

export type FileChange = z.infer<typeof fileChangeSchema>;
export type SessionStatus = z.infer<typeof sessionStatusSchema>;
export type SessionList = z.infer<typeof sessionListSchema>;
export type InputMessage = z.output<typeof inputMessageSchema>;

export function sessionLost(id: string, why = 'has ended'): ExecfleetError {
  return new ExecfleetError('session_lost', `the session ${quote(id)} ${why}; open a new one`, { field: 'session' });
}
