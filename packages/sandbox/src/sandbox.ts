import type { BlobWriter } from '@execfleet/blobs';
import type {
  CommandPlan,
  ImageFacts,
  Isolation,
  Lookup,
  OperationPlan,
  OutputStream,
  PathResolver,
  Plan,
  Resolution,
  Result,
  SandboxPlan,
  StoredResult,
} from '@execfleet/protocol';
import type { DiskUsage } from './disk/disk-usage.ts';
import type { AuditEgress } from './egress/egress-audit.ts';
import type { FirewallOptions } from './egress/firewall.ts';
import type { FileTransfer } from './files/file-transfer.ts';
import type { Lease } from './lease.ts';
import type { HostMapConfig } from './rootfs/host-map.ts';
import type { FileView } from './rootfs/resolve.ts';
import type { JobControls } from './run/controls.ts';

export type RunOutcome = Pick<Result, 'outcome' | 'exitCode' | 'signal' | 'error'>;

export interface Output {
  /** The part of the output that was kept. */
  text: string;
  /** The size of all that the job wrote. */
  bytes: number;
  characters: number;
  truncated: boolean;
  cutAt?: number;
  sha256: string;
}

/** What came out of /workspace. The files' bytes have gone to `keepFiles` or `toBlobs`. */
export type CollectedFiles = Pick<StoredResult, 'files' | 'skippedFiles' | 'entries' | 'entryBlobs' | 'stored'>;

/** The caller flushes the writer. */
export interface BlobOutput {
  writer: BlobWriter;
  /** Of all the files together, however many of them are the same. */
  maxBytes: number;
  /** Names that limit in an error. */
  limit: string;
}

export interface Run extends RunOutcome, CollectedFiles, Pick<Result, 'limitsHit' | 'backgroundKilled'> {
  /** What a persistent workspace holds now, if that is known. */
  diskUsage?: DiskUsage;
  stdout: Output;
  stderr: Output;
  usage: Omit<Result['usage'], 'queueMs'>;
  http?: Result['http'];
  /** Null for an `http` job, and when the sandbox itself failed. */
  isolation: Isolation | null;
}

/** An empty directory on a disk, for one job's changes where they cannot be kept in memory. */
export interface DiskLayer {
  directory: string;
  /** Without this, whoever made the directory removes it. */
  discard?(): Promise<void>;
}

export interface RunHooks extends Pick<FirewallOptions, 'upstreamProxy' | 'injectedValue' | 'network'> {
  /** Aborting gives `cancelled`. */
  signal?: AbortSignal;
  /** Stores an audit event. A connection waits for this, and is not made if it fails. */
  audit: AuditEgress;
  /** The bytes of the plan's stdin and files, concatenated. */
  inputs?: AsyncIterator<Buffer>;
  /** Takes the bytes of collected files, concatenated. */
  keepFiles?(piece: Buffer): Promise<void>;
  /** In place of `keepFiles`. */
  toBlobs?: BlobOutput;
  onOutput?(stream: OutputStream, piece: Buffer): void;
  /** For a command whose stdin is open: it has closed its stdout, or ended. Its output is then passed on without delay. */
  onStdoutEnd?(): void;
  /** Values to mask in output, collected files and audit events. */
  secrets?: readonly string[];
  /** What the last run said that the workspace holds, which spares measuring it again. */
  diskUsage?: DiskUsage;
  /** For a plan that has `layers`. */
  newLayer?(): DiskLayer;
  /** What `prepare` gave. The plan may have changed since in its variables, its files and its stdin. */
  prepared?: PreparedRun;
  /** In place of the plan's operation. */
  operate?(transfer: FileTransfer): Promise<void>;
  /** Called once the command's inputs are in place. It starts when this resolves. */
  beforeStart?(): Promise<void>;
  /** Called as a command or a connection starts. */
  onStart?(controls: JobControls): void;
  /** Called once a session's sandbox is ready. Its run lasts until the signal aborts, or it reaches a limit. */
  onOpen?(session: OpenSession): void;
}

export interface Resolver extends PathResolver {
  /** `adapt` puts a session's files in place of those that a new sandbox would have. */
  resolve(lookup: Lookup, adapt?: (view: FileView) => FileView): Promise<Resolution>;
}

/** A sandbox that jobs run in side by side. */
export interface OpenSession {
  /** Resolves paths in the files that the session has now. `opened` is the back end that it was opened with. */
  resolverOver(opened: Resolver): PathResolver;
  /** Never rejects. A job of a session that has ended is `failed`, with `session_lost`. */
  run(plan: CommandPlan | OperationPlan, lease: Lease, hooks: RunHooks): Promise<Run>;
  /** Starts to confine a process, which runs nothing until a job takes it. Returns a function that ends it if none has. */
  prepare(asOrdinaryUser: boolean): () => void;
  /** A file as a job of `plan` would read it, unmasked. Undefined if it cannot be read, or is longer than `maxBytes`. */
  peek(plan: CommandPlan, lease: Lease, path: string, maxBytes: number): Promise<Buffer | undefined>;
  /** Stops the session's processes until `work` has settled, and starts no job. `check` throws if one has gone on. */
  whilePaused<Value>(work: (check: () => Promise<void>) => Promise<Value>): Promise<Value>;
}

export interface SandboxConfig extends HostMapConfig {
  /** Accept a host where some or all of the cgroup limits cannot be set. */
  allowMissingCgroup?: boolean;
  jobUid?: number;
  launcherPath?: string;
  /** Called with the reason when a launcher fails between jobs. */
  onIdleFault?(reason: string): void;
}

/** An image that has been unpacked on this host. */
export interface RootImage extends ImageFacts {
  /** Its path must have no link in it. */
  rootfs: string;
  newLayer(): DiskLayer;
}

/** A script of the fleet's own, to run as root of a sandbox on the host's /usr, with `directory` as its /workspace. */
export interface RootTask {
  script: string;
  args?: string[];
  directory: string;
  /** Further paths of the host for it to read, by where it is to see them. */
  show?: Record<string, string>;
  quotaBytes?: number;
  signal?: AbortSignal;
  onOutput?(text: string): void;
}

/** What root inside a sandbox can do on this host. */
export interface RootAccess {
  /** The uid and gid of a job that is not root. */
  jobId: number;
  /** Names the ids that root's files have on the host. Files that were made under another name belong to other ids. */
  idsName: string;
  /** Why there is no user but root, and how to change that. Undefined if there are others. */
  whySingleUser?: string;
  run(task: RootTask): Promise<Run>;
}

/** A sandbox that waits for its job. */
export interface PreparedRun {
  run: Sandbox['run'];
  /** It must be called. Ends the sandbox if it has not been run, and resolves once its slot has been given back. */
  discard(): Promise<void>;
}

/** What every back end provides. */
export interface Sandbox extends Resolver {
  /** What the start-up probe found enforced. */
  isolation: Isolation;
  /** What is not enforced, and how to fix that. Empty unless the operator allowed missing limits. */
  warnings: string[];
  /** The launcher's path on this host. */
  launcher: string;
  /** SHA-256 of the program file, or null if it has none that the job could read. */
  digestProgram(plan: Plan): Promise<string | null>;
  /** Never rejects: a fault of the sandbox is a run that `failed`. */
  run(plan: Plan, lease: Lease, hooks: RunHooks): Promise<Run>;
  /** Begins to build the plan's sandbox, if that can be done without changing anything. No command runs and no file moves. */
  prepare?(plan: SandboxPlan): PreparedRun | undefined;
  /** The same back end under another policy. Throws if this host cannot offer its mounts. */
  withMounts(config: HostMapConfig): Sandbox;
  /**
   * The same back end, for plans whose persistent workspace is this directory. What lasts outside /workspace goes in
   * `changes`, which is made when it is first needed. Neither path may have a link in it.
   */
  inWorkspace(directory: string, changes?: string): Sandbox;
  /** The same back end, with this image in place of the host's /usr. Throws if it cannot do that. */
  inImage(image: RootImage): Sandbox;
  /** Undefined for a back end that runs no images. */
  root?: RootAccess;
  /** Ends whatever still runs, and resolves once nothing is left on the host. */
  close(): Promise<void>;
}
