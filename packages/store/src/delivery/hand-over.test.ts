import { describe, expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { freshNamespace, isolation, submission } from '../../../../test/support/redis/store.ts';
import { readAnnouncedRecord } from '../jobs/load.ts';

const redis = useRedis();

async function withWorker({ slots = 1, listeningMs = 60_000, subscribes = true } = {}) {
  const { store, open, key, released } = await freshNamespace(redis);
  const worker = await open();
  const heard = new Promise<string>((resolve) => worker.onWorkerMessage('w', (message) => message && resolve(message)));
  if (subscribes) await worker.subscribeAsWorker('w');
  const beat = (ms: number) =>
    worker.heartbeat({ id: 'w', slots, running: 0, memoryBytes: 2 ** 30, isolation }, 60_000, undefined, ms);
  await beat(listeningMs);
  return {
    store,
    worker,
    key,
    heard,
    beat,
    released,
    inBullMq: () => redis.client.lrange(key('delivery:wait'), 0, -1),
  };
}

test('a short job goes to the worker whose slot it has, with its record, and stays in the outbox', async () => {
  const { store, worker, heard, released, inBullMq } = await withWorker();
  await store.admit(submission('a', 'first'));
  await store.admit(submission('a', 'without-a-slot'));
  const [, id, record] = /^run (\S+) (.*)$/s.exec(await heard);
  expect(readAnnouncedRecord(id, record)).toEqual(await worker.load('first', 'w'));
  expect([await released(), await inBullMq()]).toEqual([['first'], []]);
});

describe('a job goes through BullMQ', () => {
  test.each([
    ['if its worker does not ask for jobs on its channel', { listeningMs: 0 }, {}],
    ['if its worker has no connection to its channel', { subscribes: false }, {}],
    ['if it is long', {}, { argv: ['echo', 'x'.repeat(5000)] }],
  ])('%s', async (_, worker, job) => {
    const { store, inBullMq } = await withWorker(worker);
    await store.admit(submission('a', 'first', job));
    expect(await inBullMq()).toEqual(['job-first']);
  });

  test('while an earlier job has not been started for a while', async () => {
    const { store, key, inBullMq } = await withWorker({ slots: 2 });
    await store.admit(submission('a', 'first'));
    await redis.client.zincrby(key('outbox'), -1000, 'first');
    await store.admit(submission('a', 'second'));
    expect(await inBullMq()).toEqual(['job-second']);
  });

  test('once its worker has stopped asking', async () => {
    const { store, beat, inBullMq } = await withWorker();
    await beat(0);
    await store.admit(submission('a', 'first'));
    expect(await inBullMq()).toEqual(['job-first']);
  });

  test('once its worker has missed a heartbeat', async () => {
    const { store, key, inBullMq } = await withWorker({ listeningMs: 1 });
    await expect.poll(() => redis.client.exists(key('pool:listening:w'))).toBe(0);
    await store.admit(submission('a', 'first'));
    expect(await inBullMq()).toEqual(['job-first']);
  });
});
