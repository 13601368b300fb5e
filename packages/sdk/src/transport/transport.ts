import type { Archive } from '@execfleet/audit';
import type { SubjectBlobs } from '@execfleet/blobs';
import type {
  BlobDeletion,
  BlobUsage,
  DrainStatus,
  FleetStatus,
  Group,
  GroupStep,
  InputMessage,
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
  Taken,
  WorkspaceStatus,
} from '@execfleet/protocol';
import type { OutputReading } from '@execfleet/store';
import type { ReplayOptions } from '../streams/replay.ts';

export interface Submitting {
  token: string;
  waitForRoom?: boolean;
  live?: boolean;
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

/** How a client reaches a fleet: directly through its Redis, or through its gateway. */
export interface Transport {
  submit(parsedJob: ParsedJob, options: Submitting): Promise<Accepted>;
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
