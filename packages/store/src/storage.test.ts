import { KIB, MIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { useRedis } from '../../../test/support/redis.ts';
import { redisProcess } from '../../../test/support/redis-process.ts';
import { finish, freshNamespace, offerSlots, resultsOf, start, submission } from '../../../test/support/store.ts';
import type { Store } from './index.ts';

const redis = useRedis();
const bulky = (bytes: number) => submission('a', undefined, { metadata: { filler: 'x'.repeat(bytes) } });

async function fill(store: Store, bytes: number) {
  for (let accepted = 0; ; accepted++) {
    const refusal = await store.admit(bulky(bytes)).then(
      () => undefined,
      (error) => error,
    );
    if (refusal) return { accepted, refusal };
  }
}

async function runWithOutput(store: Store, id: string, bytes: number) {
  await store.admit(submission('a', id, { idempotencyKey: id }));
  await start(store, id);
  await finish(store, id, {}, { ok: false, exitCode: 3, stdout: 'x'.repeat(bytes), stdoutBytes: bytes });
}

test('past the byte budget new jobs are refused, with one event for them all, and the queue still drains', async () => {
  const { store, runAll, kinds } = await freshNamespace(redis);
  await store.setBounds({ bytes: MIB });
  const { accepted, refusal } = await fill(store, 100 * KIB);
  await fill(store, 100 * KIB);
  expect([accepted, refusal.code, refusal.details.lasting]).toEqual([10, 'queue_full', undefined]);
  expect(refusal.message).toContain('queue.max_bytes');
  expect((await kinds()).filter((kind) => kind === 'job.refused')).toHaveLength(1);

  await expect(store.admit(bulky(MIB), { waitForRoomMs: Infinity })).rejects.toMatchObject({
    details: { lasting: true },
  });

  await offerSlots(store, 1);
  expect(await runAll()).toHaveLength(10);
  await store.admit(bulky(100 * KIB));
});

test('results and audit events count against the budget too, and then waiting for room is refused at once', async () => {
  const { store, key } = await freshNamespace(redis);
  await offerSlots(store, 1);
  await runWithOutput(store, 'j', 10 * KIB);
  const { storedBytes } = await store.status();
  const lengthOf = async (stream: string) =>
    (await redis.client.xrange(key(stream), '-', '+')).reduce((sum, [, fields]) => sum + fields.at(-1).length, 0);
  expect(storedBytes).toMatchObject({ inputs: 0, results: await lengthOf('results'), audit: await lengthOf('audit') });

  await store.setBounds({ bytes: storedBytes.results + storedBytes.audit + storedBytes.records });
  await expect(store.admit(submission(), { waitForRoomMs: Infinity })).rejects.toMatchObject({
    code: 'queue_full',
    details: { lasting: true },
  });
});

test('past their size bound the oldest results lose their output, say so, and keep their ending and key', async () => {
  const { store } = await freshNamespace(redis);
  await store.setBounds({ resultBytes: 250 * KIB });
  await offerSlots(store, 1);
  for (const id of ['j1', 'j2', 'j3', 'j4']) await runWithOutput(store, id, 100 * KIB);

  expect((await resultsOf(store)).map(({ id }) => id)).toEqual(['j3', 'j4']);
  expect(await store.awaitResult('j1')).toMatchObject({
    ...{ evicted: true, outcome: 'exited', ok: false, exitCode: 3, attempt: 1 },
    ...{ stdout: '', stdoutBytes: 100 * KIB, stdoutTruncated: true },
  });
  expect(await store.admit(submission('a', 'again', { idempotencyKey: 'j1' }))).toBe('j1');
});

test('once retention has passed, nothing is left of finished jobs but their audit events', async () => {
  const { store, key } = await freshNamespace(redis);
  await store.setBounds({ retentionMs: 200 });
  await offerSlots(store, 1);
  for (let count = 0; count < 50; count++) await runWithOutput(store, `j${count}`, KIB);

  const left = async () => {
    await store.sweep();
    const names = (await redis.client.keys(key('*'))).map((name) => name.slice(key('').length));
    return names.filter((name) => !/^(delivery:|kept$)/.test(name)).sort();
  };
  await expect.poll(left).toEqual(['audit', 'bounds', 'outcomes', 'presence', 'results', 'state', 'workers']);
  expect(await resultsOf(store)).toEqual([]);

  // Records are counted off by the minute, which the test does not wait for.
  const backdate = `for at, minute in ipairs(redis.call('HKEYS', KEYS[1])) do
    redis.call('HSET', KEYS[1], at, redis.call('HGET', KEYS[1], minute))
    redis.call('HDEL', KEYS[1], minute)
  end`;
  await redis.client.eval(backdate, 1, key('kept'));
  await redis.client.hdel(key('state'), 'countedMinute');
  await store.sweep();
  expect((await store.status()).storedBytes).toMatchObject({ inputs: 0, results: 0, records: 0 });
});

test('new jobs are refused well before maxmemory', async () => {
  const server = await redisProcess(['maxmemory 8mb']);
  const { store } = await freshNamespace({ url: server.url('producer'), client: server.admin });
  const { refusal } = await fill(store, 500 * KIB);
  expect(refusal).toMatchObject({ code: 'queue_full', message: expect.stringContaining('maxmemory') });
  expect(await server.admin.set('there is', 'room left')).toBe('OK');
});
