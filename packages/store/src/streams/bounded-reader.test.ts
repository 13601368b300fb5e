import { KIB, MIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, freshNamespace, offerSlots, start, submission } from '../../../../test/support/redis/store.ts';

const redis = useRedis();

test('a page ends at a mebibyte, a larger entry comes alone, and a reader that waits is woken', async () => {
  const { store } = await freshNamespace(redis);
  await offerSlots(store, 1);
  async function addResult(bytes: number) {
    const id = await store.admit(submission());
    await start(store, id);
    await finish(store, id, {}, { stdout: 'a'.repeat(bytes) });
  }
  for (const bytes of [1, 400 * KIB, 400 * KIB, 400 * KIB, 2 * MIB, 1]) await addResult(bytes);
  let held = 0;
  const resize = (bytes: number) => {
    held = bytes;
  };
  const reader = store.boundedReader('results', { resize, reserve: async (bytes) => resize(bytes) });
  const seqsFrom = async (from: number, wait = false) =>
    (await reader.read(from, { wait })).entries.map(({ seq }) => seq);
  expect([await seqsFrom(1), await seqsFrom(4), await seqsFrom(6), await seqsFrom(5)]).toEqual([
    [1, 2, 3],
    [4],
    [6],
    [5],
  ]);
  expect(held).toBeGreaterThan(2 * MIB);

  const followed = (async () => {
    while ((await seqsFrom(7, true)).length === 0);
  })();
  await expect.poll(() => held).toBe(0);
  await Promise.all([addResult(1), followed]);
  reader.close();
});
