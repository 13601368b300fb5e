import { KIB, MIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { redisProcess } from '../../../../test/support/redis/redis-process.ts';
import {
  finish,
  freshNamespace,
  offerSlots,
  resultsOf,
  start,
  submission,
} from '../../../../test/support/redis/store.ts';
import type { Store } from '../index.ts';
import { SCRIPTS } from '../redis/scripts.ts';

const redis = useRedis();
const bulky = (bytes: number, subject = 'a') =>
  submission(subject, undefined, { metadata: { filler: 'x'.repeat(bytes) } });
const withInput = (subject: string, bytes: number) => ({
  ...submission(subject, undefined, { stdin: { bytes, sha256: '0'.repeat(64) } }),
  contents: [Buffer.alloc(bytes)],
});

async function fill(store: Store, bytes: number, subject = 'a') {
  for (let accepted = 0; ; accepted++) {
    const refusal = await store.admit(bulky(bytes, subject)).then(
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

test('past its share of the byte budget a subject is refused, with one event for it all, and others are not', async () => {
  const { store, runAll, kinds } = await freshNamespace(redis);
  await store.setBounds({ bytes: 2 * MIB, resultBytes: MIB / 2 });
  const { accepted, refusal } = await fill(store, 100 * KIB);
  await fill(store, 100 * KIB);
  expect([accepted, refusal.code, refusal.details.lasting]).toEqual([11, 'queue_full', undefined]);
  expect(refusal.message).toMatch(/share of "a".*queue.max_bytes/);
  expect((await kinds()).filter((kind) => kind === 'job.refused')).toHaveLength(1);
  expect([(await fill(store, 100 * KIB, 'b')).accepted, (await fill(store, 100 * KIB, 'c')).accepted]).toEqual([6, 2]);

  for (const bytes of [1.5 * MIB, 2 * MIB]) {
    await expect(store.admit(bulky(bytes), { waitForRoomMs: Infinity })).rejects.toMatchObject({
      details: { lasting: true },
    });
  }

  await offerSlots(store, 1);
  expect(await runAll()).toHaveLength(19);
  expect((await fill(store, 100 * KIB)).accepted).toBe(11);
});

test('inputs that are still on their way count towards the share', async () => {
  const { store } = await freshNamespace(redis);
  await store.setBounds({ bytes: 16 * MIB, resultBytes: 4 * MIB });
  const sent = await Promise.allSettled(Array.from({ length: 8 }, () => store.admit(withInput('a', 2 * MIB))));
  expect(sent.filter(({ status }) => status === 'fulfilled')).toHaveLength(4);
  await store.admit(withInput('b', 4 * MIB));
});

test("a subject's finished jobs, and the metadata that evicted results keep, count towards its share", async () => {
  const { store } = await freshNamespace(redis);
  await store.setBounds({ bytes: MIB, resultBytes: MIB / 4 });
  await offerSlots(store, 1);
  const metadata = { filler: 'x'.repeat(20 * KIB) };
  const flood = async () => {
    for (;;) {
      const id = await store.admit(submission('a', undefined, { metadata }));
      await start(store, id);
      await finish(store, id, {}, { metadata });
    }
  };
  await expect(flood()).rejects.toMatchObject({ code: 'queue_full', details: { lasting: true } });
  expect((await store.status()).storedBytes.records).toBeGreaterThan(MIB / 2 - 50 * KIB);
  await store.admit(bulky(50 * KIB, 'b'));
});

test('a refusal names the notary when unsealed events have taken the room', async () => {
  const { store } = await freshNamespace(redis);
  await store.setBounds({ bytes: MIB, resultBytes: MIB / 4 });
  await store.auditEvent('test.filler', { filler: 'x'.repeat(MIB) });
  await expect(store.admit(submission())).rejects.toThrow(
    /^there is no room for the job, because no notary is sealing.*`execfleet notary`/,
  );

  await store.renewNotaryLease('n', 60_000);
  await expect(store.admit(submission())).rejects.toThrow(/try again later, or raise queue.max_bytes in the policy$/);
});

test('results and audit events count against the budget too, and then waiting for room is refused at once', async () => {
  const { store, key } = await freshNamespace(redis);
  await offerSlots(store, 1);
  await runWithOutput(store, 'j', 100);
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

test('once retention has passed, nothing is left of finished jobs but their audit events and their usage', async () => {
  const { store, key } = await freshNamespace(redis);
  await store.setBounds({ retentionMs: 200, resultBytes: 10 * KIB });
  await offerSlots(store, 1);
  for (let count = 0; count < 50; count++) await runWithOutput(store, `j${count}`, KIB);

  const left = async () => {
    await store.sweep();
    const names = (await redis.client.keys(key('*'))).map((name) => name.slice(key('').length));
    return names
      .filter((name) => !/^(delivery:|(kept|pools|pool:(cache|free-slots|of-worker:w|profile.*))$)/.test(name))
      .sort();
  };
  await expect
    .poll(left)
    .toEqual(['audit', 'bounds', 'outcomes', 'presence', 'results', 'state', 'subject-usage', 'workers']);
  expect(await resultsOf(store)).toEqual([]);

  // Records are counted off by the minute, which the test does not wait for.
  const backdate = `for at, minute in ipairs(redis.call('HKEYS', KEYS[1])) do
    redis.call('HSET', KEYS[1], at, redis.call('HGET', KEYS[1], minute))
    redis.call('HDEL', KEYS[1], minute)
  end`;
  await redis.client.eval(backdate, 1, key('kept'));
  await redis.client.hdel(key('state'), 'countedMinute');
  await store.sweep();
  // The subject's usage stays.
  expect((await store.status()).storedBytes).toMatchObject({ inputs: 0, results: 0, records: 500 });
});

test('new jobs are refused well before maxmemory', async () => {
  const server = await redisProcess(['maxmemory 8mb']);
  const { store } = await freshNamespace({ url: server.url('producer'), client: server.admin });
  const { refusal } = await fill(store, 500 * KIB);
  expect(refusal).toMatchObject({ code: 'queue_full', message: expect.stringContaining('maxmemory') });
  expect(await server.admin.set('there is', 'room left')).toBe('OK');
});

test('no script calls a server command that managed services refuse there', () => {
  const called = Array.from(
    SCRIPTS.map(({ lua }) => lua)
      .join()
      .matchAll(/redis\.p?call\((\S+?)[,)]/g),
    ([, name]) => name,
  );
  expect(called).toContain("'XADD'");
  expect(
    called.filter(
      (name) => !/^'[A-Z]+'$/.test(name) || /'(INFO|CONFIG|CLIENT|MEMORY|ACL|ROLE|WAIT|KEYS|SCAN)'/.test(name),
    ),
  ).toEqual([]);
});

test('a refusal for maxmemory lasts, unless it is the files of running jobs that are in the way', async () => {
  const server = await redisProcess(['maxmemory 64mb']);
  const { store } = await freshNamespace({ url: server.url('worker'), client: server.admin });
  await offerSlots(store, 1);
  await start(store, await store.admit(submission('a', 'j')));
  async function refusal() {
    await store.sweep();
    return store.admit(submission('b')).catch(({ code, details }) => [code, details.lasting]);
  }
  await server.admin.setrange('not ours', 32 * MIB - 100, 'x');
  await store.filesWriter({ jobId: 'j', attemptId: 'one' }).write(Buffer.alloc(12 * MIB));
  expect(await refusal()).toEqual(['queue_full', undefined]);
  await server.admin.setrange('nor this', 14 * MIB, 'x');
  expect(await refusal()).toEqual(['queue_full', true]);
});

test("the memory to reserve for a result allows for its steps' output", async () => {
  const { store } = await freshNamespace(redis);
  await offerSlots(store, 1);
  await store.admit(submission('a', 'job'));
  await start(store, 'job');
  await finish(store, 'job', {}, { steps: [{ stdout: 'x'.repeat(3_000_000) }] });
  const peeks = [await store.peek('job'), ...(await store.peekMany(['job']))];
  for (const peek of peeks) expect(peek?.resultBytes).toBeGreaterThan(3_000_000);
});
