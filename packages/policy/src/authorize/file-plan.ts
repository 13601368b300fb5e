// What a job may do with files that go in and out, and with a persistent workspace.
import {
  bytesOf,
  type Capability,
  type Claims,
  contains,
  ExecfleetError,
  formatBytes,
  innermost,
  type Job,
  type Limits,
  type Mount,
  type Operation,
  quote,
  type SandboxPlan,
  WORKSPACE,
  writesBlobs,
} from '@execfleet/protocol';
import type { Policy } from '../policy/policy.ts';
import { requireCapability } from './require-capability.ts';

const NEEDED_BY_OPERATION: Partial<Record<Operation['kind'], Capability>> = {
  read: 'FilesystemRead',
  list: 'FilesystemRead',
  download: 'FilesystemRead',
  stat: 'FilesystemRead',
  watch: 'FilesystemRead',
  remove: 'FilesystemDelete',
  write: 'FilesystemWrite',
  delete: 'FilesystemDelete',
  snapshot: 'FilesystemRead',
  restore: 'FilesystemWrite',
};

/** Throws the refusal, or returns the capabilities that the job uses. */
export function requireFileCapabilities(job: Job, claims: Claims): Capability[] {
  const { workspace, persist, files, directories, references, collect, operation, restoreLost } = job;
  // A workspace's files that travel through the store need no more leave than they do without one.
  const storesBlobs = writesBlobs(job) && (!operation || operation.kind === 'snapshot');
  const needs: [wanted: unknown, Capability | undefined, forWhat: string][] = [
    [workspace, 'FilesystemRead', 'a workspace'],
    [persist === 'all', 'FilesystemWrite', 'keeping more than /workspace'],
    [job.openSession?.keepWorkspace === 'if-closed', 'FilesystemDelete', 'deleting the workspace with its session'],
    [restoreLost, 'FilesystemWrite', 'restoring a lost workspace'],
    [files ?? directories ?? references?.files, 'FilesystemWrite', 'sending files'],
    [references, 'FilesystemRead', 'reading blobs'],
    [storesBlobs, 'FilesystemWrite', 'storing blobs'],
    [collect?.length, 'FilesystemRead', 'collecting files'],
    [operation, NEEDED_BY_OPERATION[operation?.kind ?? 'read'], `the ${operation?.kind} operation`],
  ];
  return needs.flatMap(([wanted, capability, forWhat]) =>
    wanted && capability ? [requireCapability(claims, capability, forWhat)] : [],
  );
}

export function filePlan(
  job: Job,
  mounts: Mount[],
  limits: Limits,
  policy: Policy,
): Pick<SandboxPlan, 'stdin' | 'files' | 'directories' | 'quotaBytes'> {
  const { stdin, files, directories, workspace, operation, collect } = job;
  if (workspace !== undefined && policy.queue.workspacesPerSubject === 0) {
    const message = 'this fleet keeps no workspaces; the operator can raise workspaces.max_per_subject in the policy';
    throw new ExecfleetError('permission_denied', message, { field: 'workspace' });
  }
  if (workspace !== undefined && !mounts.some(({ path }) => path === WORKSPACE))
    throw notGranted('.', 'r', 'workspace');
  if (collect?.length && !mounts.some(({ area }) => area === WORKSPACE)) throw notGranted('.', 'r', 'collect');

  if (job.persist === 'all' && !innermost(mounts, WORKSPACE)?.writable) throw notGranted('.', 'rw', 'persist');

  const replacesAll =
    operation?.kind === 'delete' || operation?.kind === 'restore' || job.openSession?.keepWorkspace === 'if-closed';
  const written = [
    ...Object.keys({ ...files, ...job.references?.files }),
    ...(directories ?? []),
    ...(replacesAll || job.restoreLost ? ['.'] : []),
  ];
  // There may be 20,000 paths, and most mounts can hold none of them.
  const near = mounts.filter(({ path }) => contains(WORKSPACE, path) || contains(path, WORKSPACE));
  const closed = written.find((path) => !innermost(near, absolute(path))?.writable);
  if (closed !== undefined) throw notGranted(closed, 'rw', replacesAll ? 'operation' : 'files');

  if (workspace === undefined && bytesOf({ files }) > limits.scratchBytes) {
    throw new ExecfleetError(
      'invalid_args',
      `files have ${formatBytes(bytesOf({ files }))}, and limits.scratchBytes is ${formatBytes(limits.scratchBytes)}; raise it, or the memory that it is half of by default`,
      { field: 'files', tooLarge: true },
    );
  }
  return { stdin, files, directories, quotaBytes: workspace === undefined ? undefined : policy.workspaceQuotaBytes };
}

function absolute(path: string): string {
  return path === '.' ? WORKSPACE : `${WORKSPACE}/${path}`;
}

function notGranted(path: string, mode: 'r' | 'rw', field: string): ExecfleetError {
  return new ExecfleetError(
    'fs_denied',
    `the job may not ${mode === 'r' ? 'read' : 'write'} ${quote(absolute(path))}; the token needs an fs grant for it, and ${WORKSPACE} must be among the policy's writable_paths`,
    { field },
  );
}
