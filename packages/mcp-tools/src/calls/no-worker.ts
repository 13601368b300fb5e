import { setTimeout as delay } from 'node:timers/promises';
import type { Client, JobHandle } from '@execfleet/sdk';

const POLL_MS = 2000;
/** Long enough for a worker to restart, and shorter than clients wait for an answer. */
const MAX_POLLS = 10;

export const NO_WORKER =
  'The fleet has no worker, so the call was given up. The user can start one with `execfleet worker`.';

/**
 * Cancels a waiting job if the fleet has no worker, since a model cannot see why it waits. True if it was cancelled.
 */
export async function cancelIfNoWorker(client: Client, job: JobHandle, ended: AbortSignal): Promise<boolean> {
  try {
    for (let polls = 0; polls < MAX_POLLS; ) {
      await delay(POLL_MS, undefined, { signal: ended });
      const isStuck =
        (await client.status()).workers.length === 0 && (await client.inspect(job.id)).state === 'waiting';
      polls = isStuck ? polls + 1 : 0;
    }
    return (await job.cancel()).outcome === 'cancelled';
  } catch {
    // Either the job has ended, or its own wait reports what is wrong with the fleet.
    return false;
  }
}
