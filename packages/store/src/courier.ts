// BullMQ carries ids to workers and nothing more. The job's record decides what happens to each.
import type { Queue } from 'bullmq';
import type { Connection } from './connection.ts';
import { withDeadline } from './with-deadline.ts';

export const QUEUE_NAME = 'delivery';

// BullMQ keeps ids among its own keys, where a bare one could collide.
export const ID_PREFIX = 'job-';

export const REMOVAL = { removeOnComplete: true, removeOnFail: true };

/** BullMQ itself would wait for ever. */
const DEADLINE_MS = 2000;

export interface Courier {
  /** Never rejects: an id that does not get through stays in the outbox, and is sent again from there. */
  deliver(ids: string[]): Promise<void>;
}

export function createCourier(connection: Connection): Courier {
  let queue: Promise<Queue> | undefined;

  async function open(queueClass: typeof Queue): Promise<Queue> {
    const options = { ...sharedOptions(connection), streams: { events: { maxLen: 100 } } };
    const opened = new queueClass(QUEUE_NAME, options).on('error', () => {});
    try {
      await opened.waitUntilReady();
      return opened;
    } catch (error) {
      queue = undefined;
      void opened.close().catch(() => {});
      throw error;
    }
  }

  return {
    async deliver(ids) {
      if (ids.length === 0) return;
      // BullMQ is slow to load, and a reader never needs it.
      const bullmq = await import('bullmq');
      if (connection.client.status !== 'ready') return;
      queue ??= open(bullmq.Queue);
      const entries = ids.map((id) => ({ name: 'exec', data: { v: 1 }, opts: { jobId: ID_PREFIX + id, ...REMOVAL } }));
      const added = queue.then((opened) => opened.addBulk(entries));
      await withDeadline(added, DEADLINE_MS).catch(() => {});
    },
  };
}

/** The server has been checked already, and BullMQ's own check would only write to the console. */
export function sharedOptions({ client, prefix }: Connection) {
  return { connection: client, prefix: prefix.slice(0, -1), skipVersionCheck: true };
}
