import { describe, expect, test } from 'vitest';
import { freshPools, GPU } from '../../../../test/support/redis/pools.ts';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { start } from '../../../../test/support/redis/store.ts';

const redis = useRedis();

describe('across pools', () => {
  async function unequal(plainSlots = 0) {
    const set = await freshPools(redis);
    await set.join('plain', plainSlots);
    await set.join('gpu', 0, { labels: { gpu: 'a10' } });
    return { ...set, open: () => set.join('gpu', 1, { labels: { gpu: 'a10' } }) };
  }

  test('a subject has one turn however many it uses, and its priorities hold', async () => {
    const { add, open, runOn } = await unequal();
    for (const [id, job] of Object.entries({ a1: {}, a2: GPU, a3: {}, a4: { ...GPU, priority: 'high' } }))
      await add(id, job);
    for (const id of ['b1', 'b2', 'b3']) await add(id);
    await open();
    expect(await runOn('gpu')).toEqual(['a4', 'b1', 'a1', 'b2', 'a2', 'b3', 'a3']);
  });

  test("a subject's turns on other workers do not cost it its turn in a full pool", async () => {
    const { add, open, runOn } = await unequal(1);
    await open();
    for (const id of ['b1', 'b2', 'b3', 'b4', 'agpu']) await add(id, GPU);
    for (let at = 0; at < 20; at++) await add(`a${at}`);
    const onGpu = [];
    for (let round = 0; round < 3; round++) {
      await runOn('plain', 2);
      onGpu.push(...(await runOn('gpu', 1)));
    }
    expect(onGpu).toContain('agpu');
  });

  test.each(['runningPerSubject', 'runningPerNamespace'])(
    '%s gives a freed place to the first job, on any worker',
    async (cap) => {
      const { store, add, open, run, released } = await unequal(4);
      await open();
      await store.setBounds({ [cap]: 1 });
      for (const [id, job] of Object.entries({ a1: {}, a2: {}, a3: { ...GPU, priority: 'high' } })) await add(id, job);
      await run('plain', 'a1');
      expect(await released()).toEqual(['a3']);
      await run('gpu', 'a3');
      expect(await released()).toEqual(['a2']);
    },
  );

  test("a subject's later jobs cannot use up its cap for ever, while its first waits for a full pool", async () => {
    const { store, add, open, runOn } = await unequal(1);
    await store.setBounds({ runningPerSubject: 1 });
    await open();
    for (let at = 0; at < 10; at++) await Promise.all([add(`b${at}`, GPU), add(`a${at}`, { priority: 'low' })]);
    await add('ahigh', { ...GPU, priority: 'high' });
    await add('c', GPU);
    const order = [];
    for (let round = 0; round < 4; round++) order.push(...(await runOn('gpu', 1)), ...(await runOn('plain', 1)));
    expect(order).toContain('ahigh');
  });

  test('the place that is kept for a job is freed when that job goes, and not when another does', async () => {
    const { store, key, add, open, run, released } = await unequal(2);
    await store.setBounds({ runningPerSubject: 1 });
    for (const [id, job] of Object.entries({ a1: {}, a2: GPU, a3: {}, a4: GPU, b1: GPU })) await add(id, job);
    await open();
    await run('plain', 'a1');
    await add('a5', { ...GPU, priority: 'high' });
    for (const other of ['a4', 'a5']) await store.cancel(other, null);
    expect(await released()).toEqual(['b1']);

    // As the version before pools ends a job.
    await redis.client.hdel(key('ledger'), 'a2');
    await store.sweep();
    expect(await released()).toEqual(['b1', 'a3']);
  });

  test('a job of higher priority may use the place that is kept for another, which then stays kept', async () => {
    const { store, add, open, run, released } = await unequal(2);
    await store.setBounds({ runningPerSubject: 1 });
    for (const [id, job] of Object.entries({ a1: {}, a2: GPU, a3: {}, b1: GPU })) await add(id, job);
    await open();
    await add('ahigh', { priority: 'high' });
    for (const id of ['a1', 'ahigh']) await run('plain', id);
    expect(await released()).toEqual(['b1']);
  });

  test('a cap that is set before a heartbeat holds for it, also behind an earlier heartbeat', async () => {
    const { store, join, add, released } = await freshPools(redis);
    for (const id of ['a1', 'a2']) await add(id);
    await Promise.all([join('w', 0), store.setBounds({ runningPerSubject: 1 }), join('w', 2)]);
    expect(await released()).toEqual(['a1']);
  });

  test('a worker whose job was taken by another gets the next', async () => {
    const { store, join, add, released } = await freshPools(redis);
    await join('gpu', 1, { labels: { gpu: 'a10' } });
    await join('plain', 0);
    await add('a');
    await add('b', GPU);
    await start(store, 'a', { worker: 'plain' });
    expect(await released()).toEqual(['b']);
  });
});
