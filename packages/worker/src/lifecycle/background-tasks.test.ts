import { EventEmitter, once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { auditOf, freshNamespace, isolation } from '../../../../test/support/redis/store.ts';
import { Capacity } from '../intake/capacity.ts';
import { Sessions } from '../sessions/sessions.ts';
import { startBackgroundTasks } from './background-tasks.ts';

const redis = useRedis();

function startTasks(store) {
  const context = {
    ...{ id: 'w', labels: {}, leaseMs: 60_000, log: console, running: new Map(), store },
    images: Object.assign(new EventEmitter(), { async maintain() {} }),
    languages: new EventEmitter(),
    sessions: new Sessions(2 ** 30),
    capacity: new Capacity(1, 2 ** 30, 2 ** 20),
    draining: new AbortController().signal,
    rules: {
      policy: { queue: {}, mounts: [], images: new Map(), sessions: { perWorker: 0 } },
      secrets: new Map(),
      sandbox: { isolation, host: {} },
    },
  };
  return startBackgroundTasks(context, { isFlowing: () => true, readPools() {}, take() {} });
}

const kindsIn = async (store) => (await auditOf(store)).map((json) => JSON.parse(json).kind);

test('a worker that has left does not join again, by a heartbeat that was under way or by a reload', async () => {
  const { store } = await freshNamespace(redis);
  await store.subscribeAsWorker('w');
  const slowRedis = new EventEmitter();
  const tasks = startTasks({ ...store, setBounds: () => once(slowRedis, 'reply') });
  await tasks.announce();
  await tasks.leave();

  expect(slowRedis.emit('reply')).toBe(true);
  await nextTurn();
  await tasks.announce();
  expect(await kindsIn(store)).toEqual(['worker.joined', 'worker.left']);
});

test('a heartbeat that is being sent again does not arrive after its worker has left', async () => {
  const { store } = await freshNamespace(redis);
  const outage = new EventEmitter();
  const heartbeat = (status, presentMs) =>
    presentMs > 0 ? once(outage, 'over').then(() => store.heartbeat(status, presentMs)) : store.heartbeat(status, 0);
  const tasks = startTasks({ ...store, heartbeat, setBounds: () => new Promise(() => {}) });
  const sent = [tasks.announce(), tasks.leave()];
  await store.status();
  outage.emit('over');
  await Promise.all(sent);
  expect(await kindsIn(store)).toEqual(['worker.joined', 'worker.left']);
});
