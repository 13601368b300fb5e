import { once } from 'node:events';
import { waitAtMost } from '@execfleet/runtime';
import { startCallbackSender } from '../callbacks/callback-sender.ts';
import type { WorkerContext } from '../context.ts';
import { startIntake } from '../intake/intake.ts';
import type { StopReason } from '../jobs/running-job.ts';
import { drainAtStop } from '../workspaces/drain-node.ts';
import { reconcileWorkspaces } from '../workspaces/reconcile-workspaces.ts';
import { sendHeartbeat, startBackgroundTasks } from './background-tasks.ts';

/** For stopped jobs to die and their results to be stored. It matters only when Redis is away. */
const WIND_DOWN_MS = 3000;
const LEAVE_MS = 1000;

interface WindDown {
  drainMs: number;
  drainWorkspacesMs: number;
  /** Cuts both of those times short. */
  hurry: AbortSignal;
  giveUp(): void;
}

export type Serving = Awaited<ReturnType<typeof serve>>;

/** Joins the fleet, and starts taking jobs. */
export async function serve(context: WorkerContext) {
  const { store, log, leaseMs, running } = context;
  await store.setBounds(context.rules.policy.queue);
  await reconcileWorkspaces(context);
  // Before any job, or word of its input could be missed.
  await store.subscribeAsWorker(context.id);
  const intake = startIntake(context);
  intake.readPools(await sendHeartbeat(context, leaseMs, true));
  const tasks = startBackgroundTasks(context, intake);
  const callbacks = startCallbackSender(context);

  async function moveWorkspaces(patienceMs: number, hurry: AbortSignal): Promise<void> {
    const late = new AbortController();
    const moving = drainAtStop(context, tasks.announce, late.signal).catch((error: unknown) => {
      if (!late.signal.aborted) log.error({ err: error }, 'could not drain the node');
    });
    await waitUnlessHurried(moving, patienceMs, hurry);
    late.abort();
    await waitAtMost(moving, LEAVE_MS);
    const left = context.workspaces?.inUse().length;
    if (left) log.warn({ left }, 'workspaces stay on this node, and their jobs wait until a worker takes it again');
  }

  return {
    isReady: tasks.isReady,
    announce: tasks.announce,
    /** For once the worker is draining: gives its jobs `drainMs`, calls `giveUp`, and ends those that are left. */
    async windDown({ drainMs, drainWorkspacesMs, hurry, giveUp }: WindDown): Promise<void> {
      log.info({ running: running.size }, 'worker stopping');
      const drained = intake.drained();
      await waitUnlessHurried(drained, drainMs, hurry);
      giveUp();
      for (const { stop } of running.values()) stop.abort('shutdown' satisfies StopReason);
      await waitAtMost(Promise.all([drained, callbacks.stop()]), WIND_DOWN_MS);
      if (drainWorkspacesMs > 0) await moveWorkspaces(drainWorkspacesMs, hurry);
      await waitAtMost(tasks.leave(), LEAVE_MS).catch(() => {});
    },
  };
}

async function waitUnlessHurried(work: Promise<unknown>, patienceMs: number, hurry: AbortSignal): Promise<void> {
  if (!hurry.aborted) await waitAtMost(Promise.race([work, once(hurry, 'abort')]), patienceMs);
}
