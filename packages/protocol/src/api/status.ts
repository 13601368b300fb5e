// What a reader is told about a job and about the fleet, whether over Redis or HTTP.
import { z } from 'zod';
import { isolationSchema, type Result, resultSchema, type StoredResult } from '../result/result.ts';
import { offeredLanguagesSchema } from './languages.ts';

/** The answer to a submission. It has a result only if the request would rather wait for one. */
export const acceptedSchema = z.object({ id: z.string(), result: resultSchema.optional() });

export const jobStatusSchema = z.discriminatedUnion('state', [
  z.object({ id: z.string(), state: z.enum(['waiting', 'running']), subject: z.string() }),
  z.object({ id: z.string(), state: z.literal('finished'), subject: z.string(), result: resultSchema }),
]);

export const workerStatusSchema = z.object({
  id: z.string(),
  /** Whose workspaces it holds. It outlasts a restart, which `id` does not. */
  node: z.string().optional(),
  /** What a job's `requires` is compared with. An earlier version's worker has none. */
  labels: z.record(z.string(), z.string()).optional(),
  /** Its policy's images, each `ready`, `absent`, `pulling` or `failed`. */
  images: z.record(z.string(), z.string()).optional(),
  /** Those of its policy's languages that it can run. */
  languages: offeredLanguagesSchema.optional(),
  /** How many jobs it takes at once. */
  slots: z.number(),
  running: z.number(),
  /** How many sessions it holds. These and their jobs take no slots, and are not among `running`. */
  sessions: z.number().optional(),
  /** What its jobs' memory limits may add up to. */
  memoryBytes: z.number().optional(),
  /** False while it drains, or if it has room and is not getting through to the queue. */
  ready: z.boolean().optional(),
  /** It has been asked to move its workspaces away, and takes no new ones. */
  draining: z.boolean().optional(),
  isolation: isolationSchema,
});

export const fleetStatusSchema = z.object({
  waiting: z.number(),
  /** Since its submission, or the end of its last attempt. 0 if none waits. */
  oldestWaitingMs: z.number(),
  /** With the open sessions, and the jobs in them. */
  running: z.number(),
  waitingBySubject: z.record(z.string(), z.number()),
  /** The hundred with the most jobs. A pool is named after what its jobs need, or `any`. */
  pools: z.array(z.object({ name: z.string(), waiting: z.number(), workers: z.number() })).default([]),
  /** The waiting jobs that none of the present workers can run. */
  waitingWithoutWorker: z.number().default(0),
  bounds: z.object({
    perSubject: z.number(),
    perNamespace: z.number(),
    runningPerSubject: z.number().optional(),
    runningPerNamespace: z.number().optional(),
    bytes: z.number(),
    resultBytes: z.number(),
    retentionMs: z.number(),
    workspacesPerSubject: z.number(),
    workspaceIdleMs: z.number(),
    nodeAwayMs: z.number(),
  }),
  /** What counts against `bounds.bytes`. */
  storedBytes: z.object({ inputs: z.number(), results: z.number(), records: z.number(), audit: z.number() }),
  /** How many jobs have ended in each way, ever. */
  outcomes: z.record(z.string(), z.number()),
  /** `pending` counts the results that no receiver has taken yet. The others are totals. An older gateway has none. */
  callbacks: z.object({ pending: z.number(), delivered: z.number(), failed: z.number() }).optional(),
  auditEvents: z.number(),
  /** The age of the oldest event that no checkpoint covers. 0 if there is none. */
  auditLagMs: z.number(),
  /** Null if none has ever run. `problem` is why it has stopped signing. */
  notary: z
    .object({
      running: z.boolean(),
      sealed: z.number(),
      /** How many of the sealed events are in the archive alone. An older gateway does not say. */
      trimmed: z.number().optional(),
      checkpoint: z.string(),
      problem: z.string().nullable(),
    })
    .nullable(),
  workers: z.array(workerStatusSchema),
});

export const workspaceStatusSchema = z.object({
  name: z.string(),
  /** Null until its first job has started, and while it is only in the blob store. */
  node: z.string().nullable(),
  /** The snapshot that was last taken of it, or restored to it. */
  snapshot: z.string().optional(),
  usedAt: z.string(),
  /** Why its jobs end with `workspace_lost`, if they do. */
  lost: z.enum(['expired', 'node_away', 'missing']).nullable(),
});

/** What a gateway says of a workspace. */
const workspaceOverviewSchema = workspaceStatusSchema.extend({
  subject: z.string(),
  /** What it took of its quota when a job last measured that, or null if none has. */
  bytes: z.number().nullable(),
  /** How many of the subject's snapshots were taken of it. */
  snapshots: z.number(),
  /** How many of its jobs are waiting or running. */
  jobs: z.number(),
});

export const workspaceListSchema = z.object({
  workspaces: z.array(workspaceOverviewSchema),
  /** The `after` of the next page. One subject's list has no pages. */
  next: z.string().nullable(),
});

/** `jobs` counts those of the token that were waiting or running. */
export const revocationSchema = z.object({ tokenId: z.string(), jobs: z.number() });

export type Revocation = z.infer<typeof revocationSchema>;
export type JobStatus<Ending extends StoredResult = Result> =
  | { id: string; state: 'waiting' | 'running'; subject: string }
  | { id: string; state: 'finished'; subject: string; result: Ending };
export type WorkspaceStatus = z.infer<typeof workspaceStatusSchema>;
export type WorkspaceOverview = z.infer<typeof workspaceOverviewSchema>;
export type WorkspaceList = z.infer<typeof workspaceListSchema>;
export type WorkerStatus = z.infer<typeof workerStatusSchema>;
export type FleetStatus = z.infer<typeof fleetStatusSchema>;
