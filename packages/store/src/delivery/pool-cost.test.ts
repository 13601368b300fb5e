import { expect, test } from 'vitest';
import { freshPools, labelsOf, MIB } from '../../../../test/support/redis/pools.ts';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { submission } from '../../../../test/support/redis/store.ts';

const redis = useRedis();

const commandsProcessed = async () =>
  Number(/total_commands_processed:(\d+)/.exec(await redis.client.info('stats'))[1]);

test('a job costs Redis as many commands with 1,000 subjects, pools and waiting jobs as with 10', async () => {
  async function commandsWith(subjects: number): Promise<number> {
    const { store, join, add, released, run } = await freshPools(redis);
    await join('small', 1, { memoryBytes: 600 * MIB });
    await join('large', 1, { memoryBytes: 8192 * MIB });
    const large = { limits: { memoryBytes: 1024 * MIB } };
    const waiting = (at: number) =>
      [large, large, large, { requires: { absent: `kind${at}` } }].map((job) => submission(`s${at}`, undefined, job));
    await Promise.all(
      Array.from({ length: subjects }, (_, at) => waiting(at))
        .flat()
        .map((each) => store.admit(each)),
    );
    await store.sweep();

    const before = await commandsProcessed();
    for (let at = 0; at < 10; at++) {
      const [queued] = await released();
      await run('small', await add(`x${at}`));
      await run('large', queued);
    }
    return (await commandsProcessed()) - before;
  }
  const [few, many] = [await commandsWith(10), await commandsWith(1000)];
  expect(many / few).toBeCloseTo(1, 1);
});

// A pool that is ready when a job ends keeps its slot from being passed straight on.
test.each([false, true])(
  'a job costs as many commands beside 31 busy pools as beside one (some ready: %s)',
  async (isReady) => {
    const names = [...'vwxyz'];
    async function commandsWith(pools: number): Promise<number> {
      const { store, key, join, released, run } = await freshPools(redis);
      await join('idle', 1);
      for (const lacking of names)
        await join(lacking, 0, { labels: labelsOf(names.filter((name) => name !== lacking)) });
      for (let at = 0; at < 62; at++) {
        const requires = labelsOf(names.filter((_, bit) => (((at % pools) + 1) >> bit) & 1));
        await store.admit(submission(`s${at % 31}`, undefined, { requires }));
      }
      await join('all', 1, { labels: labelsOf(names) });
      expect((await store.status()).pools).toHaveLength(pools + 1);

      const before = await commandsProcessed();
      for (let at = 0; at < 20; at++) {
        const [pool, turn] = await redis.client.zrange(key('pool:turns'), -1, -1, 'WITHSCORES');
        if (isReady) await redis.client.zadd(key('pool:ready'), turn, pool);
        await run('all', (await released())[0]);
      }
      return (await commandsProcessed()) - before;
    }
    expect((await commandsWith(31)) / (await commandsWith(1))).toBeCloseTo(1, 1);
  },
);
