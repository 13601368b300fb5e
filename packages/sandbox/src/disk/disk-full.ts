import { posix } from 'node:path';
import {
  contains,
  hasWorkspace,
  innermost,
  isExecfleetError,
  persistsAll,
  type SandboxPlan,
  WORKSPACE,
} from '@execfleet/protocol';

/** ENOSPC is the job's own limit in scratch space. A workspace's quota never gives it, so there it means the node's disk. */
export function isDiskFull(error: unknown, { mounts, home = WORKSPACE }: SandboxPlan): boolean {
  if (!isExecfleetError(error) || error.details.errno !== 'ENOSPC' || !hasWorkspace(mounts)) return false;
  const path = posix.resolve(WORKSPACE, error.details.path ?? '');
  if (innermost(mounts, path)?.kind === 'scratch') return false;
  return persistsAll(mounts) ? !contains('/dev/shm', path) : contains(WORKSPACE, path) || contains(home, path);
}
