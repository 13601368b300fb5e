import { type BlobBackend, forEachAtOnce } from '@execfleet/blobs';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';

/** Half of a claim's time in clean-blobs.lua, so that a slow store's deletions are still this cleaner's to report. */
const BATCH_MS = 30_000;
/** With so many, the store is away. */
const MOST_ERRORS = 8;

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
    const { deleted, errors } = await deleteSome(backend, keys);
    if (deleted.length > 0) [keys, hasMore, claim] = await clean(claim, deleted);
    if (errors.length > 0) throw errors[0];
  }
  return hasMore;
}

/** Goes past a key that cannot be deleted, which would otherwise hold up its batch for good. */
async function deleteSome(backend: BlobBackend, keys: string[]): Promise<{ deleted: string[]; errors: unknown[] }> {
  const [deleted, errors]: [string[], unknown[]] = [[], []];
  const deadline = performance.now() + BATCH_MS;
  await forEachAtOnce(keys, async (key) => {
    if (errors.length >= MOST_ERRORS || performance.now() > deadline) return;
    await backend.delete(key).then(
      () => deleted.push(key),
      (error: unknown) => errors.push(error),
    );
  });
  return { deleted, errors };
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
