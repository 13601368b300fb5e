import type { ResultSigner } from '@execfleet/audit';
import type { Authorizer, Policy, TokenVerifier } from '@execfleet/policy';
import type { Claims, Job, JobError, JobPlan, Labels, Metadata, StoredResult } from '@execfleet/protocol';
import type { Defer } from '@execfleet/runtime';
import type { Sandbox, UpstreamProxy } from '@execfleet/sandbox';
import type { FinishOptions, JobRecord, Store } from '@execfleet/store';
import type { Traced } from '@execfleet/telemetry';
import type { Logger } from 'pino';
import type { LocatedInputs } from './blobs/locate-inputs.ts';
import type { WorkerBlobs } from './blobs/worker-blobs.ts';
import type { WorkerImages } from './images/worker-images.ts';
import type { Capacity } from './intake/capacity.ts';
import type { LiveInput } from './jobs/live-input.ts';
import type { RunningJob } from './jobs/running-job.ts';
import type { WorkerLanguages } from './languages/worker-languages.ts';
import type { Session } from './sessions/session.ts';
import type { Sessions } from './sessions/sessions.ts';
import type { Workspace, WorkspaceCopy, WorkspaceDisk } from './workspaces/workspace-disk.ts';

/** A reload replaces these whole, and a job keeps those that it was authorised by. */
export interface Rules {
  policy: Policy;
  tokens: TokenVerifier;
  /** The values of the policy's secrets. */
  secrets: ReadonlyMap<string, string>;
  sandbox: Sandbox;
}

/** A job that has come to this worker. */
export interface Delivery extends Pick<FinishOptions, 'next'> {
  id: string;
  /** If it came with the job. */
  record?: JobRecord;
  /** It came without a slot, which only a job in a session may. */
  isInSession?: boolean;
  /** For a session, once it has started. */
  freeSlot?(): void;
}

/** As much as could be established about a job, whatever the verdict. */
export interface JobContext {
  record: JobRecord;
  worker: string;
  rules: Rules;
  span: Traced;
  /** For what must be released once the worker is done with the job. */
  defer: Defer;
  /** The one that it runs in, or beside, if it is an operation on that session's workspace. */
  session?: Session;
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
  plan: JobPlan;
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

/** What the parts of one worker share. */
export interface WorkerContext {
  id: string;
  namespace: string;
  labels: Labels;
  store: Store;
  log: Logger;
  leaseMs: number;
  sign: ResultSigner;
  upstreamProxy: UpstreamProxy | undefined;
  rules: Rules;
  authorizer: Authorizer;
  capacity: Capacity;
  images: WorkerImages;
  languages: WorkerLanguages;
  /** Undefined if the policy that it started with allows none. */
  workspaces: WorkspaceDisk | undefined;
  /** Undefined if it has no blob store. */
  blobs: WorkerBlobs | undefined;
  /** Undefined if it runs no steps. */
  stepsDirectory: string | undefined;
  running: Map<string, RunningJob>;
  sessions: Sessions;
  /** Of the jobs that are running, or about to. */
  inputs: Map<string, LiveInput>;
  /** Only where metrics are served. */
  count?(result: StoredResult): void;
  /** Aborted when the worker will start no more jobs. */
  draining: AbortSignal;
  /** Aborted when it will wait for its jobs no longer. */
  givingUp: AbortSignal;
}
