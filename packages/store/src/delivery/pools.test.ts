import { emptyResult } from '@execfleet/protocol';
import { describe, expect, test } from 'vitest';
import { freshPools, GPU, labelsOf, MIB } from '../../../../test/support/redis/pools.ts';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { start, submission } from '../../../../test/support/redis/store.ts';

const redis = useRedis();

test.each([
  [['absent', 'ready', 'pulling'], ['w1']],
  [['absent', 'failed', 'pulling'], ['w0']],
  [[undefined, 'failed', 'pulling'], []],
  [
    [undefined, 'failed', 'failed'],
    ['w1', 'w2'],
  ],
])('among workers whose image is %j, a job may go to %j', async (states, expected) => {
  const { store, join, add } = await freshPools(redis);
  for (const [at, state] of states.entries()) await join(`w${at}`, 1, { images: state && { debian: state } });
  await add('a', { image: 'debian' });
  const records = await Promise.all(states.map((_, at) => store.load('a', `w${at}`)));
  expect(records.flatMap((record, at) => (record?.releasedTo ? [`w${at}`] : []))).toEqual(expected);
});

test('a job that no worker can run holds up no other, is shown to its own subject, and runs when one joins', async () => {
  const { store, join, add, runOn, released } = await freshPools(redis);
  await join('plain', 1);
  await add('a1', { ...GPU, priority: 'high' });
  await add('a2');
  expect([await runOn('plain'), await released()]).toEqual([['a2'], []]);

  const any = { name: 'any', waiting: 0, workers: 1 };
  const shown = { waitingWithoutWorker: 1, pools: [{ name: 'gpu=a10', waiting: 1, workers: 0 }, any] };
  expect([await store.status(), await store.status('a')]).toMatchObject([shown, shown]);
  expect((await store.status('b')).pools).toEqual([any]);

  expect((await join('gpu', 1, { labels: { gpu: 'a10' } })).sort()).toEqual(['any', 'gpu=a10']);
  expect(await start(store, 'a1', { worker: 'plain' })).toBeUndefined();
  expect([await runOn('gpu'), (await store.status()).waitingWithoutWorker]).toEqual([['a1'], 0]);
});

describe("a pool's name has the needs that rule a worker out", () => {
  test.each([
    ['any', {}, []],
    ['any', { requires: { zone: 'eu' }, limits: { memoryBytes: 100 * MIB } }, ['/usr', '/tmp', '/shared']],
    ['gpu=a10', { requires: { zone: 'eu', gpu: 'a10' }, limits: { memoryBytes: 1024 * MIB } }, []],
    ['gpu=h100, zone=eu', { requires: { zone: 'eu', gpu: 'h100' } }, []],
    ['memory>=8192m', { limits: { memoryBytes: 601 * MIB } }, []],
    ['secret key', { secrets: { KEY: 'key' } }, []],
    ['workspaces', { workspace: 'w' }, []],
    ['mount /opt/cuda', {}, ['/opt/cuda/bin']],
    ['any', {}, ['/opt/cud']],
    // No worker has both mounts, so only the one that the job names can decide.
    ['any', {}, ['/']],
    ['mount /opt/jdk', { argv: ['/opt/jdk/java'] }, ['/opt/cuda', '/opt/jdk']],
    // Some worker takes these, and denies them.
    ['any', { limits: { memoryBytes: 9000 * MIB } }, []],
    ['any', { secrets: { KEY: 'a-value-by-mistake' } }, []],
  ])('%s, for %j with grants %j', async (name, job, grants) => {
    const { join, add, poolOf } = await freshPools(redis);
    await join('small', 0, { memoryBytes: 600 * MIB, labels: { zone: 'eu' }, mounts: ['/shared', '/opt/jdk'] });
    const large = { node: 'n', memoryBytes: 8192 * MIB, labels: { zone: 'eu', gpu: 'a10' }, secrets: ['key'] };
    await join('large', 0, { ...large, mounts: ['/shared', '/opt/cuda'] });
    expect(await poolOf(await add('a', job, grants))).toBe(name);
  });
});

test('a mount of a parent directory will do for a granted path', async () => {
  const { store, join, add, poolOf } = await freshPools(redis);
  for (const mounts of [['/d'], ['/d/sets'], []]) await join(`with ${mounts}`, 0, { mounts });
  expect(await poolOf(await add('a', {}, ['/d/sets']))).toBe('mount /d/sets');
  expect((await store.status()).pools[0]).toMatchObject({ waiting: 1, workers: 2 });
  expect(await poolOf(await add('b', {}, ['/d/sets/b']))).toBe('mount /d/sets');
  expect(await poolOf(await add('c', {}, ['/d/c']))).toBe('mount /d');
});

test("subjects with paths of their own under one mount share a pool, which shows nobody's path", async () => {
  const { store, join, add } = await freshPools(redis);
  await join('without', 0);
  await join('with', 0, { mounts: ['/data'] });
  for (const subject of 'abcde') await add(subject, {}, [`/data/${subject}`]);
  expect((await store.status('z')).pools).toEqual([
    { name: 'mount /data', waiting: 5, workers: 1 },
    { name: 'any', waiting: 0, workers: 2 },
  ]);
});

test("a worker that has left a job's pool cannot deny the job", async () => {
  const { store, join, add } = await freshPools(redis);
  await join('without', 1);
  await join('with', 1, { mounts: ['/data'] });
  const result = emptyResult(await add('a', {}, ['/data']), 'denied', null, {});
  const denyAs = (deniedBy: string) =>
    store.finish({ subject: 'a', retries: 0 }, result, { how: 'unstarted', deniedBy });
  expect([await denyAs('without'), await denyAs('with')]).toEqual(['refused', 'finished']);
});

test('a worker can serve more busy pools than Lua passes to one command', async () => {
  const { store, join, released, run } = await freshPools(redis);
  const names = [...'abcdefghijkl'];
  await store.setBounds({ perNamespace: 5000 });
  for (const lacking of names) await join(lacking, 0, { labels: labelsOf(names.filter((name) => name !== lacking)) });
  await join('all', 0, { labels: labelsOf(names) });
  await Promise.all(
    Array.from({ length: 2 ** names.length }, (_, at) =>
      store.admit(submission(`s${at}`, undefined, { requires: labelsOf(names.filter((_, bit) => (at >> bit) & 1)) })),
    ),
  );
  expect(await join('all', 1, { labels: labelsOf(names) })).toHaveLength(4096);
  await run('all', (await released())[0]);
  expect(await released()).toHaveLength(1);
});

test('the needs of jobs that no worker can run are not kept once the jobs have gone', async () => {
  const { store, key, join, add } = await freshPools(redis);
  await join('w', 1);
  const before = await redis.client.hlen(key('pool:cache'));
  await store.cancel(await add('a', GPU), null);
  expect(await redis.client.hlen(key('pool:cache'))).toBe(before);
});

test('a released job is taken back when a worker joins that could not run it', async () => {
  const { store, join, add, runOn } = await freshPools(redis);
  await join('gpu', 1, { labels: { gpu: 'a10' } });
  await add('a', GPU);
  await join('plain', 1);
  expect([await runOn('plain'), await store.load('a', 'gpu')]).toMatchObject([[], { releasedTo: 'gpu=a10' }]);
});

test('a backlog from before any worker is sorted into its pools', async () => {
  const { store, join, add, runOn } = await freshPools(redis);
  await store.setBounds({ perSubject: 2000 });
  await Promise.all(Array.from({ length: 1500 }, (_, at) => add(`a${at}`, { limits: { memoryBytes: 1024 * MIB } })));
  await add('alast');
  await join('large', 0, { memoryBytes: 8192 * MIB });
  await join('small', 1, { memoryBytes: 600 * MIB });
  while (await store.sweep());
  expect(await runOn('small')).toEqual(['alast']);
  expect((await store.status()).pools).toMatchObject([{ name: 'memory>=8192m', waiting: 1500 }, { waiting: 0 }]);
});

test('jobs that a restart or a failover has made the sorting miss are sorted after all', async () => {
  const { store, key, join, add } = await freshPools(redis);
  await store.setBounds({ perSubject: 2000 });
  await Promise.all(Array.from({ length: 1500 }, (_, at) => add(`a${at}`, { limits: { memoryBytes: 1024 * MIB } })));
  await join('large', 0, { memoryBytes: 8192 * MIB });
  await join('small', 0, { memoryBytes: 600 * MIB });
  await redis.client.hset(key('state'), { regroupCursor: '', server: 'the old master' });
  while (await store.sweep());
  expect((await store.status()).pools[0]).toMatchObject({ name: 'memory>=8192m', waiting: 1500 });
});

test('jobs wait a minute for a worker that has gone, and then its pool and its queue are forgotten', async () => {
  const { store, key, join, add, runOn, released } = await freshPools(redis);
  await join('without', 1);
  await join('with', 1, { mounts: ['/opt/x'] });
  await add('a', {}, ['/opt/x']);
  await join('with', 0, { presentMs: 0 });
  expect([await released(), (await store.status()).waitingWithoutWorker]).toEqual([[], 1]);

  await redis.client.multi().zadd(key('pool:profile-times'), 0, 'with').hset(key('state'), 'tendedSince', 0).exec();
  await join('without', 1);
  await store.sweep();
  expect(await runOn('without')).toEqual(['a']);
  expect(await redis.client.keys(key('pool-*'))).not.toEqual([]);
  await redis.client.zadd(key('pool:retired'), 0, 'mount /opt/x', 0, 'any');
  // A deletion that fails is tried again.
  const [meta] = await redis.client.keys(key('pool-*:meta'));
  await redis.client.set(meta, 'of the wrong type');
  await expect(store.deleteUnusedQueues()).rejects.toThrow('WRONGTYPE');
  await redis.client.multi().del(meta).zadd(key('pool:retired'), 'XX', 0, 'mount /opt/x').exec();
  await store.deleteUnusedQueues();
  expect([await redis.client.keys(key('pool-*')), await redis.client.exists(key('delivery:meta'))]).toEqual([[], 1]);
  expect(await redis.client.zscore(key('pool:retired'), 'mount /opt/x')).toBeNull();
});
