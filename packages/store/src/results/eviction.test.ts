import { CHUNK_BYTES, canonicalJson, emptyResult, KIB, MIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { all, useRedis } from '../../../../test/support/redis/redis.ts';
import {
  finish,
  freshNamespace,
  offerSlots,
  resultsOf,
  start,
  submission,
} from '../../../../test/support/redis/store.ts';

const redis = useRedis();

async function fleet(resultBytes: number) {
  const space = await freshNamespace(redis);
  const { store } = space;
  await store.setBounds({ resultBytes });
  await offerSlots(store, 1);
  /** The id's first letter is its subject. */
  async function run(id: string, bytes: number, more = {}) {
    await store.admit(submission(id[0], id, { idempotencyKey: id }));
    await start(store, id);
    await finish(store, id, {}, { stdout: 'x'.repeat(bytes), stdoutBytes: bytes, ...more });
  }
  const evicted = async () => (await resultsOf(store)).flatMap(({ id, evicted }) => (evicted ? [id] : []));
  return { ...space, run, evicted };
}

test('results are evicted from the subject that holds the most, oldest first, and Redis frees their memory', async () => {
  const { store, key, run, evicted } = await fleet(MIB);
  await run('q1', 100 * KIB);
  await run('q2', 100 * KIB);
  for (let count = 1; count <= 9; count++) await run(`n${count}`, 300 * KIB);

  expect(await evicted()).toEqual(['n1', 'n2', 'n3', 'n4', 'n5', 'n6', 'n7']);
  expect(await store.awaitResult('q1')).toMatchObject({ ok: true, stdout: 'x'.repeat(100 * KIB) });
  expect(await redis.client.memory('USAGE', key('results'), 'SAMPLES', 0)).toBeLessThan(MIB);
});

test('an evicted result is not ok, and keeps its ending, metadata and key, by id and in the stream', async () => {
  const { store, run } = await fleet(250 * KIB);
  const metadata = { student: 'é/"s17"', empty: [], large: 2 ** 53 - 1 };
  await run('a1', 100 * KIB, { metadata, limitsHit: ['processes', 'memoryBytes'], backgroundKilled: 2 });
  await run('a2', 100 * KIB, { ok: false, exitCode: 3, error: { code: 'too_large', message: '' } });
  await run('a3', 200 * KIB);

  const [first, second] = [await store.awaitResult('a1'), await store.awaitResult('a2')];
  expect(first).toMatchObject({
    ...{ evicted: true, ok: false, error: { code: 'evicted' }, outcome: 'exited', exitCode: 0, attempt: 1 },
    ...{ stdout: '', stdoutBytes: 100 * KIB, stdoutTruncated: true, provenance: { subject: 'a' } },
    ...{ limitsHit: ['processes', 'memoryBytes'], backgroundKilled: 2 },
  });
  expect([first.metadata, second.metadata]).toEqual([metadata, {}]);
  expect(second).toMatchObject({ exitCode: 3, error: { code: 'evicted', originalCode: 'too_large' } });
  expect((await resultsOf(store)).slice(0, 2)).toEqual([first, second]);
  expect(await store.admit(submission('a', 'again', { idempotencyKey: 'a1' }))).toBe('a1');
});

test('the stream has no gap, from any place and for any size of page', async () => {
  const { store, run } = await fleet(64 * KIB);
  for (let count = 1; count <= 50; count++) await run(`${count % 23 === 5 ? 'q' : 'n'}${count}`, 10 * KIB);
  const [reader, bounded] = [store.reader('results'), store.boundedReader('results')];
  const seqsFrom = async (from: number) => (await bounded.read(from)).entries.map(({ seq }) => seq);
  expect([await seqsFrom(0), (await seqsFrom(5)).slice(0, 2), (await seqsFrom(6)).length]).toEqual([
    [1, 2, 3, 4],
    [5, 6],
    16,
  ]);
  for (const count of [1, 3, 16]) {
    for (let from = 1; from <= 50; from++) {
      const wanted = Array.from({ length: Math.min(count, 51 - from) }, (_, at) => from + at);
      expect((await reader.read(from, { count })).entries.map(({ seq }) => seq)).toEqual(wanted);
    }
  }
});

test("a subject's only result is spared for a while at nobody's cost, unless it is most of the room", async () => {
  const { key, store, run, evicted } = await fleet(MIB);
  for (const subject of 'abcde') for (const count of [1, 2]) await run(subject + count, 90 * KIB);
  await run('large', 300 * KIB);
  await run('whale', 900 * KIB);
  expect(await evicted()).toEqual(['whale']);

  const [member] = await redis.client.zrangebyscore(key('result-index'), 11, 11);
  await redis.client.zrem(key('result-index'), member);
  await redis.client.zadd(key('result-index'), 11, member.replace(/,\d{13},/, `,${Date.now() - 61_000},`));
  await store.sweep();
  expect(await evicted()).toEqual(['large', 'whale']);
});

test('what evicted results keep of their metadata takes no more of Redis than is counted', async () => {
  const { store, key, run } = await fleet(64 * KIB);
  const metadata = { escapes: '\x7f/'.repeat(7000) };
  for (let count = 0; count < 20; count++) await run(`a${count}`, 0, { metadata });
  const { records, results } = (await store.status()).storedBytes;
  expect(await redis.client.memory('USAGE', key('result-index'), 'SAMPLES', 0)).toBeLessThan(records + results);
  expect((await store.awaitResult('a0')).metadata).toEqual(metadata);
});

test('a result that fits is kept, though its live output does not fit beside it', async () => {
  const { store, run, evicted } = await fleet(MIB);
  await run('other', 10);
  await start(store, await store.admit(submission('a', 'j')));
  const chunks = [1, 2].map((seq) => ({ seq, stream: 'stdout', offset: 0, data: Buffer.alloc(300 * KIB) }));
  await store.appendOutput({ jobId: 'j', attemptId: 'one' }, chunks, { oldest: 0, bytes: 600 * KIB });
  await finish(store, 'j', {}, { stdout: 'x'.repeat(600 * KIB) });
  await store.sweep();
  expect([await evicted(), await all(store.output('j'))]).toMatchObject([[], [{ seq: 2, missed: 1 }]]);
});

test('results that may take nearly all of the budget give way to a job that has no room', async () => {
  const { store, run, evicted } = await fleet(MIB);
  await store.setBounds({ bytes: MIB + KIB, resultBytes: MIB });
  await run('q1', KIB);
  await run('n1', 1000 * KIB);
  expect(await evicted()).toEqual([]);
  await store.admit(submission('q', 'q2', { metadata: { filler: 'x'.repeat(60 * KIB) } }));
  expect(await evicted()).toEqual(['n1']);
});

test("a subject's large files come one job at a time, and hold up nobody else's", async () => {
  const { store, key } = await fleet(16 * MIB);
  await offerSlots(store, 3);
  async function collect(id: string) {
    await start(store, await store.admit(submission(id[0], id)));
    await store.filesWriter({ jobId: id, attemptId: 'one' }).write(Buffer.alloc(4 * MIB));
  }
  const sentBy = async (id: string) => CHUNK_BYTES * (await redis.client.hlen(key(`files:${id}`)));
  await collect('n1');
  const second = collect('n2');
  await expect.poll(() => sentBy('n2')).toBeGreaterThan(0);
  await collect('q1');
  expect([await sentBy('n2'), await sentBy('q1')]).toEqual([CHUNK_BYTES, 4 * MIB]);
  await finish(store, 'n1');
  await second;
  expect([await sentBy('n2'), await redis.client.hget(key('state'), 'collectedBytes')]).toEqual([
    4 * MIB,
    String(8 * MIB),
  ]);
});

test('a result that cannot fit is refused before anything is written, unless it has nothing to leave out', async () => {
  const { store, run, kinds } = await fleet(64 * KIB);
  await expect(run('a1', 64 * KIB)).rejects.toMatchObject({
    code: 'too_large',
    message: expect.stringContaining('64 KiB'),
  });
  expect(await kinds()).not.toContain('job.finished');
  expect(await finish(store, 'a1', {}, { metadata: { filler: 'x'.repeat(64 * KIB) } })).toBe('finished');
});

test('results that the released version stored are evicted by subject too, and one that is too large goes', async () => {
  const { store, key, evicted } = await fleet(MIB);
  const metadata = { id: 'decoy', metadata: {}, ok: true, outcome: 'exited', provenance: {} };
  for (const [at, [id, bytes]] of Object.entries({ quiet: KIB, noisy: 55 * MIB }).entries()) {
    const json = canonicalJson({ ...emptyResult(id, 'exited', null, metadata), ok: true, exitCode: 0 });
    await redis.client.xadd(key('results'), `${at + 1}-0`, 'v', 1, 'time', '', 'subject', id, 'result', json);
    await redis.client.rpush(key('result-sizes'), `${at + 1} ${Date.now()} ${bytes}`);
    await redis.client.hset(key(`job:${id}`), {
      v: 1,
      state: 'finished',
      subject: id,
      resultEntry: `${at + 1}-0`,
      outcome: 'exited',
    });
    await redis.client.hincrby(key('state'), 'resultBytes', bytes);
    await redis.client.hincrby(key('state'), 'resultSeq', 1);
  }
  await store.sweep();
  expect([await evicted(), (await store.awaitResult('noisy')).metadata]).toEqual([['noisy'], metadata]);
  expect((await store.status()).storedBytes.results).toBeLessThan(2 * KIB);
});
