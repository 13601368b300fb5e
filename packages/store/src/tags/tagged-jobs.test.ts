import { expect, onTestFinished, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, freshNamespace, offerSlots, start, submission } from '../../../../test/support/redis/store.ts';
import { openConnection } from '../redis/connection.ts';

const redis = useRedis();
const [tags, tag] = [{ batch: 'b:1' }, 'batch:b:1'];

test("a tag's jobs are counted and listed by state and outcome, in pages, for their own subject only", async () => {
  const { store } = await freshNamespace(redis);
  await offerSlots(store, 4);
  for (const id of ['ok', 'bad', 'slow', 'runs', 'waits']) await store.admit(submission('a', id, { tags }));
  await store.admit(submission('a', 'other-tag', { tags: { batch: 'b' } }));
  await store.admit(submission('b', 'other-subject', { tags }));
  for (const id of ['ok', 'bad', 'slow', 'runs']) await start(store, id);
  await finish(store, 'ok');
  await finish(store, 'bad', {}, { ok: false, exitCode: 3 });
  await finish(store, 'slow', {}, { ok: false, exitCode: null, outcome: 'timed_out' });

  const outcomes = { exited: 2, timed_out: 1 };
  expect(await store.countTagged('a', tag)).toEqual({ waiting: 1, running: 1, finished: 3, ok: 1, outcomes });
  const list = (more: object) => store.listTagged('a', { tag, limit: 10, ...more });
  const ids = async (more: object) => (await list(more)).jobs.map(({ id }) => id).join(' ');
  expect(await ids({})).toBe('waits runs slow bad ok');
  const filters = [{ state: 'waiting' }, { state: 'running' }, { ok: false }, { outcome: 'exited' }, { ok: true }];
  expect(await Promise.all(filters.map(ids))).toEqual(['waits', 'runs', 'slow bad', 'bad ok', 'ok']);
  const { total, next } = await list({ limit: 3 });
  expect(total).toBe(5);
  expect(await list({ limit: 3, before: next })).toMatchObject({
    jobs: [{ id: 'bad', state: 'finished', exitCode: 3, ok: false, tags }, { id: 'ok' }],
    next: null,
  });
});

test('no job starts once a cancel has begun, and sweeps finish a cancel whose caller has died', async () => {
  const { store, events } = await freshNamespace(redis, 'cancelling');
  await store.setBounds({ perSubject: 1000 });
  await Promise.all(Array.from({ length: 450 }, (_, at) => store.admit(submission('a', `j${at}`, { tags }))));
  await store.admit(submission('a', 'first-in-line', { tags, priority: 'high' }));
  await offerSlots(store, 1);

  const dying = await openConnection({ redisUrl: redis.url, namespace: 'cancelling' });
  await dying.script('cancelTagged', 'a', tag, '{"by":"a"}').finally(dying.close);
  expect(await store.load('first-in-line', 'w')).toMatchObject({ overdue: false, releasedTo: 'any' });
  expect(await start(store, 'first-in-line')).toBeUndefined();
  expect((await store.peek('first-in-line')).state).toBe('finished');

  await store.admit(submission('a', 'later', { tags }));
  while (await store.sweep());
  expect(await store.countTagged('a', tag)).toMatchObject({ waiting: 1, outcomes: { cancelled: 451 } });
  expect((await events()).filter(({ kind }) => kind === 'job.cancel_requested')).toHaveLength(451);
  expect(await start(store, 'later')).toBeDefined();
});

test('tags and callbacks count against the storage, and go with their job, even if an older process ended it', async () => {
  const { store, key, kinds } = await freshNamespace(redis);
  await store.setBounds({ retentionMs: 100 });
  await offerSlots(store, 2);
  const callback = { url: 'http://receiver.invalid/hook' };
  for (const id of ['new', 'old']) await store.admit(submission('a', id, { tags, callback }));
  const records = async () => (await store.usage({ subject: 'a' })).subjects[0]?.storedBytes.records;
  expect(await records()).toBeGreaterThan(2000);

  // An earlier version's script takes no notice of this mark.
  const entry = JSON.parse((await redis.client.hget(key('ledger'), 'old')) ?? '');
  await redis.client.hset(key('ledger'), 'old', JSON.stringify({ ...entry, isTracked: undefined }));
  for (const id of ['new', 'old']) await start(store, id).then(() => finish(store, id));
  expect(await store.callbackStatus('old')).toMatchObject({ state: 'waiting' });
  await store.sweep();
  expect(await store.callbackStatus('old')).toMatchObject({ state: 'pending' });

  await expect
    .poll(() => store.sweep().then(() => redis.client.keys(key('subject-*'))))
    .toEqual([key('subject-usage')]);
  expect([await records(), (await store.status()).callbacks]).toEqual([0, { pending: 0, delivered: 0, failed: 2 }]);
  expect((await kinds()).slice(-2)).toEqual(['callback.failed', 'callback.failed']);
});

test("a cancelled backlog takes no slot, and holds up no other subject's overdue job", async () => {
  const { store, released } = await freshNamespace(redis, 'backlog');
  await store.setBounds({ perSubject: 1000 });
  await Promise.all(Array.from({ length: 450 }, (_, at) => store.admit(submission('a', `j${at}`, { tags }))));
  await store.admit(submission('b', 'expires', { expiresInMs: 1, requires: { gpu: 'none' } }));
  await store.admit(submission('b', 'stopped', { requires: { gpu: 'none' } }));

  const { script, close } = await openConnection({ redisUrl: redis.url, namespace: 'backlog' });
  onTestFinished(close);
  await script('cancelTagged', 'a', tag, '{"by":"a"}');
  for (let page = 0; page < 2; page++) await script('cancelTagged', 'a', tag);
  await script('stop', 'stopped', 'cancelled', '{}');
  await offerSlots(store, 2);
  await store.sweep();
  expect(await released()).toEqual([]);
  expect((await store.status()).outcomes).toMatchObject({ expired: 1 });
  expect((await store.peek('stopped')).state).toBe('finished');
  expect((await store.countTagged('a', tag)).waiting).toBeGreaterThan(300);
});

test('with no worker, callbacks whose retention ends do not pile up in BullMQ', async () => {
  const { store, key, runAll } = await freshNamespace(redis);
  await store.setBounds({ perSubject: 100, retentionMs: 1 });
  await offerSlots(store, 1);
  for (let at = 0; at < 20; at++) await store.admit(submission('a', `j${at}`, { callback: { url: 'http://h/' } }));
  await runAll();
  await expect
    .poll(() => store.sweep().then(() => redis.client.keys(key('subject-*'))))
    .toEqual([key('subject-usage')]);
  expect(await redis.client.keys(key('pool-*:job-*'))).toHaveLength(8);
  // So the next worker opens its reader, and takes those that are left.
  expect(await store.releaseCallbacks()).toBe(true);
});
