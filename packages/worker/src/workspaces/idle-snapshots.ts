import { messageOf } from '@execfleet/protocol';
import type { WorkerContext } from '../context.ts';
import { takeSnapshot } from './take-snapshot.ts';

/** A snapshot that has failed is not tried again any sooner. */
const RETRY_MS = 30_000;

/** One pass, if the policy asks for it. A job that comes for a workspace ends its snapshot, and does not wait. */
export async function snapshotIdleWorkspaces(worker: WorkerContext): Promise<void> {
  const { workspaces, blobs, draining, log } = worker;
  const idleMs = worker.rules.policy.snapshotWhenIdleMs;
  if (!workspaces || !blobs || idleMs === undefined) return;
  for (const workspace of workspaces.inUse()) {
    const isDue = performance.now() - (workspace.changedAt ?? Infinity) >= idleMs;
    if (!isDue || workspaces.locks.isHeld(workspace) || draining.aborted) continue;
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    const release = await workspaces.locks.acquire(workspace, abort);
    draining.addEventListener('abort', abort);
    try {
      if (
        workspaces.has(workspace.generation) &&
        !(await takeSnapshot(worker, workspace, { reason: 'idle' }, stop.signal))
      )
        workspace.changedAt = performance.now() + RETRY_MS;
    } catch (error) {
      if (stop.signal.aborted) continue;
      workspace.changedAt = performance.now() + RETRY_MS;
      const { subject, name } = workspace;
      log.warn({ subject, name, reason: messageOf(error) }, 'could not take a snapshot of an idle workspace');
    } finally {
      draining.removeEventListener('abort', abort);
      release();
    }
  }
}
