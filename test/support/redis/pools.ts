// Workers that differ, played by hand, and jobs that only some of them can run.
import type { Redis } from 'ioredis';
import { expect } from 'vitest';
import { finish, freshNamespace, offerSlots, start, submission } from './store.ts';

export const MIB = 2 ** 20;
export const GPU = { requires: { gpu: 'a10' } };

export const labelsOf = (names: string[]) => Object.fromEntries(names.map((name) => [name, 'yes']));

export async function freshPools(redis: { url: string; client: Redis }) {
  const space = await freshNamespace(redis);
  const { store } = space;
  const join = (id: string, slots: number, { mounts = [], secrets = [], presentMs = 60_000, ...status } = {}) =>
    offerSlots(store, slots, id, presentMs, status, { mounts, secrets });
  /** The job's subject is the first letter of its id. */
  function add(id: string, job = {}, grants: string[] = []) {
    const { claims, ...rest } = submission(id[0], id, job);
    const fs = grants.map((prefix) => ({ prefix, mode: 'r' }));
    return store.admit({ ...rest, claims: { ...claims, caps: ['FilesystemRead'], fs } });
  }
  async function run(worker: string, id: string) {
    expect(await start(store, id, { worker }), `${id} on ${worker}`).toBeTypeOf('number');
    await finish(store, id);
  }
  /** Runs released jobs on one worker, and gives their order. */
  async function runOn(worker: string, most = Infinity) {
    const order: string[] = [];
    while (order.length < most) {
      const records = await Promise.all((await space.released()).map((id) => store.load(id, worker)));
      const id = records.find((record) => record?.releasedTo)?.id;
      if (!id) break;
      order.push(id);
      await run(worker, id);
    }
    return order;
  }
  const poolOf = (id: string) => redis.client.hget(space.key('ledger'), id).then((json) => JSON.parse(json).pool);
  return { ...space, join, add, run, runOn, poolOf };
}
