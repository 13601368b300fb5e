// The types that the policy, which decides what a job may do, shares with the sandbox, which resolves paths and runs
// it. They are never stored or read from outside, so they have no schemas.

import type { InputFile, Inputs } from '../files/contents.ts';
import { TMP } from '../files/paths.ts';
import type { OutputOptions } from '../job/command-fields.ts';
import type { HttpRequest } from '../job/http-request.ts';
import type { JobKind } from '../job/job.ts';
import type { Limits } from '../job/limits.ts';
import type { Operation } from '../job/operation.ts';
import type { SessionTimes, TerminalSize } from '../job/session-fields.ts';
import type { Capability } from './claims.ts';
import type { EgressRules } from './egress-rules.ts';

/** One place that the job can see. */
export interface Mount {
  path: string;
  /** `system` shows the host's files or an image's, `host` the host's; `scratch` is empty and lasts for one job, and `workspace` for many. */
  kind: 'system' | 'host' | 'scratch' | 'workspace';
  /** The system directory, policy mount or scratch directory that `path` is, or lies in. */
  area: string;
  writable: boolean;
}

/** What a sandbox back end knows about its host before any job. */
export interface HostFacts {
  /** System directories that are links, such as /bin to /usr/bin. */
  links: ReadonlyMap<string, string>;
  landlock: boolean;
  /** How many the worker itself may use. */
  cpus?: number;
  /** Further read-only system directories, in which an image keeps its files. */
  moreSystemDirectories?: string[];
  /** If the system directories are those of one of the policy's images. */
  image?: ImageFacts;
  /** Why this back end opens no session, if it does not. */
  whyNoSessions?: string;
  /** Why this back end runs no steps, if it does not. */
  whyNoSteps?: string;
}

export interface ImageFacts {
  name: string;
  /** Of its manifest. */
  sha256: string;
  env: Record<string, string>;
}

/** The policy's question to the sandbox. */
export interface Lookup {
  mounts: Mount[];
  /** An absolute path or a bare name. */
  program: string;
  /** Where to look for a bare name. */
  searchPath: string[];
  cwd: string;
  /** The allowlist's entries to compare the program with. */
  commands: string[];
}

export interface ProgramFile {
  hostPath: string;
  device: bigint;
  inode: bigint;
  changedNs: bigint;
}

export interface ResolvedProgram {
  /** The path to execute. */
  path: string;
  /** With `..` and links resolved, as far as the job could see them. */
  realPath: string;
  /** Absent if the host has no such file in the job's view. */
  file?: ProgramFile;
}

/** The sandbox's answer. */
export interface Resolution {
  program: ResolvedProgram;
  /** Those that the program's path leads through. */
  passedMounts: Mount[];
  realCwd: string;
  /** Those of `commands` that are the very same file as the program. */
  sameFileAs: string[];
}

/** The part of a sandbox that the policy asks. It changes nothing and runs nothing. */
export interface PathResolver {
  host: HostFacts;
  resolve(lookup: Lookup): Promise<Resolution>;
}

interface PlanBase {
  subject: string;
  limits: Limits;
  output?: OutputOptions;
  /** How much of each stream is kept, if that is less than `limits.outputBytes`. */
  keptOutputBytes?: number;
  /** The token's capabilities that the job may use. `requiredCapabilities` are those it would be denied without. */
  capabilities: Capability[];
  requiredCapabilities: Capability[];
}

/** What one sandbox, or one request, carries out. */
export type Plan = CommandPlan | OperationPlan | HttpPlan | SessionPlan;

/** Everything that an allowed job gets. */
export type JobPlan = Plan | StepsPlan;

export interface HttpPlan extends PlanBase {
  kind: 'http';
  request: HttpRequest;
  egress: EgressRules;
}

/** A directory or a link of a tree that is copied into /workspace. Only a link has a `target`. */
export interface PlannedEntry {
  path: string;
  mode: number;
  modifiedAt: string;
  target?: string;
}

/** What it takes to build a sandbox, before any command is named. */
export interface SandboxPlan extends PlanBase, Inputs {
  mounts: Mount[];
  /** If set, files can be removed and renamed in these directories only. */
  removableIn?: string[];
  /** Absent if the job may reach no host. */
  egress?: EgressRules;
  /** The host's socket, if the job may use it. */
  dockerSocket?: string;
  /** A file that comes from a tree has a `mode`. */
  files?: Record<string, InputFile & { mode?: number }>;
  directories?: string[];
  treeEntries?: PlannedEntry[];
  /** Directories of the host that /workspace starts with, the uppermost first. The job's changes never reach them. */
  layers?: string[];
  /** A file of the host, in place of `stdin`. */
  stdinFile?: string;
  /** For the fleet's own work on a workspace: transfers may read, and give away, the files of any of its users. */
  allFiles?: boolean;
  /** The disk quota, if /workspace is a named workspace. */
  quotaBytes?: number;
  image?: Omit<ImageFacts, 'env'>;
  /** The job is uid 0 of a user namespace, and may change its own copy of the image. */
  isRoot?: boolean;
  /** In a root session, the job runs as the ordinary user. */
  dropsRoot?: boolean;
  /** A second path for /workspace. */
  home?: string;
  pty?: TerminalSize;
  openStdin?: boolean;
  /** In a session: how long the job goes on after its main process, while another of its processes has its output open. */
  awaitsOutputMs?: number;
  /** The sandbox stays up, for other jobs to run in. */
  isSession?: boolean;
}

export function hasWorkspace(mounts: Mount[]): boolean {
  return mounts.some(({ kind }) => kind === 'workspace');
}

/** Whether /tmp, and any changes to the image, are those that the workspace keeps. */
export function persistsAll(mounts: Mount[]): boolean {
  return mounts.some(({ kind, path }) => kind === 'workspace' && path === TMP);
}

export interface OperationPlan extends SandboxPlan {
  kind: 'operation';
  operation: Operation;
  /** Brings these files back, in place of what the operation would. */
  collect?: string[];
}

/** Its `limits.timeoutMs` is the longest that its lifetime can be extended to. */
export interface SessionPlan extends SandboxPlan, Required<SessionTimes> {
  kind: 'openSession';
}

export interface CommandPlan extends SandboxPlan {
  kind: Exclude<JobKind, 'http' | 'operation' | 'openSession' | 'steps'>;
  /** `SHELL -c -- SOURCE` for a `shell` job, and `PYTHON -c SOURCE ARGS...` for a `python` one. */
  argv: string[];
  program: ResolvedProgram;
  cwd: string;
  env: Record<string, string>;
  collect?: string[];
}

/** Each command is planned as if /workspace were empty. The worker puts the files that the steps share there. */
export interface StepPlan {
  program: CommandPlan;
  interactor?: CommandPlan;
  checker?: CommandPlan;
}

/** Its `timeoutMs`, `cpuMs` and `cpus` are those of all the steps together. */
export interface StepsPlan extends SandboxPlan {
  kind: 'steps';
  steps: StepPlan[];
  /** How much memory the steps that run side by side may have together. */
  mostMemoryBytes: number;
  collect?: string[];
}

export function appendAtOf(plan: CommandPlan | OperationPlan): number | undefined {
  return plan.kind === 'operation' ? plan.operation.appendAt : undefined;
}
