import type { Archive } from '@execfleet/audit';
import type { SubjectBlobs } from '@execfleet/blobs';
import type {
  BlobDeletion,
  BlobUsage,
  CallbackStatus,
  DrainStatus,
  FleetStatus,
  Group,
  GroupStep,
  InputMessage,
  JobCounts,
  JobStatus,
  OutputChunk,
  Page,
  ParsedJob,
  Result,
  Revocation,
  SessionStatus,
  Snapshot,
  StoredResult,
  StreamName,
  TagCancellation,
  TaggedPage,
  TagQuery,
  TagSelection,
  Taken,
  UsagePage,
  UsageQuery,
  WorkspaceStatus,
} from '@execfleet/protocol';
import type { OutputReading } from '@execfleet/store';
import type { ReplayOptions } from '../streams/replay.ts';

export interface Submitting {
  token: string;
  waitForRoom?: boolean;
  live?: boolean;
  /** The caller will ask for the result as soon as the job has been accepted. */
  isAwaited?: boolean;
  /** Ends a wait for room in the queue. A submission in flight always completes, so that its job can be cancelled. */
  signal?: AbortSignal;
}

/** A job that the fleet has accepted, bound to the token that reads and cancels it. */
export interface Accepted {
  id: string;
  result(signal?: AbortSignal): Promise<Result>;
  output(reading: OutputReading): AsyncGenerator<OutputChunk, void>;
  /** Resolves once the cancel is stored. */
  requestCancel(): Promise<unknown>;
  /** Resolves once the message is stored, which waits until the job has room for it. */
  sendInput(message: InputMessage): Promise<void>;
}

/** The sessions of one token's subject. */
export interface SessionAccess {
  list(): Promise<SessionStatus[]>;
  read(id: string): Promise<SessionStatus>;
  /** Resolves once the session is open, or has ended. */
  awaitOpen(id: string, signal?: AbortSignal): Promise<SessionStatus>;
  /** Resolves once the request is stored. */
  requestClose(id: string): Promise<unknown>;
}

/** The blobs of one token's subject. */
export interface BlobAccess extends SubjectBlobs {
  usage(): Promise<BlobUsage>;
  delete(ref: string): Promise<BlobDeletion>;
  snapshots(): Promise<Snapshot[]>;
}

/** Jobs by tag, callbacks and usage, with the client's own token. */
export interface OrchestrationAccess {
  listTagged(query: TagQuery): Promise<TaggedPage>;
  countTagged(selection: TagSelection): Promise<JobCounts>;
  cancelTagged(selection: TagSelection): Promise<TagCancellation>;
  callbackStatus(id: string): Promise<CallbackStatus>;
  callbackSecret(): Promise<string>;
  rotateCallbackSecret(secret: string | undefined): Promise<string>;
  usage(query: UsageQuery): Promise<UsagePage>;
}

/** Takes jobs before the earlier ones have been accepted, and has them accepted in that order. It waits for room. */
export interface JobPipeline {
  /** Once one has failed for a reason that is not the job's own, so do all later ones. */
  submit(parsedJob: ParsedJob, options: Pick<Submitting, 'token' | 'signal'>): Promise<Accepted>;
  hasRoom(): boolean;
}

/** How a client reaches a fleet: directly through its Redis, or through its gateway. */
export interface Transport {
  submit(parsedJob: ParsedJob, options: Submitting): Promise<Accepted>;
  /** Only where many jobs can share a request. All the jobs of one pipeline must have the same options. */
  pipeline?(): JobPipeline;
  orchestration: OrchestrationAccess;
  /** With the client's own token by default. */
  job(id: string, token?: string): Accepted;
  sessions(token?: string): SessionAccess;
  revoke(tokenId: string): Promise<Revocation>;
  inspect(id: string): Promise<JobStatus>;
  /** For a result from the stream, which has its files' digests and not their bytes. */
  withContents(result: StoredResult): Promise<Result>;
  workspaces(): Promise<WorkspaceStatus[]>;
  /** Its calls fail with the signal's reason once that has aborted. */
  blobs(token: string, signal?: AbortSignal): Promise<BlobAccess>;
  /** The first call with a `request` starts the drain, and later ones read how far it has come. */
  drain(node: string, request: string): Promise<DrainStatus>;
  status(): Promise<FleetStatus>;
  /** Each entry exactly as it was stored. */
  read(stream: StreamName, reading: ReplayOptions): AsyncGenerator<Page, void>;
  stepGroup(group: Group, step: GroupStep): Promise<Taken>;
  deleteGroup(group: Group): Promise<void>;
  archive(): Promise<Archive>;
  close(): void;
}
