import fc from 'fast-check';
import { expect, test } from 'vitest';
import { freshPools } from '../../../../test/support/redis/pools.ts';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, start } from '../../../../test/support/redis/store.ts';

const redis = useRedis();

const WORKERS = { x: { x: 'yes' }, y: { y: 'yes' }, both: { x: 'yes', y: 'yes' } };

const jobs = fc.record(
  {
    priority: fc.constantFrom('high', 'low'),
    requires: fc.constantFrom(...Object.values(WORKERS)),
    workspace: fc.constantFrom('one', 'two'),
  },
  { requiredKeys: [] },
);
const worker = fc.constantFrom(...Object.keys(WORKERS));
const steps = fc.array(
  fc.oneof(
    { weight: 9, arbitrary: fc.record({ do: fc.constant('add'), subject: fc.constantFrom(...'abc'), job: jobs }) },
    { weight: 6, arbitrary: fc.record({ do: fc.constant('run'), at: fc.nat() }) },
    { weight: 1, arbitrary: fc.record({ do: fc.constant('cancel'), at: fc.nat() }) },
    { weight: 1, arbitrary: fc.record({ do: fc.constant('resize'), worker, slots: fc.nat(2) }) },
  ),
  { minLength: 40, maxLength: 60, size: 'max' },
);
const bounds = fc.record(
  {
    runningPerSubject: fc.constantFrom(1, 2, 100, 100),
    runningPerNamespace: fc.integer({ min: 2, max: 4 }),
    subjects: fc.constant([['a', { weight: 2 }]]),
  },
  { requiredKeys: ['runningPerSubject'] },
);

/** Resolves to the jobs that each worker has been given, after each step. */
async function play(script, caps, hasShortCuts: boolean) {
  const { store, key, join, add } = await freshPools(redis);
  const resize = (id: string, slots: number) => join(id, slots, { node: id, labels: WORKERS[id] });
  // Neither short cut is taken while a pool is ready. This one has no worker, and is dropped after all the others.
  const block = () => hasShortCuts || redis.client.zadd(key('pool:ready'), '+inf', 'none');
  await store.setBounds(caps);
  for (const id of Object.keys(WORKERS)) await resize(id, 1);

  const history: string[][][] = [[]];
  for (const [index, step] of script.entries()) {
    const given = history.at(-1);
    await block();
    if (step.do === 'add') await add(step.subject + index, step.job);
    if (step.do === 'resize' && step.slots >= given.filter(([id]) => id === step.worker).length)
      await resize(step.worker, step.slots);
    if (step.do === 'cancel') {
      const unfinished = (await redis.client.hkeys(key('ledger'))).sort();
      if (unfinished[0]) await store.cancel(unfinished[step.at % unfinished.length], null);
    }
    if (step.do === 'run' && given[0]) {
      const [worker, id] = given[step.at % given.length];
      expect(await start(store, id, { worker, node: worker, makesWorkspace: false })).toBeTypeOf('number');
      await finish(store, id);
    }
    const lists = Object.keys(WORKERS).map(async (each) =>
      (await redis.client.smembers(key(`pool:assigned:${each}`))).sort().map((id) => [each, id]),
    );
    history.push((await Promise.all(lists)).flat());
  }
  store.close();
  return history;
}

test('releasing a job at once, and passing a slot on, give each worker the jobs that the long way does', async () => {
  const property = fc.asyncProperty(steps, bounds, async (script, caps) => {
    expect(await play(script, caps, true)).toEqual(await play(script, caps, false));
  });
  await fc.assert(property, { seed: 1, numRuns: 20 });
});

test.each([
  ['the worker has fewer slots now', ({ join }) => join('w', 1)],
  ["the namespace's cap is lower now", ({ store }) => store.setBounds({ runningPerNamespace: 1 })],
])('a slot is not passed on if %s', async (_, shrink) => {
  const fleet = await freshPools(redis);
  const { store, join, add, released } = fleet;
  await join('w', 2);
  for (const id of ['a1', 'a2', 'a3']) await add(id);
  for (const id of ['a1', 'a2']) await start(store, id);
  await shrink(fleet);
  await finish(store, 'a1');
  expect(await released()).toEqual([]);
  await finish(store, 'a2');
  expect(await released()).toEqual(['a3']);
});

test("a new job does not overtake its subject's jobs that are still held back", async () => {
  const { store, key, join, add, released } = await freshPools(redis);
  await join('w', 3);
  await store.setBounds({ runningPerSubject: 1 });
  for (const id of ['a1', 'a2']) await add(id);
  // As when a quota's period has ended, and no sweep has come yet.
  await redis.client.hset(key('bounds'), 'runningPerSubject', 3);
  await add('a3');
  expect(await released()).not.toContain('a3');
});

test('a new job waits for its turn in a pool whose free slots have not been noticed yet', async () => {
  const { key, join, add, released } = await freshPools(redis);
  await join('w', 0);
  await add('z1');
  await redis.client.hincrby(key('state'), 'turn', 1);
  // As when the pool is worked out again only after its new worker's heartbeat.
  await redis.client.zadd(key('pool:free-slots'), 1, 'w');
  await add('a1');
  expect(await released()).toEqual(['z1']);
});
