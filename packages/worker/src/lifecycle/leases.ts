import { monotonicUs } from '@execfleet/sandbox';
import type { WorkerContext } from '../context.ts';
import type { RunningJob, StopReason } from '../jobs/running-job.ts';

/** Redis's answer also says which of the jobs are to be stopped or streamed, and which are no longer this worker's. */
export async function renewLeases({ store, leaseMs }: WorkerContext, runningJobs: RunningJob[]): Promise<void> {
  if (runningJobs.length === 0) return;
  const askedAtUs = monotonicUs();
  const states = await store.renew(runningJobs, leaseMs);
  for (const [index, { lease, stop, live }] of runningJobs.entries()) {
    const leaseState = states[index] ?? 'lost';
    if (leaseState === 'lost') lease.expire();
    else lease.renew(askedAtUs);
    if (leaseState === 'watched') live.watch();
    if (leaseState === 'cancelled' || leaseState === 'revoked' || leaseState === 'closed')
      stop.abort(leaseState satisfies StopReason);
  }
}
