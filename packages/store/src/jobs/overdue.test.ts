import type { Result } from '@execfleet/protocol';
import { describe, expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { DURABLE, redisProcess } from '../../../../test/support/redis/redis-process.ts';
import {
  finish,
  freshNamespace,
  offerSlots,
  resultsOf,
  start,
  submission,
} from '../../../../test/support/redis/store.ts';
import { faultyProxy } from '../../../../test/support/servers/proxy.ts';

const redis = useRedis();
const LOST: Partial<Result> = { outcome: 'worker_lost', ok: false, exitCode: null };

async function withJobs(ids: string[], job = {}, where = redis) {
  const namespace = await freshNamespace(where);
  await offerSlots(namespace.store, 4);
  for (const id of ids) await namespace.store.admit(submission('a', id, job));
  return namespace;
}

describe('leases', () => {
  test('a job is lost only once its lease has run out, and its late result is refused', async () => {
    const { store } = await withJobs(['held', 'lapsed']);
    for (const id of ['held', 'lapsed']) await start(store, id, { leaseMs: 0 });
    await store.renew([{ jobId: 'held', attemptId: 'one' }], 60_000);
    expect(await store.awaitResult('lapsed')).toMatchObject({ ...LOST, attempt: 1, provenance: { worker: 'w' } });
    expect(await store.finishOverdue(await store.load('held'))).toBe('refused');
    expect([await finish(store, 'lapsed'), await finish(store, 'held')]).toEqual(['refused', 'finished']);
    expect((await resultsOf(store)).map(({ outcome }) => outcome)).toEqual(['worker_lost', 'exited']);
  });

  test('after Redis has restarted, a worker has a whole lease in which to bring its result', async () => {
    const server = await redisProcess(DURABLE);
    const { store, open, key } = await withJobs(['j'], {}, { url: server.url('worker'), client: server.admin });
    await start(store, 'j');
    await store.sweep();
    await server.admin.zadd(key('leases'), 0, 'j');
    await server.kill();
    await server.start();

    // It has met no outage of its own, and is told that the lease is short.
    const newcomer = await open();
    expect(await newcomer.finishOverdue({ ...(await newcomer.load('j')), leaseMs: 0 })).toBe('refused');
    expect(await finish(store, 'j')).toBe('finished');
  });

  test('a process that has just met an outage reaps nothing for a lease, though another may', async () => {
    const { store, open, key } = await withJobs(['j']);
    await start(store, 'j');
    await redis.client.zadd(key('leases'), 0, 'j');
    await redis.client.client('PAUSE', 2200, 'WRITE');
    await store.sweep();
    expect((await store.status()).running).toBe(1);
    await (await open()).sweep();
    expect((await store.status()).outcomes).toEqual({ worker_lost: 1 });
  });

  test('so does one that gives up quickly on a Redis that it cannot reach, as a gateway does', async () => {
    const server = await redisProcess();
    const proxy = await faultyProxy(server.port);
    const { store, open, key } = await withJobs(['j'], {}, { url: server.url('worker'), client: server.admin });
    const hasty = await open({ redisUrl: server.url('producer', proxy.port), reconnectMs: 100 });
    await start(store, 'j');
    await server.admin.zadd(key('leases'), 0, 'j');
    proxy.refuse();
    await expect(hasty.sweep()).rejects.toMatchObject({ code: 'unavailable' });
    proxy.heal();
    await expect.poll(() => hasty.sweep().catch(String)).toBe(false);
    expect((await store.status()).running).toBe(1);
  });
});

describe('retries', () => {
  test('follow a fault of the fleet after a growing pause, are audited, and run out', async () => {
    const { store, events } = await withJobs(['j'], { retries: 2 });
    const effects = [];
    for (const number of [1, 2, 3]) {
      const attemptId = `attempt-${number}`;
      await expect.poll(() => store.sweep().then(() => start(store, 'j', { attemptId, number }))).toBeTypeOf('number');
      expect(await finish(store, 'j', { attemptId: `attempt-${number - 1}` })).toBe('refused');
      effects.push(await finish(store, 'j', { attemptId, retries: 2 }, { ...LOST, attempt: number }));
    }
    expect(effects).toEqual(['retrying', 'retrying', 'finished']);
    expect(await resultsOf(store)).toMatchObject([{ outcome: 'worker_lost', attempt: 3 }]);

    const trail = await events();
    const pauses = trail.flatMap(({ kind, time, payload }, at) =>
      kind === 'job.retrying' ? [[payload.delayMs, Date.parse(trail[at + 1].time) - Date.parse(time)]] : [],
    );
    expect(pauses.map(([asked, taken]) => [Math.floor(asked / 1000), taken >= asked])).toEqual([
      [1, true],
      [2, true],
    ]);
  });

  test.each([
    ['refused', { outcome: 'exited', exitCode: 1 }],
    ...['signaled', 'timed_out', 'cpu_limit', 'memory_limit', 'cancelled'].map((outcome) => ['refused', { outcome }]),
    ['refused', { outcome: 'failed', error: { code: 'start_failed', message: '' } }],
    ['given', { outcome: 'failed', error: { code: 'sandbox_unavailable', message: '' } }],
  ])('one is %s after %j', async (verdict, ending) => {
    const { store } = await withJobs(['j']);
    await start(store, 'j');
    expect(await finish(store, 'j', { retries: 1 }, ending)).toBe(verdict === 'given' ? 'retrying' : 'finished');
  });

  test('a cancel ends a job that is pausing, and rules out the retry of one that is running', async () => {
    const { store } = await withJobs(['pausing', 'running']);
    for (const id of ['pausing', 'running']) await start(store, id);
    await finish(store, 'pausing', { retries: 1 }, LOST);
    expect(await store.cancel('pausing', null)).toMatchObject({ result: { outcome: 'cancelled', attempt: 1 } });
    await store.cancel('running', null);
    expect(await finish(store, 'running', { retries: 1 }, LOST)).toBe('finished');
    expect(await store.status()).toMatchObject({ waiting: 0, running: 0 });
  });
});

describe('expiry and revocation', () => {
  test('a job that has not started in time never does, and one that has started does not expire', async () => {
    const { store, key } = await withJobs(['started', 'late'], { expiresInMs: 60_000, metadata: { n: 1 } });
    await start(store, 'started');
    expect(await redis.client.zrange(key('due'), 0, -1)).toEqual(['late']);
    await redis.client.zadd(key('due'), 1, 'late');
    expect(await start(store, 'late')).toBeUndefined();
    await store.sweep();
    expect(await resultsOf(store)).toMatchObject([{ outcome: 'expired', attempt: 0, metadata: { n: 1 } }]);
  });

  test('a revocation holds even if whoever made it got no further than the list', async () => {
    const { store, key } = await withJobs(['running', 'waiting']);
    await start(store, 'running');
    await redis.client.sadd(key('revoked'), 'token-of-a');
    expect(await store.renew([{ jobId: 'running', attemptId: 'one' }], 60_000)).toEqual(['revoked']);
    expect(await start(store, 'waiting')).toBeUndefined();
    expect(await store.awaitResult('waiting')).toMatchObject({ outcome: 'denied', error: { code: 'unauthenticated' } });
    await expect(store.admit(submission('a'))).rejects.toMatchObject({ code: 'unauthenticated' });
  });
});

describe('a corrupt record', () => {
  test.each([
    ['is no hash', (name: string) => redis.client.set(name, 'junk'), 1],
    ['has an unknown state', (name: string) => redis.client.hset(name, 'state', 'limbo'), 1],
    ['claims to run, with no lease', (name: string) => redis.client.hset(name, 'state', 'running'), 1],
    ['has been deleted', (name: string) => redis.client.del(name), 0],
  ])('that %s is set aside and audited once, and frees its place', async (_, ruin, setAside) => {
    const { store, key, kinds } = await withJobs(['j']);
    await ruin(key('job:j'));
    expect(await store.awaitResult('j')).toMatchObject({
      outcome: 'failed',
      error: { message: expect.stringContaining('corrupt') },
    });
    await store.sweep();
    expect(await kinds()).toEqual(['job.submitted', 'job.corrupt', 'job.finished']);
    expect(await redis.client.exists(key('corrupt:j'))).toBe(setAside);
    expect(await redis.client.hget(key('corrupt:j'), 'token').catch(() => null)).toBeNull();
    expect(await store.status()).toMatchObject({ waiting: 0, storedBytes: { inputs: 0 } });
  });

  test('is not what a record from a newer version is', async () => {
    const { store, key, kinds } = await withJobs(['j']);
    await redis.client.hset(key('job:j'), 'v', 2, 'state', 'novel');
    await expect(store.load('j')).rejects.toThrow('newer format');
    await store.sweep();
    expect(await kinds()).toEqual(['job.submitted']);
  });
});
