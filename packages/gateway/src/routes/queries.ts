import { randomUUID } from 'node:crypto';
import { tokenIdSchema } from '@execfleet/policy';
import {
  auditSelectionSchema,
  count,
  DAY_MS,
  duration,
  JOB_STATES,
  OUTCOMES,
  purposeSchema,
  selectionSchema,
  tagSchema,
  tagSelectionSchema,
  timeSchema,
  usageQuerySchema,
} from '@execfleet/protocol';
import { z } from 'zod';

const MAX_WAIT_S = 60;

const flag = z.stringbool({ error: 'must be true or false' }).default(false);
const seconds = count({ min: 0, max: MAX_WAIT_S }).default(0);

export const submitQuerySchema = z.strictObject({
  waitForRoom: seconds.describe('Seconds to wait if the queue is full'),
  live: flag.describe('Keep its output chunk by chunk, even if it ends before anyone reads'),
});
/** A header and not a parameter, so that a gateway that does not know it ignores it. See RFC 7240. */
export const submitHeadersSchema = z.object({
  prefer: z
    .string()
    .default('')
    .transform((text) => Math.min(Number(/(?:^|,)\s*wait=(\d+)/i.exec(text)?.[1] ?? 0), MAX_WAIT_S))
    .describe('With wait=SECONDS, the body has the result if that is short and comes in time'),
});
export const jobQuerySchema = z.strictObject({ wait: seconds.describe('Seconds to wait for the job to end') });
export const lookupQuerySchema = z.strictObject({
  wait: seconds.describe('Seconds to wait for one of the jobs to end'),
});
export const sessionQuerySchema = z.strictObject({ wait: seconds.describe('Seconds to wait for the session to open') });
export const inputQuerySchema = z.strictObject({
  waitForRoom: seconds.describe('Seconds to wait if the job has not read its earlier input'),
});

const follow = flag.describe('Keep going as new entries arrive');
const seq = count({ min: 1, max: Number.MAX_SAFE_INTEGER });

export const STREAM_QUERIES = {
  audit: auditSelectionSchema.extend({ follow }),
  results: selectionSchema.extend({ follow }),
};
export const outputQuerySchema = z.strictObject({
  after: selectionSchema.shape.after,
  follow: flag.unwrap().default(true).describe('Keep going until the job ends'),
});
export const lastEventIdSchema = selectionSchema.shape.from;

const name = z.string().min(1).max(256);
const searched = z.string().max(1024);
/** A parameter that may be given several times. */
const repeated = (each: z.ZodString) =>
  z.preprocess((given) => (typeof given === 'string' ? [given] : given), z.array(each).max(16));

export const jobListQuerySchema = z.strictObject({
  subject: selectionSchema.shape.subject,
  tag: tagSchema.optional().describe("One tag, as name:value. The subject is then the token's own by default"),
  id: z.string().optional().describe('The start of its id'),
  search: searched.optional().describe('Words, or phrases in double quotes, in its command, tags or metadata'),
  hasTag: repeated(tagSchema)
    .optional()
    .describe('As name:value. Unlike `tag`, it goes with any filter and any subject'),
  hasMetadata: repeated(z.string().min(1).max(4200))
    .optional()
    .describe('As name:value, with nested names joined by dots'),
  workspace: name.optional(),
  session: name.optional().describe("The start of its session's id"),
  image: name.optional(),
  pool: z.string().min(1).optional().describe('The pool in which it waits'),
  state: z.enum(JOB_STATES).optional(),
  outcome: z.enum(OUTCOMES).optional(),
  ok: flag.unwrap().optional(),
  since: timeSchema.optional().describe('Submitted at this time or later'),
  until: timeSchema.optional().describe('Submitted before this time'),
  endedSince: timeSchema.optional().describe('Ended at this time or later'),
  before: seq.optional().describe('The `next` of the page before'),
  limit: count({ min: 1, max: 200 }).default(50),
});
export type JobListQuery = z.output<typeof jobListQuerySchema>;

/** Not strict, because these routes have always ignored what they do not know. */
export const subjectsQuerySchema = z.object({
  ...usageQuerySchema.shape,
  own: flag.describe("Only the token's own subject, whatever its role"),
});

/** A program that closes every session in its list must not close other subjects' too. */
export const sessionsQuerySchema = subjectsQuerySchema.extend({
  own: flag.unwrap().default(true).describe("With false, a token that has a role gets every subject's"),
});

export const snapshotsQuerySchema = z.object({ subject: tagSelectionSchema.shape.subject });

export const fileQuerySchema = z.strictObject({ path: z.string().describe("A name among the result's `files`") });

export const activityQuerySchema = z.strictObject({
  period: duration({ min: 60_000, max: 7 * DAY_MS }, 's')
    .default(900_000)
    .describe('How far back, such as 15m'),
});

export const ARCHIVE_QUERIES = {
  checkpoint: z.strictObject({}),
  cosigned: z.strictObject({}),
  events: z.strictObject({
    from: seq.default(1),
    whole: flag.describe("Refuse, rather than leave out other subjects' events"),
  }),
  seq: z.strictObject({ time: timeSchema }),
  leaves: z.strictObject({ from: seq.default(1) }),
  inclusion: z.strictObject({ seq, size: seq }),
  consistency: z.strictObject({ earlier: seq, later: seq }),
};

export const revocationRequestSchema = z.strictObject({ tokenId: tokenIdSchema });

export const blobQuerySchema = z.strictObject({ purpose: purposeSchema.default('own') });

export const drainQuerySchema = z.strictObject({
  request: z
    .uuid()
    .optional()
    .transform((id) => id ?? randomUUID())
    .describe('Repeat it to read how far this drain has come'),
});
