// The worker's end of one pool's BullMQ queue. An entry is acknowledged as soon as it is taken. From then on the outbox
// and the lease account for the job, so BullMQ's locks, retries and stall counts never decide anything.

import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { withDeadline } from '@execfleet/runtime';
import type { Worker } from 'bullmq';
import type { Connection } from '../redis/connection.ts';
import { ID_PREFIX, queueName, REMOVAL, sharedOptions, withQueue } from './enqueue.ts';

/** BullMQ blocks for 5 s at a time. A fetch that takes this long is stuck. */
const STUCK_MS = 12_000;
/** Only for the moment between the fetch and its acknowledgement. */
const LOCK_MS = 2000;

export interface Consumer {
  /** Returns false to leave the job in the queue, for another worker or for later. */
  take(id: string): boolean;
  onError(error: Error): void;
  /** Closes the reader. */
  signal: AbortSignal;
}

export function openPoolReader(connection: Connection, pool: string, { take, onError, signal }: Consumer) {
  const token = randomUUID();
  let opening: Promise<Worker> | undefined;
  // BullMQ gives one entry a call, so a backlog is fetched with more and more calls side by side. 0 is one call that waits.
  let width = 0;

  async function open(): Promise<Worker> {
    const { Worker } = await import('bullmq');
    // Deleting a retired pool's queue pauses it first, and may have been cut short.
    await withQueue(connection, pool, async (queue) => (await queue.isPaused()) && queue.resume());
    const options = { ...sharedOptions(connection), lockDuration: LOCK_MS, stalledInterval: LOCK_MS };
    const worker = new Worker(queueName(pool), null, options).on('error', onError);
    await worker.startStalledCheckTimer();
    return worker;
  }

  function close(): void {
    // Forced, since a graceful close hangs while Redis is away, and cannot be forced afterwards.
    void opening?.then((worker) => worker.close(true)).catch(() => {});
    opening = undefined;
  }

  async function fetchOne(): Promise<boolean> {
    opening ??= open();
    const worker = await opening;
    // If its blocking connection fails to open, BullMQ never tries again, and only this call says so.
    if (width === 0) await worker.waitUntilReady();
    const entry = await worker.getNextJob(token, { block: width === 0 });
    if (!entry?.id) return false;
    if (!take(entry.id.replace(ID_PREFIX, ''))) return entry.moveToWait(token).then(() => true);
    // The job's own first call to Redis goes ahead of the acknowledgement and the next fetch.
    await nextTurn();
    entry.moveToCompleted(null, token, false).catch(onError);
    return true;
  }

  // BullMQ throws on an entry that it cannot parse, without naming it, and would deliver that entry for ever.
  async function acknowledgeAll(): Promise<void> {
    const { Job } = await import('bullmq');
    await withQueue(connection, pool, async (queue) => {
      const entries = (await queue.getRanges(['active'])).map((id) => new Job(queue, 'exec', {}, REMOVAL, id));
      await Promise.allSettled(entries.map((entry) => entry.moveToCompleted(null, token, false)));
    });
  }

  signal.addEventListener('abort', close);
  /** Offers `take` at most `most` jobs, or waits a few seconds for one. One call at a time. */
  return async function fetch(most: number): Promise<void> {
    await connection.call(async () => {});
    if (signal.aborted) return;
    try {
      const calls = Array.from({ length: Math.max(Math.min(width, most), 1) }, fetchOne);
      const found = await withDeadline(Promise.all(calls), STUCK_MS);
      // A wait that fails looks like an empty queue, so an empty wait is followed by a look that does not wait.
      if (found.includes(false)) width = width === 0 ? 1 : 0;
      else width = Math.max(2 * Math.min(width, most), 1);
    } catch (error) {
      // BullMQ does not always recover by itself.
      close();
      width = 1;
      if (error instanceof SyntaxError) await acknowledgeAll();
      throw error;
    }
  };
}
