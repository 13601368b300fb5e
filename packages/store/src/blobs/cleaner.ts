import { forEachAtOnce } from '@execfleet/blobs';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';

const cleanedSchema = z.tuple([z.array(z.string()), z.coerce.boolean(), z.number()]);

/** One pass. Any number of processes may clean at once. Resolves to true if more may be waiting. */
export async function cleanBlobs(context: StoreContext): Promise<boolean> {
  const { backend } = context;
  if (!backend) return false;
  // Replicated, or after a failover the index could name a blob whose bytes have been deleted.
  const clean = async (claim: number, deleted: string[]) =>
    cleanedSchema.parse(await context.replicated('cleanBlobs', backend.id, claim, ...deleted));
  let [keys, hasMore, claim] = await clean(0, []);
  while (keys.length > 0) {
    await forEachAtOnce(keys, backend.delete);
    [keys, hasMore, claim] = await clean(claim, keys);
  }
  return hasMore;
}

/**
 * Runs a script that needs room, and cleans for as long as that may make some. A refusal counts only the third time: the
 * first cleaning can make spares of what ended jobs held, and another caller may just have evicted the last of those.
 */
export async function makingRoom(context: StoreContext, ask: () => Promise<unknown>): Promise<unknown> {
  for (let refusals = 0; ; await cleanBlobs(context)) {
    const reply = await ask();
    const [verdict] = Array.isArray(reply) ? reply : [];
    const isRefused = verdict === 'quota' || verdict === 'index';
    if (isRefused ? ++refusals === 3 : verdict !== 'clean') return reply;
  }
}
