import type { ResultSigner } from '@execfleet/audit';
import type { Authorizer, Policy, TokenVerifier } from '@execfleet/policy';
import type { Claims, Job, JobError, Labels, Metadata, Plan, StoredResult } from '@execfleet/protocol';
import type { Defer } from '@execfleet/runtime';
import type { Lease, Sandbox } from '@execfleet/sandbox';
import type { Attempt, FinishOptions, JobRecord, Store } from '@execfleet/store';
import type { Traced } from '@execfleet/telemetry';
import type { Logger } from 'pino';
import type { LocatedInputs } from './blobs/locate-inputs.ts';
import type { WorkerBlobs } from './blobs/worker-blobs.ts';
import type { WorkerImages } from './images/worker-images.ts';
import type { Capacity } from './intake/capacity.ts';
import type { LiveOutput } from './jobs/live-output.ts';
import type { Workspace, WorkspaceCopy, WorkspaceDisk } from './workspaces/workspace-disk.ts';

/** A reload replaces these whole, and a job keeps those that it was authorised by. */
export interface Rules {
  policy: Policy;
  tokens: TokenVerifier;
  /** The values of the policy's secrets. */
  secrets: ReadonlyMap<string, string>;
  sandbox: Sandbox;
}

export type StopReason = 'cancelled' | 'revoked' | 'shutdown';

/** A job that has come to this worker. */
export interface Delivery extends Pick<FinishOptions, 'next'> {
  id: string;
  /** If it came with the job. */
  record?: JobRecord;
}

/** As much as could be established about a job, whatever the verdict. */
export interface JobContext {
  record: JobRecord;
  worker: string;
  rules: Rules;
  span: Traced;
  /** For what must be released once the worker is done with the job. */
  defer: Defer;
  job?: Job;
  jobSha256: string | null;
  /** Only if the token was verified. */
  claims?: Claims;
  metadata: Metadata;
}

export interface AllowedJob extends JobContext {
  allowed: true;
  job: Job;
  claims: Claims;
  plan: Plan;
  /** The back end, in the job's image if it has one. */
  sandbox: Sandbox;
  /** Undefined if the job has none, or it has not been made, or it is not on this node's disk. */
  workspace: Workspace | undefined;
  /** Set if `workspace` has just been made from a snapshot. */
  copy?: WorkspaceCopy;
  /** Set if the job names blobs or trees. */
  located?: LocatedInputs;
  /** Why its inputs or its workspace cannot be had. It fails with this once it has started, so that it can be retried. */
  fault?: JobError;
}

export type DeniedJob = JobContext & { allowed: false; error: JobError };

/** A job that this worker has started and not yet finished. */
export interface RunningJob extends Attempt {
  /** On Redis's clock, as `submittedAt` is. */
  startedAt: number;
  programSha256: string | null;
  lease: Lease;
  /** Aborted with a `StopReason`. */
  stop: AbortController;
  live: LiveOutput;
}

/** What the parts of one worker share. */
export interface WorkerContext {
  id: string;
  namespace: string;
  labels: Labels;
  store: Store;
  log: Logger;
  leaseMs: number;
  sign: ResultSigner;
  rules: Rules;
  authorizer: Authorizer;
  capacity: Capacity;
  images: WorkerImages;
  /** Undefined if the policy that it started with allows none. */
  workspaces: WorkspaceDisk | undefined;
  /** Undefined if it has no blob store. */
  blobs: WorkerBlobs | undefined;
  running: Map<string, RunningJob>;
  /** Only where metrics are served. */
  count?(result: StoredResult): void;
  /** Aborted when the worker will start no more jobs. */
  draining: AbortSignal;
  /** Aborted when it will wait for its jobs no longer. */
  givingUp: AbortSignal;
}
