import { MIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, freshNamespace, offerSlots, start, submission } from '../../../../test/support/redis/store.ts';

const redis = useRedis();
const usage = { queueMs: 0, cpuMs: 600, wallMs: 2000, peakMemoryBytes: 10 * MIB };

test('a subject has its own caps, and starts as many jobs in its turn as its weight', async () => {
  const { store, runAll, released } = await freshNamespace(redis);
  await store.setBounds({
    perSubject: 4,
    subjects: [
      ['a', { weight: 3, perSubject: 9 }],
      ['*', { runningPerSubject: 1 }],
    ],
  });
  for (let at = 0; at < 9; at++) await store.admit(submission('a', `a${at}`));
  for (let at = 0; at < 4; at++) await store.admit(submission('b', `b${at}`));
  await expect(store.admit(submission('a'))).rejects.toThrow('raise its max_waiting under subjects');
  await expect(store.admit(submission('b'))).rejects.toThrow('raise queue.max_waiting_per_subject');
  await offerSlots(store, 1);
  expect((await runAll(8)).map((id) => id[0]).join('')).toBe('aaabaaab');
  await offerSlots(store, 10);
  expect((await released()).sort()).toEqual(['a6', 'a7', 'a8', 'b2']);
});

test('past its CPU quota, a subject is refused and its jobs wait, until the next period', async () => {
  const { store, released, key, kinds } = await freshNamespace(redis);
  await store.setBounds({ perSubject: 10, subjects: [['a', { cpuQuotaMs: 1000, quotaPeriodMs: 366 * 86_400_000 }]] });
  await offerSlots(store, 1);
  for (const id of ['one', 'two', 'three']) await store.admit(submission('a', id));
  for (const id of ['one', 'two']) await start(store, id).then(() => finish(store, id, {}, { usage }));
  await expect(store.admit(submission('a'), { waitForRoomMs: Infinity })).rejects.toThrow('used up its CPU quota');
  expect((await kinds()).at(-1)).toBe('job.refused');
  await store.admit(submission('b', 'other'));
  await store.sweep();
  expect(await released()).toEqual(['other']);

  const [own, other] = (await store.usage({})).subjects;
  expect(own).toMatchObject({ jobs: 2, cpuMs: 1200, memoryMibSeconds: 40, waiting: 1, cpuQuota: { usedMs: 1200 } });
  expect(other).toMatchObject({ subject: 'b', jobs: 0, since: null, cpuQuota: null });
  const resetsAt = await redis.client.zscore(key('subject-quota-waits'), 'a');
  expect(new Date(Number(resetsAt)).toISOString()).toBe(own?.cpuQuota?.resetsAt);
});

test('a job that waits for its quota starts when the period ends', async () => {
  const { store, released } = await freshNamespace(redis);
  await store.setBounds({ perSubject: 10, subjects: [['a', { cpuQuotaMs: 1, quotaPeriodMs: 300 }]] });
  await offerSlots(store, 1);
  for (const id of ['one', 'two']) await store.admit(submission('a', id));
  await start(store, 'one').then(() => finish(store, 'one', {}, { usage }));
  expect(await released()).toEqual([]);
  await expect.poll(() => store.sweep().then(released)).toEqual(['two']);
});

test("a session's CPU time counts once, and that of its jobs as they end", async () => {
  const { store } = await freshNamespace(redis);
  await offerSlots(store, 1);
  await store.admit(submission('a', 'session', { argv: undefined, openSession: {} }));
  await start(store, 'session');
  await store.admit(submission('a', 'inner', { session: 'session' }));
  await start(store, 'inner').then(() => finish(store, 'inner', {}, { usage }));
  expect((await store.usage({})).subjects).toMatchObject([{ jobs: 1, cpuMs: 600, wallMs: 0 }]);
  await finish(store, 'session', {}, { usage: { ...usage, cpuMs: 700 } });
  expect((await store.usage({})).subjects).toMatchObject([{ jobs: 2, cpuMs: 700, wallMs: 2000 }]);
});

test('refusals are audited up to a rate, and the next event says how many were not', async () => {
  const { store, events, key } = await freshNamespace(redis);
  const refuse = (sub: string) => store.auditRefusal({ sub, jti: 't' }, { code: 'invalid_args', message: 'private' });
  // These may fall in two minutes.
  await Promise.all([...Array(250).fill('a'), 'b'].map(refuse));
  const recorded = (await events()).length - 1;
  expect(recorded).toBeGreaterThanOrEqual(100);
  expect(recorded).toBeLessThanOrEqual(200);
  expect((await events()).at(-1).payload).toEqual({ code: 'invalid_args', subject: 'b', tokenId: 't' });

  const rate = JSON.parse((await redis.client.get(key('once:rate:refusals:a'))) ?? '');
  await redis.client.set(key('once:rate:refusals:a'), JSON.stringify({ ...rate, minute: rate.minute - 1 }));
  await refuse('a');
  const accounted = (await events()).reduce((sum, { payload }) => sum + 1 + (payload.unrecorded ?? 0), 0);
  expect(accounted).toBe(252);
});

test.each([
  ['jobs', { perSubject: 0 }, {}],
  ['workspaces', { workspacesPerSubject: 0 }, { workspace: 'w' }],
  ['sessions', { sessionsPerSubject: 0 }, { argv: undefined, openSession: {} }],
])('refusals for too many %s are audited within the same rate', async (_, bounds, job) => {
  const { store, events } = await freshNamespace(redis);
  await store.setBounds(bounds);
  await Promise.allSettled(Array.from({ length: 250 }, () => store.admit(submission('a', undefined, job))));
  expect((await events()).length).toSatisfy((recorded: number) => recorded >= 100 && recorded <= 200);
});

test('the totals of idle subjects give way before they fill the storage, but not a quota or a secret in use', async () => {
  const { store, key, runAll } = await freshNamespace(redis);
  const quota = { cpuQuotaMs: 1e6, quotaPeriodMs: 366 * 86_400_000 };
  await store.setBounds({ perSubject: 9, subjects: [['metered', quota]], retentionMs: 1 });
  await offerSlots(store, 1);
  const subjects = ['metered', 'reader', 'unread', 'plain'];
  for (const subject of subjects) await store.admit(submission(subject, subject, { callback: { url: 'http://h/' } }));
  await runAll();
  await Promise.all(['reader', 'unread'].map((id) => store.claimCallback(id, 60_000)));
  const secret = await store.callbackSecret('reader');
  await expect.poll(() => store.sweep().then(() => redis.client.exists(key('subject-tracked')))).toBe(0);
  const names = async (hash: string) => (await redis.client.hkeys(key(hash))).sort();
  expect([await names('subject-usage'), await names('subject-callback-secrets')]).toEqual([
    subjects.toSorted(),
    ['reader', 'unread'],
  ]);

  await store.setBounds({ perSubject: 9, subjects: [['metered', quota]], retentionMs: 1, bytes: 16_000 });
  await store.sweep();
  expect([await names('subject-usage'), await names('subject-callback-secrets')]).toEqual([['metered'], ['reader']]);
  expect(await store.callbackSecret('reader')).toBe(secret);
  expect(await redis.client.hget(key('state'), 'trackedBytes')).toBe('800');
});

test("a subject's turn ends with its last waiting job", async () => {
  const { store, key, runAll } = await freshNamespace(redis);
  await store.setBounds({ perSubject: 9, subjects: [['*', { weight: 3 }]] });
  for (const id of ['one', 'two']) await store.admit(submission('a', id));
  await offerSlots(store, 1);
  await runAll();
  expect(await redis.client.exists(key('subject-turns'))).toBe(0);
});
