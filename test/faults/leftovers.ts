import { expect } from 'vitest';
import { eventually } from '../support/host/host-traces.ts';
import { expireLeases, expireResults } from './blobs/expiry.ts';
import type { Fleet } from './fleet.ts';
import { PATIENCE } from './hurt.ts';

const KEPT_KEYS =
  /:(state|notary|nodes|node:drain:.*|pools|pool:(cache|free-slots|of-worker:.*|profiles|profile-times|retired)|bounds|audit|results|result-(index|holders|seqs:.*)|subject-(records|usage|callback-secrets)|kept|outcomes|workers|presence|(job|key|once|files|live):.*|(delivery|pool-\w+):(id|meta|events|marker|stalled(-check)?))$/;

/** Stops the workers of an idle fleet, and names whatever has not gone by itself. */
export async function findLeftovers(fleet: Fleet): Promise<string[]> {
  const { admin } = fleet.redis;
  const keysLeft = async () => (await admin.keys('*')).filter((key) => !KEPT_KEYS.test(key));
  async function nothingIsLeft() {
    // A run cannot wait for the retention of tags, or the ten minutes for which a pool that is out of use has a queue.
    for (const key of ['subject-tracked-until', 'pool:retired'].map((name) => `execfleet:{default}:${name}`))
      await admin.zunionstore(key, 1, key, 'WEIGHTS', 0);
    await expireResults(admin);
    // A worker's own key goes only when it stops.
    expect((await keysLeft()).filter((key) => !key.includes(':pool:listening:'))).toEqual([]);
  }
  await expireLeases(admin);
  await eventually(nothingIsLeft, PATIENCE.timeout).catch(() => {});
  await fleet.stopWorkers();
  await eventually(async () => expect(await fleet.traces()).toEqual([])).catch(() => {});

  const { waiting, running, storedBytes } = await fleet.client.status();
  const blobIndexBytes = Number(await admin.hget('execfleet:{default}:state', 'blobIndexBytes'));
  const counts = Object.entries({ waiting, running, inputs: storedBytes.inputs, blobIndexBytes });
  return [
    ...(await fleet.traces()),
    ...(await keysLeft()),
    ...(await fleet.store.keys()).map((key) => `the stored object ${key}`),
    ...counts.filter(([, count]) => count !== 0).map((entry) => entry.join(' ')),
  ];
}
