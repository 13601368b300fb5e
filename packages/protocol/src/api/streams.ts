// How the audit stream and the result stream are read, whether from Redis, an archive or a gateway.
import { z } from 'zod';
import { count, duration } from '../encoding/quantities.ts';
import { quote } from '../encoding/text.ts';
import { ExecfleetError } from '../errors/errors.ts';

export const STREAMS = ['audit', 'results'] as const;

export const MAX_UNACKNOWLEDGED = 1000;

const LATEST_TIME_MS = Date.parse('9999-12-31T23:59:59.999Z');

/** The name of a consumer group, a workspace or a secret. */
export const nameSchema = z
  .string()
  .regex(
    /^\w[\w.@-]{0,63}$/,
    'must be 1 to 64 letters, digits, ".", "@", "_" or "-", and start with a letter or digit',
  );
const seqSchema = count({ min: 0, max: Number.MAX_SAFE_INTEGER });
const isoSchema = z.union([
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
  z.iso.date(),
]);

/** Gives ISO 8601 in UTC, as events have it, so that times compare as text. */
export const timeSchema = z.unknown().transform((given, context) => {
  const ms = given instanceof Date ? given.getTime() : Date.parse(isoSchema.safeParse(given).data ?? '');
  if (ms >= 0 && ms <= LATEST_TIME_MS) return new Date(ms).toISOString();
  context.addIssue(`must be a date, or a time with its zone such as "2030-01-31T12:00:00Z", not ${quote(given)}`);
  return z.NEVER;
});

export const startSchema = z.strictObject({
  from: seqSchema.optional().describe('The first seq to give'),
  since: timeSchema.optional().describe('Start at this time'),
});

export const selectionSchema = startSchema.extend({
  after: seqSchema.optional().describe('The last seq that has been read, to resume after it'),
  until: timeSchema.optional().describe('End before this time'),
  subject: z.string().min(1).optional(),
  jobId: z.string().min(1).optional(),
});

export const auditSelectionSchema = selectionSchema.extend({
  kind: z
    .union([z.array(z.string()), z.string().transform((list) => list.split(','))])
    .pipe(z.array(z.string().trim().min(1)).min(1))
    .optional()
    .describe('Kinds, or their first words such as "job"'),
});

export const groupSchema = z.strictObject({ stream: z.enum(STREAMS), group: nameSchema });

/** One exchange between a member and its group. Repeating it does no harm. */
export const groupStepSchema = startSchema.extend({
  member: nameSchema,
  /** How long until the member counts as dead. 0 leaves the group. */
  aliveMs: duration({ min: 0, max: 3_600_000 }),
  ack: z.array(seqSchema).max(MAX_UNACKNOWLEDGED).default([]),
  /** The entries that the member has received but not acknowledged. Any others assigned to it are redelivered. */
  holding: z.array(seqSchema).max(MAX_UNACKNOWLEDGED).default([]),
  /** False once the member has seen the group, so that a deleted group is not created again. */
  mayCreate: z.boolean().default(true),
  take: count({ min: 0, max: MAX_UNACKNOWLEDGED }).default(0),
});

export const entrySchema = z.object({ seq: z.number(), json: z.string() });

/** `next` is where to go on from, which is past any entries that were left out. */
export const pageSchema = z.object({ entries: z.array(entrySchema), next: z.number() });

/** `caughtUp` means that there was nothing more to give. */
export const takenSchema = z.object({ entries: z.array(entrySchema), caughtUp: z.boolean() });

/** How many witnesses a notary or a verifier can list. */
export const MAX_WITNESSES = 16;

export const receiptSchema = z.object({
  v: z.literal(1),
  jobId: z.string(),
  checkpoint: z.string(),
  events: z.array(z.object({ event: z.string(), proof: z.array(z.string()).max(64) })).min(1),
});

export type StreamName = (typeof STREAMS)[number];
export type Start = z.output<typeof startSchema>;
export type Selection = z.output<typeof auditSelectionSchema>;
export type Group = z.output<typeof groupSchema>;
export type GroupStep = z.output<typeof groupStepSchema>;
export type Entry = z.infer<typeof entrySchema>;
export type Page = z.infer<typeof pageSchema>;
export type Taken = z.infer<typeof takenSchema>;
export type Receipt = z.infer<typeof receiptSchema>;

export function behindRetention(stream: StreamName, wanted: string, oldest: number, remedy: string): ExecfleetError {
  const message = `Redis's ${stream} stream no longer reaches back to ${wanted}, and goes on at seq ${oldest}; ${remedy}`;
  return new ExecfleetError('behind_retention', message, { oldest });
}
