import type { Policy, Trust } from '@execfleet/policy';
import {
  byteSize,
  count,
  DEFAULTS,
  duration,
  PORT_RANGE,
  WORKER_RANGES,
  workerLabelsSchema,
} from '@execfleet/protocol';
import type { BackEnd, Sandbox, SandboxConfig } from '@execfleet/sandbox';
import type { Logger } from 'pino';
import { z } from 'zod';

export const workerTuningSchema = z.object({
  /** How many jobs run at once. */
  concurrency: count({ ...WORKER_RANGES.concurrency, min: 1 }).default(DEFAULTS.concurrency),
  /** What their memory limits may add up to. By default, nearly all that the worker can have. */
  memoryBudget: byteSize(WORKER_RANGES.memoryBytes).optional(),
  /** How long a job may keep running after its worker last reached Redis. */
  leaseMs: duration(WORKER_RANGES.leaseMs).default(DEFAULTS.leaseMs),
  /** How long running jobs get to finish when the worker stops. */
  drainMs: duration(WORKER_RANGES.drainMs).default(DEFAULTS.drainMs),
  /** How long it then spends moving its workspaces to the blob store. */
  drainWorkspacesMs: duration(WORKER_RANGES.drainMs).default(0),
  /** For jobs to name in `requires`. */
  labels: workerLabelsSchema.optional(),
  jobUid: count(WORKER_RANGES.jobUid).optional(),
  /** Where to serve /health, /ready and /metrics. Nowhere by default. */
  healthPort: count(PORT_RANGE).optional(),
  host: z.string().min(1).default(DEFAULTS.host),
});

export interface WorkerConfig extends z.input<typeof workerTuningSchema> {
  redisUrl: string;
  namespace: string;
  policy: Policy;
  trust: Trust;
  /** The fleet's own files and directories, which jobs must not see. */
  hidden: readonly string[];
  /** The key that it signs its results with, or else where it keeps one of its own making. */
  keyFile?: string;
  keyDirectory: string;
  /** Where it keeps workspaces, or else where it takes a numbered directory for them. */
  dataDirectory?: string;
  nodesDirectory: string;
  /** Where it keeps unpacked images, and how much they may take. */
  imageDirectory: string;
  imageCacheBytes?: number;
  /** A directory or `s3://bucket/prefix`, and how much of it the worker may keep on its own disk. */
  blobStore?: string;
  blobCacheBytes?: number;
  /** The URL of a proxy for jobs' connections and for callbacks, and the hosts that are reached without it. */
  upstreamProxy?: string;
  upstreamBypass?: readonly string[];
  /** In place of the log. */
  onImageProgress?(name: string, text: string): void;
  allowMissingCgroup?: boolean;
  /** The native one by default. */
  backEnd?: BackEnd;
  /** In place of any back end. */
  openSandbox?(config: SandboxConfig): Promise<Sandbox>;
  /** The Redis is not meant to outlast the worker, so there is no warning that it could lose data. */
  temporary?: boolean;
  log: Logger;
}
