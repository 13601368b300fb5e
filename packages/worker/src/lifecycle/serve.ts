import { once } from 'node:events';
import { waitAtMost } from '@execfleet/runtime';
import { startCallbackSender } from '../callbacks/callback-sender.ts';
import type { WorkerContext } from '../context.ts';
import { startIntake } from '../intake/intake.ts';
import type { StopReason } from '../jobs/running-job.ts';
import { reconcileWorkspaces } from '../workspaces/reconcile-workspaces.ts';
import { sendHeartbeat, startBackgroundTasks } from './background-tasks.ts';

/** For stopped jobs to die and their results to be stored. It matters only when Redis is away. */
const WIND_DOWN_MS = 3000;
const LEAVE_MS = 1000;

export type Serving = Awaited<ReturnType<typeof serve>>;

/** Joins the fleet, and starts taking jobs. */
export async function serve(context: WorkerContext) {
  const { store, log, leaseMs, running, givingUp } = context;
  await store.setBounds(context.rules.policy.queue);
  await reconcileWorkspaces(context);
  // Before any job, or word of its input could be missed.
  await store.subscribeAsWorker(context.id);
  const intake = startIntake(context);
  intake.readPools(await sendHeartbeat(context, leaseMs, true));
  const tasks = startBackgroundTasks(context, intake);
  const callbacks = startCallbackSender(context);

  return {
    isReady: tasks.isReady,
    announce: tasks.announce,
    /** For once the worker is draining: gives its jobs `drainMs`, calls `giveUp`, and ends those that are left. */
    async windDown(drainMs: number, giveUp: () => void): Promise<void> {
      log.info({ running: running.size }, 'worker stopping');
      const drained = intake.drained();
      if (!givingUp.aborted) await waitAtMost(Promise.race([drained, once(givingUp, 'abort')]), drainMs);
      giveUp();
      for (const { stop } of running.values()) stop.abort('shutdown' satisfies StopReason);
      await waitAtMost(Promise.all([drained, callbacks.stop()]), WIND_DOWN_MS);
      await waitAtMost(tasks.leave(), LEAVE_MS).catch(() => {});
    },
  };
}
