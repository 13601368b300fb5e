import { messageOf } from '@execfleet/protocol';
import type { WorkerContext } from '../context.ts';
import { takeSnapshot } from './take-snapshot.ts';
import type { Workspace } from './workspace-disk.ts';

/** A snapshot that has failed is not tried again any sooner. */
const RETRY_MS = 30_000;

/** One pass, if the policy asks for it. A job that comes for a workspace ends its snapshot, and does not wait. */
export async function snapshotIdleWorkspaces(worker: WorkerContext): Promise<void> {
  const { workspaces, blobs, draining, log } = worker;
  const idleMs = worker.rules.policy.snapshotWhenIdleMs;
  if (!workspaces || !blobs || idleMs === undefined) return;
  const isDue = (workspace: Workspace): boolean =>
    performance.now() - (workspace.changedAt ?? Infinity) >= idleMs && !workspaces.locks.isHeld(workspace);
  for (const workspace of bySubjectInTurn(() => (draining.aborted ? [] : workspaces.inUse().filter(isDue)))) {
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

/** Looks again before each, so that one subject's many workspaces do not hold up another's that comes due meanwhile. */
export function* bySubjectInTurn<Item extends { subject: string }>(findDue: () => Item[]): Generator<Item, void> {
  const lastTurns = new Map<string, number>();
  const turnOf = ({ subject }: Item): number => lastTurns.get(subject) ?? 0;
  for (let turn = 1; ; turn++) {
    const [next] = findDue().toSorted((one, other) => turnOf(one) - turnOf(other));
    if (!next) return;
    lastTurns.set(next.subject, turn);
    yield next;
  }
}
