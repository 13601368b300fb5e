import { canonicalJson, type QueueBounds, type WorkerStatus } from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { releasedSchema } from '../delivery/enqueue.ts';
import { profileOf, type WorkerResources } from '../delivery/needs.ts';
import { toPairs } from '../redis/hashes.ts';

const replySchema = z.tuple([releasedSchema, z.array(z.string())]);

/**
 * Counts the worker in for `presentMs`, or out with 0. For `listeningMs`, jobs may be handed to it on its channel.
 * Resolves to the pools whose queues it is to read.
 */
export async function heartbeat(
  { script, enqueue }: StoreContext,
  worker: WorkerStatus,
  presentMs: number,
  resources?: WorkerResources,
  listeningMs = 0,
): Promise<string[]> {
  const joined = canonicalJson({ worker: worker.id, labels: worker.labels });
  const [reply] = await Promise.all([
    script(
      'heartbeat',
      JSON.stringify({ v: 1, ...worker }),
      profileOf(worker, resources),
      joined,
      presentMs,
      listeningMs,
    ),
    presentMs > 0 && script('expireWorkers', presentMs),
  ]);
  const [released, pools] = replySchema.parse(reply);
  await enqueue(released);
  return pools;
}

export async function setBounds(
  { script }: StoreContext,
  { subjects = [], ...bounds }: Partial<QueueBounds>,
  { ifMissing = false } = {},
): Promise<void> {
  const own = Object.fromEntries(subjects.map(([subject, each]) => [subject, JSON.stringify(each)]));
  await script('bounds', Number(ifMissing), JSON.stringify(own), ...toPairs(bounds));
}
