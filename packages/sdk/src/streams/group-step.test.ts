import { groupStepSchema, KIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, freshNamespace, offerSlots, start, submission } from '../../../../test/support/redis/store.ts';
import { stepGroup } from './group-step.ts';

const redis = useRedis();

test('large entries that are given again come a page at a time, and none is lost', async () => {
  const { store } = await freshNamespace(redis);
  await offerSlots(store, 1);
  for (const id of ['a', 'b', 'c', 'd']) {
    await start(store, await store.admit(submission('a', id)));
    await finish(store, id, {}, { stdout: 'a'.repeat(600 * KIB) });
  }
  const sources = { store: { ...store, reader: store.boundedReader }, archive: () => Promise.reject() };
  async function take(holding: number[]) {
    const step = groupStepSchema.parse({ member: 'm', aliveMs: 60_000, take: 100, holding });
    const { entries } = await stepGroup(sources, { stream: 'results', group: 'g', subject: undefined }, step);
    return entries.map(({ seq }) => seq);
  }
  for (const holding of [[], [1], [1, 2], [1, 2, 3]]) expect(await take(holding)).toEqual([holding.length + 1]);
  expect([await take([]), await take([1, 2])]).toEqual([
    [1, 2],
    [3, 4],
  ]);
});
