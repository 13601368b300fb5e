// What the calls for orchestrators take and give: many jobs at once, jobs by tag, callbacks and usage.
import { z } from 'zod';
import { count } from '../encoding/quantities.ts';
import { jobErrorSchema } from '../errors/errors.ts';
import { tagSchema } from '../job/orchestrator-fields.ts';
import { OUTCOMES } from '../result/result.ts';
import { JOB_STATES, jobSummarySchema } from './history.ts';
import { jobStatusSchema } from './status.ts';

export const JOBS_PER_REQUEST = 1000;

const some = <Item extends z.ZodType>(item: Item) =>
  z.array(item).max(JOBS_PER_REQUEST, `must have at most ${JOBS_PER_REQUEST} entries`);

/** Each job is validated by itself, so that a bad one does not fail the others. */
export const batchRequestSchema = z.strictObject({ jobs: some(z.unknown()) });
export const batchAnswerSchema = z.object({
  jobs: z.array(z.union([z.object({ id: z.string() }), z.object({ error: jobErrorSchema })])),
});

export const lookupRequestSchema = z.strictObject({ ids: some(z.string().max(64)) });
export const lookupAnswerSchema = z.object({
  jobs: z.array(z.union([jobStatusSchema, z.object({ id: z.string(), error: jobErrorSchema })])),
});

export const tagSelectionSchema = z.strictObject({
  tag: tagSchema.describe('One tag, as name:value'),
  subject: z.string().min(1).max(256).optional().describe("By default the token's own"),
});

export const tagQuerySchema = tagSelectionSchema.extend({
  state: z.enum(JOB_STATES).optional(),
  outcome: z.enum(OUTCOMES).optional(),
  ok: z.boolean().optional(),
  before: count({ min: 1, max: Number.MAX_SAFE_INTEGER }).optional(),
  limit: count({ min: 1, max: 200 }).default(200),
});

const taggedJobSchema = jobSummarySchema
  .omit({ kind: true, command: true, startedAt: true })
  .omit({ workspace: true, session: true, image: true, pool: true, metadata: true })
  .extend({ tags: z.record(z.string(), z.string()) });

export const taggedPageSchema = z.object({
  jobs: z.array(taggedJobSchema),
  total: z.number(),
  next: z.number().nullable(),
});

export const jobCountsSchema = z.object({
  waiting: z.number(),
  running: z.number(),
  finished: z.number(),
  /** Of the finished ones. */
  ok: z.number(),
  outcomes: z.record(z.string(), z.number()),
});

/** `jobs` counts those with the tag that were waiting or running. */
export const tagCancellationSchema = z.object({ tag: z.string(), jobs: z.number() });

export const callbackStatusSchema = z.object({
  id: z.string(),
  /** `waiting` is for the job to end, and `pending` for the receiver to take the result. */
  state: z.enum(['waiting', 'pending', 'delivered', 'failed']),
  /** The URL's origin. The rest of a URL often holds a key. */
  receiver: z.string(),
  attempts: z.number(),
  /** What went wrong in the latest attempt. */
  problem: z.string().nullable(),
  nextAttemptAt: z.string().nullable(),
});

export const callbackSecretSchema = z.object({ secret: z.string() });

export const secretRotationSchema = z.strictObject({
  /** Random by default. */
  secret: z
    .string()
    .refine((secret) => {
      const key = Buffer.from(secret.slice('whsec_'.length), 'base64');
      return secret === `whsec_${key.toString('base64')}` && key.length >= 24 && key.length <= 64;
    }, 'must be "whsec_" and then 24 to 64 bytes in base64')
    .optional(),
});

export const subjectUsageSchema = z.object({
  subject: z.string(),
  /** The next four are totals from this time on, which is null until one of its jobs has ended. */
  since: z.string().nullable(),
  jobs: z.number(),
  cpuMs: z.number(),
  wallMs: z.number(),
  /** Each job's peak memory times its wall-clock time. */
  memoryMibSeconds: z.number(),
  waiting: z.number(),
  /** The jobs that hold a slot. Sessions and the jobs in them hold none. */
  running: z.number(),
  storedBytes: z.object({ inputs: z.number(), results: z.number(), records: z.number(), blobs: z.number() }),
  limits: z.object({
    waiting: z.number(),
    running: z.number().nullable(),
    workspaces: z.number(),
    sessions: z.number(),
    blobBytes: z.number(),
    weight: z.number(),
  }),
  cpuQuota: z
    .object({ limitMs: z.number(), usedMs: z.number(), periodMs: z.number(), resetsAt: z.string() })
    .nullable(),
});

export const usageQuerySchema = z.strictObject({
  subject: tagSelectionSchema.shape.subject.describe('By default every subject that the token may see'),
  after: z.string().max(256).optional().describe('The `next` of the page before'),
});

export const usagePageSchema = z.object({ subjects: z.array(subjectUsageSchema), next: z.string().nullable() });

export type BatchAnswer = z.infer<typeof batchAnswerSchema>;
export type TagSelection = z.output<typeof tagSelectionSchema>;
export type TagQuery = z.output<typeof tagQuerySchema>;
export type TaggedJob = z.infer<typeof taggedJobSchema>;
export type TaggedPage = z.infer<typeof taggedPageSchema>;
export type JobCounts = z.infer<typeof jobCountsSchema>;
export type TagCancellation = z.infer<typeof tagCancellationSchema>;
export type CallbackStatus = z.infer<typeof callbackStatusSchema>;
export type SubjectUsage = z.infer<typeof subjectUsageSchema>;
export type UsageQuery = z.output<typeof usageQuerySchema>;
export type UsagePage = z.infer<typeof usagePageSchema>;
