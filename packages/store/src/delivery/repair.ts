import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { releasedSchema, withQueue } from './enqueue.ts';

const idsSchema = z.array(z.string());
const repairReplySchema = z.tuple([releasedSchema, idsSchema, idsSchema]);

/**
 * Adds late jobs to BullMQ again, and resolves to those that this worker may take directly.
 * Taking them is how a Redis at `maxmemory` drains, since BullMQ cannot fetch there.
 */
export async function repairOutbox(
  { script, enqueue }: StoreContext,
  worker: string,
  takeInSession: (id: string) => void = () => {},
): Promise<string[]> {
  const [toResend, toTake, inSessions] = repairReplySchema.parse(await script('repairOutbox', worker));
  for (const id of inSessions) takeInSession(id);
  await enqueue(toResend);
  return toTake;
}

/** Gives a released job back, to wait without a slot and be released again. */
export async function postpone(
  { script, enqueue }: StoreContext,
  id: string,
  worker: string,
  delayMs: number,
): Promise<void> {
  await enqueue(releasedSchema.parse(await script('postpone', id, worker, delayMs)));
}

/** Has `repairOutbox` leave a job alone for a little longer. */
export async function keepInOutbox({ script }: StoreContext, id: string): Promise<void> {
  await script('keepInOutbox', id);
}

export async function deleteUnusedQueues(context: StoreContext): Promise<void> {
  const retire = async (deleted: string[]) => idsSchema.parse(await context.script('retirePools', ...deleted));
  for (let pools = await retire([]); pools.length > 0; pools = await retire(pools))
    for (const pool of pools) await withQueue(context, pool, (queue) => queue.obliterate({ force: true }));
}
