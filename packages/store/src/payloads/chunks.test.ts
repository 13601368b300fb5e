import { randomBytes } from 'node:crypto';
import { CHUNK_BYTES, MIB, parseJobWithContents, sha256 } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { all, useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, freshNamespace, offerSlots, start, submission } from '../../../../test/support/redis/store.ts';

const redis = useRedis();
const data = randomBytes(2 * CHUNK_BYTES + 1);
const withStdin = (id: string, more = {}) => ({
  ...submission('a', id),
  ...parseJobWithContents({ argv: ['cat'], stdin: data, ...more }),
});

test('inputs lie beside the record in chunks, count against the budget, outlast a retry, and go with the job', async () => {
  const { store, key } = await freshNamespace(redis);
  await offerSlots(store, 1);
  await store.admit(withStdin('j', { retries: 1 }));
  expect((await store.status()).storedBytes.inputs).toBeGreaterThan(data.length);
  expect([await redis.client.hlen(key('input:j')), await redis.client.ttl(key('input:j'))]).toEqual([3, -1]);

  await start(store, 'j');
  expect(await finish(store, 'j', { retries: 1 }, { outcome: 'worker_lost' })).toBe('retrying');
  expect(Buffer.concat(await all(store.inputs('j'))).equals(data)).toBe(true);
  await store.cancel('j', 'a');
  expect([
    await redis.client.exists(key('input:j'), key('staging')),
    (await store.status()).storedBytes.inputs,
  ]).toEqual([0, 0]);
});

test('a job that is refused, or a duplicate, leaves no chunk and no reservation', async () => {
  const { store, key } = await freshNamespace(redis);
  await store.setBounds({ bytes: MIB });
  await expect(store.admit(withStdin('big'))).rejects.toMatchObject({ code: 'queue_full', details: { lasting: true } });
  await store.setBounds({ bytes: 100 * MIB });
  const ids = await Promise.all(['one', 'two'].map((id) => store.admit(withStdin(id, { idempotencyKey: 'k' }))));
  expect([new Set(ids).size, await redis.client.keys(key('input:*'))]).toEqual([1, [key(`input:${ids[0]}`)]]);
  await store.cancel(ids[0], 'a');
  expect((await store.status()).storedBytes.inputs).toBe(0);
});

test('what a producer that died had sent is swept away', async () => {
  const { store, open, key } = await freshNamespace(redis);
  const dying = await open();
  const contents = {
    *[Symbol.iterator]() {
      yield data.subarray(0, CHUNK_BYTES);
      dying.close();
      yield data.subarray(CHUNK_BYTES);
    },
  };
  await expect(dying.admit({ ...withStdin('j'), contents })).rejects.toMatchObject({ code: 'unavailable' });
  await store.sweep();
  expect([await redis.client.hlen(key('input:j')), (await store.status()).storedBytes.inputs]).toEqual([
    1,
    data.length,
  ]);
  await redis.client.zadd(key('staging'), 'XX', 0, `j ${data.length}`);
  await store.sweep();
  expect([await redis.client.exists(key('input:j')), (await store.status()).storedBytes.inputs]).toEqual([0, 0]);
});

test('collected files and live output are checked, counted, and evicted with their result', async () => {
  const { store, key } = await freshNamespace(redis);
  await offerSlots(store, 2);
  for (const id of ['j', 'next']) await start(store, await store.admit(submission('a', id)));
  await expect(store.filesWriter({ jobId: 'j', attemptId: 'stale' }).write(data)).rejects.toThrow('ended already');

  const attempt = { jobId: 'j', attemptId: 'one' };
  const writer = store.filesWriter(attempt);
  await writer.write(data).then(writer.end);
  const chunk = { seq: 1, stream: 'stdout', offset: 0, data: Buffer.from('hi') };
  for (const _ of ['sent', 'resent']) await store.appendOutput(attempt, [chunk], { oldest: 0, bytes: 2 });
  await finish(store, 'j', {}, { files: { a: { bytes: data.length, sha256: sha256(data) } } });
  expect((await store.awaitResult('j')).files.a.base64).toBe(data.toString('base64'));
  expect(await all(store.output('j'))).toMatchObject([{ seq: 1, text: 'hi' }]);
  await redis.client.hset(key('files:j'), 2, Buffer.from([~data[data.length - 1]]));
  await expect(store.awaitResult('j')).rejects.toMatchObject({ code: 'not_verified' });

  await store.setBounds({ resultBytes: MIB });
  await finish(store, 'next');
  expect([(await store.awaitResult('j')).evicted, await redis.client.exists(key('files:j'), key('live:j'))]).toEqual([
    true,
    0,
  ]);
  expect(await all(store.output('j', { after: 5 }))).toMatchObject([{ missed: 1, text: '' }]);
  expect((await store.status()).storedBytes.results).toBeLessThan(2000);
});

test("a retry's output is numbered on from the first attempt's", async () => {
  const { store } = await freshNamespace(redis);
  await offerSlots(store, 1);
  await store.admit(submission('a', 'j', { retries: 1 }));
  for (const number of [1, 2]) {
    const attemptId = `attempt-${number}`;
    await expect.poll(() => store.sweep().then(() => start(store, 'j', { attemptId, number }))).toBeTypeOf('number');
    await store.appendOutput(
      { jobId: 'j', attemptId },
      [{ seq: 1, stream: 'stderr', offset: 0, data: Buffer.from(attemptId) }],
      { oldest: 0, bytes: 9 },
    );
    await finish(store, 'j', { attemptId, retries: 1 }, { attempt: number, outcome: 'worker_lost' });
  }
  expect(await all(store.output('j'))).toMatchObject(
    [1, 2].map((seq) => ({ seq, attempt: seq, text: `attempt-${seq}`, missed: 0 })),
  );
});
