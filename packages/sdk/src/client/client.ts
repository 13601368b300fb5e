import type { Duplex } from 'node:stream';
import type { Progress } from '@execfleet/blobs';
import type {
  AuditEvent,
  BlobDeletion,
  BlobUsage,
  ContentInput,
  DirectoryEntry,
  DrainStatus,
  FleetStatus,
  JobInput,
  JobStatus,
  OutputChunk,
  Receipt,
  Result,
  Revocation,
  SessionStatus,
  SkipReason,
  Snapshot,
  StreamName,
  TerminalSize,
  WorkspaceStatus,
} from '@execfleet/protocol';
import type { CosignedOptions } from '../audit/witness-options.ts';
import type { Grading } from '../grading/grading.ts';
import type { Transfer } from './local-files.ts';
import type { OrchestrationClient } from './orchestration.ts';

export interface SubmitOptions {
  /** In place of the client's own, for a producer that acts for several subjects. */
  token?: string;
  /** Cancels the job, whether it is waiting or running, at any time until it has ended. */
  signal?: AbortSignal;
}

export interface WaitOptions {
  /** Stops the waiting. The job goes on, and its result can still be asked for. */
  signal?: AbortSignal;
}

export interface TransferOptions extends SubmitOptions {
  onProgress?(progress: Progress): void;
}

export interface RunManyOptions extends SubmitOptions {
  /** False yields each result as it comes. By default they come in the order of the jobs. */
  ordered?: boolean;
  /** The most jobs that may have been taken from the iterable and not yet yielded. 256 by default. */
  window?: number;
}

export interface OutputOptions extends WaitOptions {
  /** The `seq` of the last chunk that has been read, to go on after it. */
  after?: number;
  /** False ends with the output so far. By default it ends when the job does. */
  follow?: boolean;
}

/** All but `kill` are for a job with a `pty` or `stdin: { open: true }`. Each resolves once the fleet has the message. */
export interface JobInputMethods {
  /** Waits while the job has much that it has not read. Throws `input_closed` once the job has ended. */
  write(data: string | Uint8Array): Promise<void>;
  /** Closes stdin, after what has been written. A terminal gets Ctrl-D. */
  endStdin(): Promise<void>;
  resize(size: TerminalSize): Promise<void>;
  /** Sends a signal, SIGTERM by default, to the main process and its process group. */
  kill(signal?: string): Promise<void>;
}

/** Iterating over it is the same as over `output()`. */
export interface JobHandle extends AsyncIterable<OutputChunk>, JobInputMethods {
  id: string;
  output(options?: OutputOptions): AsyncGenerator<OutputChunk, void>;
  result(options?: WaitOptions): Promise<Result>;
  cancel(options?: WaitOptions): Promise<Result>;
}

export interface StartOptions {
  /** The first `seq` to give. By default the audit trail's first, or the oldest result that is kept. */
  from?: number;
  /** Or the time to start at: a `Date`, or ISO 8601 with a zone. */
  since?: Date | string;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal;
}

export interface ReadOptions extends StartOptions {
  /** Keep going as new entries arrive. */
  follow?: boolean;
  /** The last `seq` that has been read, to resume after it. Unlike `from`, it fails if the stream has been rolled back. */
  after?: number;
  /** End before this time. */
  until?: Date | string;
  subject?: string;
  jobId?: string;
}

export interface AuditOptions extends ReadOptions {
  /** Kinds, or their first words such as `job`. */
  kind?: string | readonly string[];
}

/** `from` and `since` count only when the group is new. */
export interface ConsumeOptions extends StartOptions {
  group: string;
  /** Random by default. A member that comes back under its name gets its unacknowledged entries at once. */
  member?: string;
  /** How long after this member's death the others take over its entries. 15 s by default. */
  claimAfterMs?: number | string;
  /** False ends the iteration when there is nothing to take. */
  follow?: boolean;
}

export interface Acknowledgeable {
  /** Until this is called, the entry is given again if the member dies or leaves. */
  ack(): Promise<void>;
}

/** `seq` is its place in the result stream. It is not enumerable, so the result stays exactly what was signed. */
export type NumberedResult = Result & { readonly seq: number };

/** A reader that has fallen behind what is kept gets `behind_retention`. Nothing is ever skipped. */
export interface StreamClient {
  /** The audit trail, oldest first, from the archive and then from Redis. */
  audit(options?: AuditOptions): AsyncGenerator<AuditEvent, void>;
  /** The result stream, oldest first. */
  results(options?: ReadOptions): AsyncGenerator<NumberedResult, void>;
  /** Shares the stream with the other members of a group, which sees each entry at least once. */
  consumeAudit(options: ConsumeOptions): AsyncGenerator<Acknowledgeable & { event: AuditEvent }, void>;
  consumeResults(options: ConsumeOptions): AsyncGenerator<Acknowledgeable & { result: NumberedResult }, void>;
  deleteGroup(stream: StreamName, group: string): Promise<void>;
  /** Waits for a signed checkpoint that covers every event so far, and for any witnesses to cosign it. */
  checkpoint(options?: CosignedOptions): Promise<string>;
  /** A job's events so far, with the proof that they are in the log. Waits for any witnesses to cosign that. */
  receipt(id: string, options?: CosignedOptions): Promise<Receipt>;
}

/** `sha256:…`, or anything that has it as `blob` or `tree`, such as a collected file. */
export type BlobReference = string | { blob?: string; tree?: string };

/** The blobs and trees of the token's subject. What `put` and `putTree` give can be a job's file as it is. */
export interface Blobs {
  /** Stores bytes, a stream, or the file at a path. Nothing is sent if the subject has those bytes already. */
  put(
    source: string | Uint8Array | AsyncIterable<Uint8Array | string>,
    options?: TransferOptions,
  ): Promise<{ blob: string }>;
  /** Stores a directory. `onSkip` hears of FIFOs, sockets, devices and names that are not UTF-8, which are left out. */
  putTree(
    localDirectory: string,
    options?: TransferOptions & { onSkip?(path: string, reason: SkipReason): void },
  ): Promise<{ tree: string }>;
  get(reference: BlobReference, options?: TransferOptions): Promise<Buffer>;
  get(reference: BlobReference, localFile: string, options?: TransferOptions): Promise<void>;
  /** The pieces are known to be right only once they have ended without an error. */
  stream(reference: BlobReference, options?: TransferOptions): AsyncGenerator<Buffer, void>;
  /** Writes a tree or a snapshot into a directory. It overwrites files, and removes none. */
  getTree(reference: BlobReference, localDirectory: string, options?: TransferOptions): Promise<Transfer>;
  /** False for a plain blob, and for one that the subject does not have. */
  isTree(reference: BlobReference, options?: SubmitOptions): Promise<boolean>;
  /** Removes a blob, a tree or a snapshot, as soon as no job, tree or workspace needs it. */
  delete(reference: BlobReference, options?: SubmitOptions): Promise<BlobDeletion>;
  usage(options?: SubmitOptions): Promise<BlobUsage>;
}

/** A connection to one namespace of a fleet. Whatever it throws on purpose is an `ExecfleetError`. */
export interface Client extends StreamClient, Grading, OrchestrationClient, AsyncDisposable {
  /**
   * Resolves as soon as the job is stored. Throws if it is invalid, plainly not allowed, or if the queue is
   * full and `waitForRoom` is not set. `live` keeps its output chunk by chunk, even if it ends before anyone reads.
   */
  submit(job: JobInput, options?: SubmitOptions & { waitForRoom?: boolean; live?: boolean }): Promise<JobHandle>;
  /** Submits and waits. A job that a worker denies, that fails or that is cancelled is a result and not an error. */
  run(job: JobInput, options?: SubmitOptions): Promise<Result>;
  /** One result for each job. It waits when the queue is full, and gives a refused job a `denied` result. */
  runMany(jobs: Iterable<JobInput> | AsyncIterable<JobInput>, options?: RunManyOptions): AsyncGenerator<Result, void>;
  /** Waits for the result of a job that any process submitted, or gives it at once if the job has ended. */
  result(id: string, options?: WaitOptions): Promise<Result>;
  /** The output of a job that any process submitted, as it is written. */
  output(id: string, options?: OutputOptions): AsyncGenerator<OutputChunk, void>;
  /** The handle of a job that any process submitted. This call does not reach the fleet. */
  job(id: string): JobHandle;
  /** Resolves once the session's sandbox is ready. It waits if no worker has room. `signal` only gives up on that. */
  openSession(request?: SessionRequest, options?: SubmitOptions): Promise<Session>;
  /** A session that any process opened. This call does not reach the fleet. */
  session(id: string, options?: Pick<SubmitOptions, 'token'>): Session;
  /** Lists the sessions of the token's subject that are open or waiting. */
  sessions(): Promise<SessionStatus[]>;
  /** One of the token's subject's workspaces. This call does not reach the fleet. */
  workspace(name: string): Workspace;
  /** Lists the workspaces of the token's subject. */
  workspaces(): Promise<WorkspaceStatus[]>;
  /** Lists the snapshots that the token's subject has taken, oldest first. */
  snapshots(options?: SubmitOptions): Promise<Snapshot[]>;
  blobs: Blobs;
  /** Moves a node's workspaces to the blob store, and resolves once its worker has tried them all. */
  drain(node: string, options?: WaitOptions & { onProgress?(status: DrainStatus): void }): Promise<DrainStatus>;
  /** Ends a job, and resolves to its result: `cancelled`, unless it had ended some other way first. */
  cancel(id: string, options?: WaitOptions): Promise<Result>;
  /** Refuses a token from now on: its waiting jobs are denied, and its running ones stopped. */
  revoke(which: { token: string } | { tokenId: string }): Promise<Revocation>;
  /** A job's current state, and its result if it has finished. */
  inspect(id: string): Promise<JobStatus>;
  status(): Promise<FleetStatus>;
  /** Jobs go on. Calls that are still waiting fail as `unavailable`. */
  close(): Promise<void>;
}

/** A relative path is below /workspace. Only a session takes one outside that. */
export interface Files {
  /** A file that holds a secret is refused, since its masked copy could be written back, unless `allowMasked` is set. */
  read(path: string, options?: SubmitOptions & { allowMasked?: boolean }): Promise<Buffer>;
  /** Makes the parent directories. A file that is there keeps its mode, unless `executable` is given. A read-only one is `unwritable`. */
  write(path: string, content: ContentInput, options?: SubmitOptions & { executable?: boolean }): Promise<void>;
  list(path?: string, options?: SubmitOptions & { recursive?: boolean }): Promise<DirectoryEntry[]>;
  /** Copies what is in a local directory to `path`, which is the workspace itself by default. It overwrites read-only files too. */
  upload(localDirectory: string, path?: string, options?: TransferOptions): Promise<Transfer>;
  /** Copies what is in the directory `path` to a local one. */
  download(path: string, localDirectory: string, options?: TransferOptions): Promise<Transfer>;
}

/**
 * A directory that lasts across jobs, made on first use. Each call is a job, and takes its turn among the others.
 * `run` and `submit` give results. The rest throw an `ExecfleetError` for whatever stopped them.
 */
export interface Workspace extends Pick<Client, 'run' | 'submit'>, Files {
  name: string;
  /** Stores all that the workspace keeps, and resolves to the snapshot's id. It lasts until it is deleted. */
  snapshot(options?: SubmitOptions): Promise<string>;
  /** Makes the workspace what a snapshot or a tree holds. Under a new name, that is a fork. */
  restore(snapshot: BlobReference | { id: string }, options?: SubmitOptions): Promise<void>;
  /** Removes the whole workspace, once its earlier jobs have ended. The name can then be used again. */
  delete(options?: SubmitOptions): Promise<void>;
}

type Time = number | string;

export interface SessionTimesInput {
  /** The session ends when it has had no job for this long. */
  idleMs?: Time;
  /** The session ends this long from now, busy or not. */
  lifetimeMs?: Time;
}

/** `env` and `cwd` are the defaults of its jobs. They all share the rest. */
export type SessionRequest = NonNullable<JobInput['openSession']> &
  Pick<
    JobInput,
    | 'image'
    | 'user'
    | 'workspace'
    | 'persist'
    | 'restoreLost'
    | 'cwd'
    | 'env'
    | 'minimalEnv'
    | 'secrets'
    | 'limits'
    | 'requires'
    | 'priority'
    | 'expiresInMs'
    | 'idempotencyKey'
    | 'metadata'
    | 'tags'
    | 'callback'
  >;

/** A port of this machine that leads to one in a session. */
export interface Forwarding extends AsyncDisposable {
  host: string;
  port: number;
  /** Stops listening, and ends the connections. */
  close(): Promise<void>;
}

export interface ForwardOptions {
  /** A free one by default. */
  localPort?: number;
  /** 127.0.0.1 by default. Whoever can connect there reaches the server, with this client's token. */
  localHost?: string;
  /** Hears why a connection could not be passed on. */
  onError?(error: Error): void;
}

/**
 * A sandbox that stays up. Its jobs run side by side, and what they leave in the background lives until it ends.
 * Disposing of it closes it.
 */
export interface Session extends Pick<Client, 'run' | 'submit'>, Files, AsyncDisposable {
  id: string;
  /** Submits a job whose stdin stays open, unless it has one of its own. */
  spawn(job: JobInput, options?: SubmitOptions): Promise<JobHandle>;
  /** A TCP connection to a port on the session's loopback. It fails with `start_failed` if nothing listens there. */
  connect(port: number, options?: SubmitOptions): Duplex;
  /** One HTTP request to a server in the session. Redirects are followed as long as they stay on that server. */
  fetch(port: number, path?: string, init?: RequestInit): Promise<Response>;
  forward(port: number, options?: ForwardOptions): Promise<Forwarding>;
  extend(times: SessionTimesInput, options?: SubmitOptions): Promise<void>;
  status(): Promise<SessionStatus>;
  /** Waits for the session to end. The result says why it did, and has the usage of all its processes. */
  result(options?: WaitOptions): Promise<Result>;
  /** Ends every process in it, and resolves to its result. */
  close(options?: WaitOptions): Promise<Result>;
}
