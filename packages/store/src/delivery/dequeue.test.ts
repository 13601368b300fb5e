import { expect, onTestFinished, test } from 'vitest';
import { eventually } from '../../../../test/support/host/host-traces.ts';
import { freshPools } from '../../../../test/support/redis/pools.ts';
import { redisProcess } from '../../../../test/support/redis/redis-process.ts';

async function openReader() {
  const { admin, url } = await redisProcess();
  const { store, key, join, add } = await freshPools({ url: url('admin'), client: admin });
  await join('w', 1);
  const [taken, closing] = [[], new AbortController()];
  onTestFinished(() => closing.abort());
  const take = (id: string) => taken.push(id) > 0;
  const fetch = store.openPoolReader('any', { take, onError() {}, signal: closing.signal });
  return { admin, key, add, taken, closed: closing.signal, fetch: () => fetch(1).catch(() => {}) };
}

test("a pool's queue that a deletion has left paused delivers again", async () => {
  const { admin, key, add, taken, fetch } = await openReader();
  await admin.hset(key('delivery:meta'), 'paused', 1);
  await add('a');
  await fetch();
  expect(taken).toEqual(['a']);
});

test('a reader whose first connection was refused gets another, and waits on that', async () => {
  const { admin, add, taken, closed, fetch } = await openReader();
  await admin.config('SET', 'maxclients', 1);
  for (let times = 0; times < 3; times++) await fetch();
  await admin.config('SET', 'maxclients', 100);

  const reading = (async () => {
    while (taken.length === 0 && !closed.aborted) await fetch();
  })();
  await eventually(async () => expect(await admin.info('clients')).toContain('blocked_clients:1'));
  await add('a');
  await reading;
  expect(taken).toEqual(['a']);
});

test.each([
  ['may not wait', ['ACL', 'SETUSER', 'execfleet-admin', '-bzpopmin']],
  ['gets no connection to wait on', ['CONFIG', 'SET', 'maxclients', 1]],
])('a reader that %s still finds its jobs', async (_, command) => {
  const { admin, add, taken, fetch } = await openReader();
  await admin.call(...command);
  await fetch();
  await fetch();
  await add('a');
  await fetch();
  await fetch();
  expect(taken).toEqual(['a']);
});
