// The views that a gateway derives from the audit trail, for the console and other API clients.
import { z } from 'zod';
import { capabilitySchema, roleSchema } from '../auth/claims.ts';
import { limitsSchema } from '../job/limits.ts';
import { resultSchema } from '../result/result.ts';
import { auditEventSchema } from './audit-event.ts';

export const JOB_STATES = ['waiting', 'running', 'finished'] as const;

export const identitySchema = z.object({
  subject: z.string(),
  namespace: z.string(),
  roles: z.array(roleSchema),
  capabilities: z.array(capabilitySchema),
  expiresAt: z.string(),
});

export const jobSummarySchema = z.object({
  id: z.string(),
  /** The seq of the job's `job.submitted` event, or 0 if that event cannot be read. */
  seq: z.number(),
  subject: z.string(),
  state: z.enum(JOB_STATES),
  /** `argv`, `shell`, `python`, `http` or `operation`, if `command` is known. */
  kind: z.string().nullable(),
  /** The start of the command, for display. Null if it was not recorded. */
  command: z.string().nullable(),
  submittedAt: z.string().nullable(),
  /** When the latest attempt started. */
  startedAt: z.string().nullable(),
  finishedAt: z.string().nullable(),
  outcome: z.string().nullable(),
  ok: z.boolean().nullable(),
  exitCode: z.number().nullable(),
  errorCode: z.string().nullable(),
  wallMs: z.number().nullable(),
  /** The rest are there only for a job that has them. */
  tags: z.record(z.string(), z.string()).optional(),
  workspace: z.string().optional(),
  session: z.string().optional(),
  image: z.string().optional(),
  /** The pool in which it waits. */
  pool: z.string().optional(),
  /** In a list, while its result is kept: up to 4,096 characters, as text, with nested names joined by dots. */
  metadata: z.record(z.string(), z.string()).optional(),
});

/** How much of the audit trail had been read when an answer was computed. */
const coverageSchema = z.object({
  /** From 0 to 1. Below 1, older jobs are still being read, unless there is a `problem`. */
  progress: z.number(),
  /** The time of the oldest event that has been read, or null if that is the trail's first. */
  since: z.string().nullable(),
  problem: z.string().nullable(),
});

export const jobListSchema = z.object({
  jobs: z.array(jobSummarySchema),
  /** How many jobs match the filter, across all pages. */
  total: z.number(),
  /** The `before` of the next page. */
  next: z.number().nullable(),
  coverage: coverageSchema,
  now: z.string(),
});

/** The job as the audit trail records it, with the names of its variables but not their values. */
export const jobRequestSchema = z.object({
  kind: z.string(),
  argv: z.array(z.string()),
  truncated: z.boolean(),
  cwd: z.string().nullable(),
  env: z.array(z.string()),
  workspace: z.string().optional(),
  session: z.string().optional(),
  image: z.string().optional(),
});

export const jobHistorySchema = z.object({
  job: jobSummarySchema,
  /** False once only the audit trail knows of the job. */
  isKept: z.boolean(),
  request: jobRequestSchema.nullable(),
  limits: limitsSchema.nullable(),
  metadata: resultSchema.shape.metadata,
  events: z.array(auditEventSchema),
  result: resultSchema.omit({ stdout: true, stderr: true, entries: true }).nullable(),
  now: z.string(),
});

const points = z.array(z.number().nullable());

/** Each series has a value for each step, or null where there is nothing to tell. */
export const activitySchema = z.object({
  from: z.string(),
  stepMs: z.number(),
  /** Finished jobs per second. */
  throughput: z.object({ ok: points, other: points }),
  /** Jobs in that state, on average. */
  depth: z.object({ waiting: points, running: points }),
  /** Milliseconds from submission to result. */
  latency: z.object({ p50: points, p95: points }),
  /** `overall` and `outcomes` cover the whole period. */
  overall: z.object({ p50: z.number().nullable(), p95: z.number().nullable() }),
  outcomes: z.array(z.object({ outcome: z.string(), ok: z.boolean(), jobs: z.number() })),
  coverage: coverageSchema,
});

export const verificationSchema = z.object({
  /** `unknown` means that the gateway cannot tell, and `problems` says why. */
  state: z.enum(['checking', 'verified', 'failed', 'unknown']),
  /** How many events have been hashed, and how many the latest checkpoint covers. */
  read: z.number(),
  sealed: z.number(),
  /** How many were as signed at the last comparison. */
  verified: z.number(),
  /** When the gateway started verifying from the first event. It reads each event only once. */
  startedAt: z.string(),
  breaks: z.array(z.number()),
  /** How many events were gone from the start of the log when the gateway read it. */
  removed: z.number().optional(),
  /** Why the archive's copy of the events that are still in Redis has not been checked, if it has not. */
  archiveNotChecked: z.string().optional(),
  problems: z.array(z.string()),
});

export type Identity = z.infer<typeof identitySchema>;
export type JobSummary = z.infer<typeof jobSummarySchema>;
export type Coverage = z.infer<typeof coverageSchema>;
export type JobList = z.infer<typeof jobListSchema>;
export type JobRequest = z.infer<typeof jobRequestSchema>;
export type JobHistory = z.infer<typeof jobHistorySchema>;
export type Activity = z.infer<typeof activitySchema>;
export type Verification = z.infer<typeof verificationSchema>;
