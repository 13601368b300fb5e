import { emptyResult } from '@execfleet/protocol';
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
async function play(script, caps, hasShortCuts: boolean, slots = { x: 1, y: 1, both: 1 }) {
  const { store, key, join, add } = await freshPools(redis);
  const resize = (id: string, slots: number) => join(id, slots, { node: id, labels: WORKERS[id] });
  // Neither short cut is taken while a pool is ready. This one has no worker, and is dropped after all the others.
  const block = () => hasShortCuts || redis.client.zadd(key('pool:ready'), '+inf', 'none');
  await store.setBounds(caps);
  for (const [id, count] of Object.entries(slots)) await resize(id, count);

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
      const ending = given.slice(step.at % given.length).slice(0, step.together ?? 1);
      for (const [worker, id] of ending)
        expect(await start(store, id, { worker, node: worker, makesWorkspace: false })).toBeTypeOf('number');
      await Promise.all(ending.map(([, id]) => finish(store, id)));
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

const usualAdds = fc.record({
  do: fc.constant('add'),
  subject: fc.constantFrom(...'aaabbc'),
  job: fc.oneof({ weight: 15, arbitrary: fc.constant({}) }, { weight: 1, arbitrary: jobs }),
});
const busyRuns = fc.record({ do: fc.constant('run'), at: fc.nat(3), together: fc.constantFrom(1, 5, 7, 9, 12) });
const busySteps = fc
  .tuple(fc.array(usualAdds, { minLength: 60, maxLength: 60 }), fc.array(busyRuns, { minLength: 7, maxLength: 7 }))
  .map((lists) => lists.flat());
const busyBounds = fc.record({
  runningPerSubject: fc.constantFrom(5, 7, 100),
  runningPerNamespace: fc.constantFrom(9, 100, 100),
  subjects: fc.constantFrom([], [], [['c', { weight: 2 }]]),
});

test('the slots of jobs that end together go to the jobs that the long way gives them to', async () => {
  const slots = { x: 0, both: 12 };
  const property = fc.asyncProperty(busySteps, busyBounds, async (script, caps) => {
    expect(await play(script, caps, true, slots)).toEqual(await play(script, caps, false, slots));
  });
  await fc.assert(property, { seed: 1, numRuns: 20, endOnFailure: true });
});

/** Finishes a job as a worker does that wants its next one. */
function end(store, id: string, worker: string, take) {
  const result = { ...emptyResult(id, 'exited', null, {}), attempt: 1 };
  return store.finish({ subject: id[0], retries: 0 }, result, { how: 'ran', attemptId: 'one', next: { worker, take } });
}

/** A worker whose six jobs are running, with `waiting` behind them. */
async function busyWorker(waiting: string) {
  const fleet = await freshPools(redis);
  const running = [...'123456'].map((number) => `z${number}`);
  await fleet.join('w', running.length);
  for (const id of [...running, ...waiting.split(' ')]) await fleet.add(id);
  for (const id of running) await start(fleet.store, id);

  /** Ends all six in one call to Redis, and gives the job that each reply brought. */
  async function endAll() {
    const taken: string[] = [];
    const take = (id: string, record) => taken.push(`${id} ${record.state}`);
    await Promise.all(running.map((id) => end(fleet.store, id, 'w', take)));
    return taken.sort().join(', ').replaceAll(' waiting', '');
  }
  return { ...fleet, endAll };
}

test.each([
  ['equally', 'a1 a2 a3 a4 a5 b1 b2 b3 b4', {}, 'a1, a2, a3, b1, b2, b3'],
  ['with what one cannot use going to another', 'a1 b1 b2 b3 b4 b5 b6', {}, 'a1, b1, b2, b3, b4, b5'],
  ['within their caps', 'a1 a2 a3 b1 b2 b3', { runningPerSubject: 2 }, 'a1, a2, b1, b2'],
  ["within the namespace's cap", 'a1 a2 a3 b1 b2 b3', { runningPerNamespace: 4 }, 'a1, a2, b1, b2'],
  ['by weight', 'a1 a2 a3 a4 a5 b1 b2 b3', { subjects: [['a', { weight: 2 }]] }, 'a1, a2, a3, a4, b1, b2'],
])('subjects share the slots of jobs that end together %s', async (_, waiting, caps, expected) => {
  const { store, key, endAll, released } = await busyWorker(waiting);
  await store.setBounds({ runningPerSubject: 100, ...caps });
  expect(await endAll()).toBe(expected);
  expect((await released()).sort().join(', ')).toBe(expected);
  expect(Number(await redis.client.zscore(key('pool:free-slots'), 'w'))).toBe(6 - expected.split(' ').length);
});

test('the turns that subjects take together count, so a new subject goes ahead of the last of them', async () => {
  const { store, add, endAll, released } = await busyWorker('a1 a2 a3 a4 b1 b2 b3 b4');
  await endAll();
  await add('c1');
  for (const id of ['a1', 'a2']) {
    await start(store, id);
    await finish(store, id);
  }
  expect((await released()).sort().join(' ')).toBe('a3 a4 b1 b2 b3 c1');
});

test("the place that is kept for a job that has missed its turn is not shared out to the subject's later jobs", async () => {
  const { store, key, endAll } = await busyWorker('a1 a2 a3 a4');
  await store.setBounds({ runningPerSubject: 4 });
  await redis.client.hset(key('pool:missed'), 'a', JSON.stringify({ a0: '0' }));
  expect(await endAll()).toBe('a1, a2, a3');
});

test('a subject that is over its quota gets none of the slots of jobs that end together', async () => {
  const { store, key, endAll } = await busyWorker('a1 a2 a3 b1 b2 b3 b4');
  const quota = { cpuQuotaMs: 1, quotaPeriodMs: 1e14 };
  await store.setBounds({ runningPerSubject: 100, subjects: [['a', quota]] });
  await redis.client.hset(key('subject-usage'), 'a', JSON.stringify({ periodEnd: 1e14, periodCpuMs: 1 }));
  expect(await endAll()).toBe('b1, b2, b3, b4');
});

test('a job that an earlier version has ended gets none of the slots of jobs that end together', async () => {
  const { key, endAll } = await busyWorker('a1 a2 a3 a4 a5 b1 b2 b3 b4 b5');
  await redis.client.hdel(key('ledger'), 'a2');
  expect(await endAll()).toBe('a1, a3, a4, b1, b2, b3');
});

test.each([
  ['b6 b5 b4 b3 b2', 2, 'b1 b6'],
  ['a1 b6 b5 b4 b3 b2', 4, 'a1 b1 b5 b6'],
  ['a1 b6 b5 b4 b3 b2', 5, 'a1 b1 b4 b5 b6'],
])('of %s and an urgent job, given together, a worker that shrinks to %i keeps %s', async (waiting, slots, kept) => {
  const { add, join, endAll, released } = await busyWorker(waiting);
  await add('b1', { priority: 'high' });
  await endAll();
  await join('w', slots);
  expect((await released()).sort().join(' ')).toBe(kept);
});

test('when jobs of two workers end together, each worker is given a job that is counted against it', async () => {
  const { store, key, join, add } = await freshPools(redis);
  for (const worker of ['v', 'w']) {
    await join(worker, 1);
    await add(`${worker}1`);
    await start(store, `${worker}1`, { worker });
  }
  for (const id of ['a1', 'a2', 'a3']) await add(id);
  const taken = { v: [], w: [] };
  await Promise.all(['v', 'w'].map((worker) => end(store, `${worker}1`, worker, (id) => taken[worker].push(id))));
  for (const worker of ['v', 'w'])
    expect(await redis.client.smembers(key(`pool:assigned:${worker}`))).toEqual(taken[worker]);
  expect([...taken.v, ...taken.w].sort()).toEqual(['a1', 'a2']);
});

test("a job's slot is passed on even if its tags cannot be updated", async () => {
  const { store, key, join, add } = await freshPools(redis);
  await join('w', 1);
  await add('a1', { tags: { run: '1' } });
  await add('a2');
  await start(store, 'a1');
  await redis.client.set(key('subject-tracked-until'), 'damaged');
  await expect(finish(store, 'a1')).rejects.toThrow('WRONGTYPE');
  expect(await redis.client.smembers(key('pool:assigned:w'))).toEqual(['a2']);
});

test('if slots cannot be passed on, the caller is told, and the results and their events still count', async () => {
  const { store, key, endAll } = await busyWorker('a1');
  await redis.client.set(key('pool:turns'), 'damaged');
  await expect(endAll()).rejects.toThrow('WRONGTYPE');
  expect((await store.inspect('z6')).state).toBe('finished');
  expect(Number(await redis.client.hget(key('state'), 'auditSeq'))).toBe(await redis.client.xlen(key('audit')));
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
