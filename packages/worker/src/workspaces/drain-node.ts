// Moves a node's workspaces to the blob store: when an operator asks, or as its worker stops.
import type { DrainStatus } from '@execfleet/protocol';
import { transferFault } from '../blobs/worker-blobs.ts';
import type { WorkerContext } from '../context.ts';
import { reconcileWorkspaces } from './reconcile-workspaces.ts';
import { takeSnapshot } from './take-snapshot.ts';
import type { Workspace, WorkspaceDisk } from './workspace-disk.ts';

const MAX_REPORTED_FAILURES = 100;

const IN_USE = 'Redis has it as lost, or as in use; drain again';

type Progress = Pick<DrainStatus, 'moved' | 'failed'>;

interface Drain {
  workspaces: WorkspaceDisk;
  announce(): Promise<void>;
  onProgress?(progress: Progress): Promise<void>;
  signal: AbortSignal;
}

/** Gives a task that answers each new request to drain this node. */
export function drainWhenAsked(worker: WorkerContext, announce: () => Promise<void>): () => Promise<void> {
  let answered: string | undefined;
  let movedInAll = 0;

  return async () => {
    const { store, workspaces, blobs, givingUp } = worker;
    const request = workspaces && blobs && (await store.drainRequest(workspaces.node, worker.id));
    if (!workspaces || !request || request === answered) return;
    const movedBefore = movedInAll;
    const report = ({ moved, failed }: Progress, done = false): Promise<void> => {
      movedInAll = movedBefore + moved;
      const status = { node: workspaces.node, done, moved: movedInAll, remaining: workspaces.inUse().length };
      return store.reportDrain({ ...status, failed: failed.slice(0, MAX_REPORTED_FAILURES), request });
    };
    await report(await drainNode(worker, { workspaces, announce, onProgress: report, signal: givingUp }), true);
    answered = request;
  };
}

/** For a worker whose jobs have ended. What it cannot move stays on the node, as after any other stop. */
export async function drainAtStop(
  worker: WorkerContext,
  announce: () => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  const { store, workspaces, blobs, log } = worker;
  if (!workspaces || !blobs) return;
  if (workspaces.inUse().length > 0) await store.auditEvent('node.draining', { node: workspaces.node, by: null });
  const { failed } = await drainNode(worker, { workspaces, announce, signal });
  for (const failure of failed) log.warn(failure, 'could not move a workspace');
}

async function drainNode(
  worker: WorkerContext,
  { workspaces, announce, onProgress, signal }: Drain,
): Promise<Progress> {
  const progress: Progress = { moved: 0, failed: [] };
  // Once Redis knows, it starts no job that would put a workspace here. Those that have started must end first.
  workspaces.isDraining = true;
  await announce();
  await onProgress?.(progress);
  await workspaces.locks.settled();
  await reconcileWorkspaces(worker);
  await worker.store.forgetUnmadeWorkspaces(workspaces.node);
  // A job may have started in one of those meanwhile.
  await workspaces.locks.settled();

  const failed = new Set<Workspace>();
  const findNext = (): Workspace | undefined => workspaces.inUse().find((each) => !failed.has(each));
  function fail(workspace: Workspace, reason: string): void {
    failed.add(workspace);
    progress.failed.push({ subject: workspace.subject, name: workspace.name, reason });
  }
  for (let next = findNext(); next; next = findNext()) {
    await onProgress?.(progress);
    const release = await workspaces.locks.acquire(next);
    try {
      if (!workspaces.has(next.generation)) continue;
      if (await takeSnapshot(worker, next, { reason: 'drain' }, signal)) {
        progress.moved++;
        await workspaces.remove(next);
      } else fail(next, IN_USE);
    } catch (error) {
      signal.throwIfAborted();
      fail(next, transferFault(error).message);
    } finally {
      release();
    }
  }
  worker.log.info({ moved: progress.moved, failed: failed.size }, 'node drained');
  return progress;
}
