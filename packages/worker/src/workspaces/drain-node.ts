import type { DrainStatus } from '@execfleet/protocol';
import { transferFault } from '../blobs/worker-blobs.ts';
import type { WorkerContext } from '../context.ts';
import { reconcileWorkspaces } from './reconcile-workspaces.ts';
import { takeSnapshot } from './take-snapshot.ts';
import type { Workspace } from './workspace-disk.ts';

const MAX_REPORTED_FAILURES = 100;

const IN_USE = 'Redis has it as lost, or as in use; drain again';

/** Gives a task that answers each new request to move this node's workspaces to the blob store. */
export function drainWhenAsked(worker: WorkerContext, announce: () => Promise<void>): () => Promise<void> {
  let answered: string | undefined;
  let moved = 0;

  return async () => {
    const { store, workspaces, blobs, givingUp, log } = worker;
    const request = workspaces && blobs && (await store.drainRequest(workspaces.node, worker.id));
    if (!workspaces || !request || request === answered) return;
    const failed = new Map<Workspace, DrainStatus['failed'][number]>();
    const report = (done: boolean): Promise<void> => {
      const status = { node: workspaces.node, done, moved, remaining: workspaces.inUse().length };
      return store.reportDrain({ ...status, failed: [...failed.values()].slice(0, MAX_REPORTED_FAILURES), request });
    };

    // Once Redis knows, it starts no job that would put a workspace here. Those that have started must end first.
    workspaces.isDraining = true;
    await announce();
    await report(false);
    await workspaces.locks.settled();
    await reconcileWorkspaces(worker);
    await store.forgetUnmadeWorkspaces(workspaces.node);
    // A job may have started in one of those meanwhile.
    await workspaces.locks.settled();

    const findNext = (): Workspace | undefined => workspaces.inUse().find((each) => !failed.has(each));
    for (let next = findNext(); next; next = findNext()) {
      await report(false);
      const { subject, name, generation } = next;
      const release = await workspaces.locks.acquire(next);
      try {
        if (!workspaces.has(generation)) continue;
        if (await takeSnapshot(worker, next, { reason: 'drain' }, givingUp)) {
          moved++;
          await workspaces.remove(next);
        } else failed.set(next, { subject, name, reason: IN_USE });
      } catch (error) {
        givingUp.throwIfAborted();
        failed.set(next, { subject, name, reason: transferFault(error).message });
      } finally {
        release();
      }
    }
    await report(true);
    answered = request;
    log.info({ moved, failed: failed.size }, 'node drained');
  };
}
