import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { releasedSchema, withQueue } from './enqueue.ts';

const idsSchema = z.array(z.string());
const repairReplySchema = z.tuple([releasedSchema, idsSchema]);

/**
 * Adds late jobs to BullMQ again, and resolves to those that this worker may take directly.
 * Taking them is how a Redis at `maxmemory` drains, since BullMQ cannot fetch there.
 */
export async function repairOutbox({ script, enqueue }: StoreContext, worker: string): Promise<string[]> {
  const [toResend, toTake] = repairReplySchema.parse(await script('repairOutbox', worker));
  await enqueue(toResend);
  return toTake;
}

/** Has `repairOutbox` leave a job alone for a little longer. */
export async function keepInOutbox({ script }: StoreContext, id: string): Promise<void> {
  await script('keepInOutbox', id);
}

export async function deleteUnusedQueues(context: StoreContext): Promise<void> {
  for (const pool of idsSchema.parse(await context.script('retirePools')))
    await withQueue(context, pool, (queue) => queue.obliterate({ force: true }));
}
