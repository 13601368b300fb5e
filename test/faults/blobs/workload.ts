// The part of a fault run that uses the blob store: one tenant that has its own way to it, and one behind a gateway.
import { BLOB_EXPIRY_MS, type Fleet } from '../fleet.ts';
import { persistently } from '../jobs.mjs';
import { expireLeases } from './expiry.ts';
import { readBack } from './read-back.ts';
import { isFaultOfTheFleet, startTenant } from './tenant.ts';
import { TRANSFERS, transfer } from './transfers.ts';
import { growWorkspace } from './workspaces.ts';

/** A drained node takes no workspaces until its worker is restarted, so one of the three is never drained. */
const DRAIN_ROUNDS = [0, 9];

/** Only the results of the last `keptMs` are read back at the end. */
export async function startWorkload(fleet: Fleet, patienceMs: number, keptMs = Infinity) {
  const tenants = await Promise.all(
    Object.entries(fleet.waysToStore).map(([name, way]) => startTenant(fleet, `blobs-${name}`, way)),
  );
  const workspaces = tenants.map(growWorkspace);
  const lanes: Promise<void>[] = [];

  /** Each lane works through its rounds in order, and the faults do not wait for it. */
  function addToLane(lane: number, work: () => Promise<void>) {
    lanes[lane] = Promise.resolve(lanes[lane]).then(work);
    // `finish` reports it.
    lanes[lane].catch(() => {});
  }

  const settled = () => Promise.all([...lanes, fleet.store.isBack()]);

  /** The store stays away until one job that must fetch and one that must store have ended, so it is always missed. */
  async function stopStore(triesLeft = 3) {
    const [[tenant], began] = [tenants, Date.now()];
    const prepared = [TRANSFERS.tree, TRANSFERS.outputs, TRANSFERS.inline];
    const jobs = await Promise.all(prepared.map((prepare) => persistently(() => prepare(tenant.client))));
    let hasExpired = false;
    async function runUntilMissed({ job, wanted }: (typeof jobs)[number]) {
      const finish = await tenant.submit(job, wanted).catch((error) => {
        // The tree has expired while Redis was away, and cannot be stored again until the store is back.
        const isTreeGone = error.code === 'not_found' && error.details?.field === 'files["t"]';
        if (!isTreeGone || Date.now() - began < BLOB_EXPIRY_MS || triesLeft === 0) throw error;
        hasExpired = true;
      });
      if (!finish) return;
      const result = await finish();
      // Another fault of the round got to it first.
      if (isFaultOfTheFleet(result) && !/blob store/.test(result.error?.message)) await runUntilMissed({ job, wanted });
    }
    await fleet.store.stopFor(() => Promise.all(jobs.map(runUntilMissed)));
    if (hasExpired) await fleet.store.isBack().then(() => stopStore(triesLeft - 1));
  }

  return {
    startRound(round: number) {
      for (const [at, tenant] of tenants.entries()) {
        addToLane(2 * at, async () => {
          for (const prepare of Object.values(TRANSFERS)) await transfer(tenant, prepare);
        });
        addToLane(2 * at + 1, async () => {
          await workspaces[at].writeAndFork((round + at) % 2 === 0);
          if (at === 0 && DRAIN_ROUNDS.includes(round)) await workspaces[at].drain(fleet.client, patienceMs);
        });
      }
    },
    stopStore,
    settled,
    /** Leaves only what results keep. */
    async finish() {
      await settled();
      await Promise.all(workspaces.map(({ checkAndDelete }) => checkAndDelete()));
      // Or a blob that nothing holds any more could still be read.
      await expireLeases(fleet.redis.admin);
      const reads = await Promise.all(
        tenants.map((tenant, at) => readBack(tenant, workspaces[at].snapshots, Date.now() - keptMs)),
      );
      for (const tenant of tenants) for (const { id } of await tenant.client.snapshots()) await tenant.delete(id);
      return {
        blobJobs: tenants.flatMap(({ jobs }) => jobs),
        deletedBlobs: tenants.flatMap(({ deleted }) => deleted),
        reads: reads.flat(),
      };
    },
  };
}

export type Workload = Awaited<ReturnType<typeof startWorkload>>;
