// Plays a worker's part by hand, against a real Redis.
import { randomUUID } from 'node:crypto';
import { emptyResult, type Job, type Result } from '@execfleet/protocol';
import { openStore, type Store } from '@execfleet/store';
import type { Redis } from 'ioredis';
import { onTestFinished } from 'vitest';

export const isolation = {
  ...{ backend: 'none', namespaces: [], cgroup: null, controllers: [] },
  ...{ seccomp: false, landlock: false, uid: 1 },
};

export async function freshNamespace(redis: { url: string; client: Redis }, namespace: string = randomUUID()) {
  async function open(config: object = {}) {
    const store = await openStore({ redisUrl: redis.url, namespace, ...config });
    onTestFinished(store.close);
    return store;
  }
  const store = await open();
  const key = (name: string) => `execfleet:{${namespace}}:${name}`;
  const events = async () =>
    (await auditOf(store)).map((json) => JSON.parse(json)).filter(({ kind }) => !kind.startsWith('worker.'));
  const released = () => redis.client.zrange(key('outbox'), 0, -1);
  return {
    ...{ store, open, key, events, released },
    kinds: async () => (await events()).map(({ kind }) => kind),
    /** Runs whatever is released, one job at a time, and gives the order. */
    async runAll(most = Infinity) {
      const order = [];
      for (let [id] = await released(); id && order.length < most; [id] = await released()) {
        order.push(id);
        await start(store, id);
        await finish(store, id);
      }
      return order;
    },
  };
}

async function entriesOf(store: Store, stream: 'audit' | 'results', from = 0): Promise<string[]> {
  const { entries } = await store.reader(stream).read(from);
  const last = entries.at(-1)?.seq;
  return last ? [...entries.map(({ json }) => json), ...(await entriesOf(store, stream, last + 1))] : [];
}

export const auditOf = (store: Store, from?: number) => entriesOf(store, 'audit', from);
export const resultsOf = async (store: Store) => (await entriesOf(store, 'results')).map((json) => JSON.parse(json));

export const submission = (subject = 'a', id: string = randomUUID(), more: Partial<Job> = {}) => ({
  id,
  job: { argv: ['true'], ...more },
  token: 'secret-token',
  claims: { sub: subject, jti: `token-of-${subject}` },
});

export const offerSlots = (store: Store, slots: number, id = 'w', presentMs = 60_000, more = {}, resources?) =>
  store.heartbeat({ id, slots, running: 0, memoryBytes: 2 ** 30, isolation, ...more }, presentMs, resources);

export function start(store: Store, jobId: string, { attemptId = 'one', leaseMs = 60_000, ...more } = {}) {
  const claims = { jti: 'token-of-a', exp: 4e9 };
  const terms = { number: 1, worker: 'w', leaseMs, claims, audit: {}, makesWorkspace: true, ...more };
  return store.start({ jobId, attemptId }, terms).then((started) => started?.startedAt);
}

export function finish(store: Store, id: string, { attemptId = 'one', retries = 0 } = {}, more: Partial<Result> = {}) {
  const result = { ...emptyResult(id, 'exited', null, {}), attempt: 1, ok: true, exitCode: 0, ...more };
  return store.finish({ subject: 'a', retries }, result, { how: 'ran', attemptId });
}
