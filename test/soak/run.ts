import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { connect } from 'execfleet';
import fc from 'fast-check';
import { expect, onTestFinished } from 'vitest';
import { startStore } from '../faults/blobs/store.ts';
import { startWorkload } from '../faults/blobs/workload.ts';
import { keepUsingE2b } from '../faults/e2b.ts';
import { keepFetching } from '../faults/egress.ts';
import { type Fleet, startFleet } from '../faults/fleet.ts';
import { faultsFor, PATIENCE } from '../faults/hurt.ts';
import { persistently } from '../faults/jobs.mjs';
import { findLeftovers } from '../faults/leftovers.ts';
import { runNeighbours } from '../faults/neighbours.ts';
import { callbacksOf, settle } from '../faults/orchestration.ts';
import { eventually } from '../support/host/host-traces.ts';
import { startCollecting } from './collector.ts';
import { mountDisk } from './disks.ts';
import { bytesIn, Gauges } from './gauges.ts';
import { startSentinels } from './sentinel.ts';

/** Of results and of audit events, so that what the fleet keeps levels off early in the run. */
export const RETENTION_MS = 90_000;
const SUBJECTS = 48;
const SAMPLE_MS = 3000;
/** A round begins when this many jobs of the last one are left, so that the fleet is never idle. */
const OVERLAP = 300;
const FULL_MS = 1000;
const IN_WORKSPACE = { shell: 'head -c 1M /dev/zero > file && rm file', workspace: 'own' };
const TO_THE_STORE = { argv: ['date', '+%N'], output: { blobs: true } };

// Producer 2 and worker 2 are never killed, and the notary only at first, so that each has one long life to measure.
const roundSchema = fc.record({
  producer: fc.nat(1),
  redisDownMs: fc.constantFrom(0, 500, 3000),
  retries: fc.nat(1),
  cuts: fc.integer({ min: 1, max: 3 }),
});

/** Every round has the fault run's faults. Some also have a failover, and two full disks. */
export async function runSoak({ jobs, rounds, seed }) {
  const disks = { store: mountDisk(), nodes: undefined, notary: undefined };
  const [sentinels, store] = await Promise.all([startSentinels(), startStore(disks.store.path)]);
  const copying = ['--archive-store', store.settings.EXECFLEET_BLOB_STORE];
  const fleet = await startFleet({
    redis: { ...sentinels, restart: (downMs) => collector.pauseFor(() => sentinels.restart(downMs)) },
    store,
    ...{ jobs: 'soak/jobs.mjs', subjects: SUBJECTS, caps: { fleet: 10, subject: 3, slots: 4 } },
    queue: { retention: `${RETENTION_MS}ms`, max_waiting_per_subject: 12 },
    policy: { inspect_tls: true, defaults: { processes: 64 }, ceilings: { processes: 100 } },
    notaryFlags: [...copying, '--audit-retention', `${RETENTION_MS}ms`],
    prepare: (dir) => Object.assign(disks, { nodes: mountDisk(`${dir}/nodes`), notary: mountDisk(`${dir}/notary`) }),
  });
  const collector = startCollecting(fleet);
  const workload = await startWorkload(fleet, PATIENCE.timeout, RETENTION_MS / 2);
  const { hurt, done, victims, witnessSizes, sessions } = await faultsFor(fleet, workload, jobs);
  const [stopFetching, stopUsingE2b] = [await keepFetching(fleet), await keepUsingE2b(fleet)];
  const more = { repliesLost: 0, failovers: 0, fullDisks: 0 };

  const gauges = new Gauges();
  async function sample() {
    gauges.addProcesses({ ...(await fleet.processes()), witness: fleet.witness.running() });
    gauges.addRole("Redis's master", (await sentinels.master()).subprocess().pid);
    gauges.addDisk('nodes', disks.nodes.usedBytes());
    gauges.addDisk('blob store', disks.store.usedBytes());
    gauges.addDisk("archive's events", bytesIn(`${disks.notary.path}/segments`));
    // Its append-only file grows, and is rewritten, all the time. The last rewrite shows what it holds.
    const [keys, info] = await Promise.all([sentinels.admin.dbsize(), sentinels.admin.info()]);
    gauges.add('Redis', 'keys', keys);
    gauges.add("Redis's data", 'memory, MiB', Number(/used_memory_dataset:(\d+)/.exec(info)[1]) / 2 ** 20);
    gauges.addDisk("Redis's snapshot", Number(/aof_base_size:(\d+)/.exec(info)?.[1] ?? 0));
  }
  const sampling = setInterval(() => sample().catch(() => {}), SAMPLE_MS);
  onTestFinished(() => clearInterval(sampling));

  const probe = (job: object) => {
    const once = { ...job, idempotencyKey: randomUUID() };
    return persistently(async () => (await fleet.client.submit(once)).result());
  };
  await probe(IN_WORKSPACE);
  /** A disk stays full until that has been felt, by the round's jobs and by one more. */
  async function untilItSays(job: object, words: RegExp) {
    const { exitCode, error } = await eventually(async () => {
      const result = await probe(job);
      expect(Boolean(result.exitCode) || words.test(result.error?.message)).toBe(true);
      return result;
    }, PATIENCE.timeout);
    expect([exitCode || 0, error?.message]).toEqual([0, expect.stringMatching(words)]);
  }
  const fullDisks = [
    () => disks.nodes.fillFor(() => untilItSays(IN_WORKSPACE, /disk.* is full/).then(() => delay(FULL_MS))),
    () => disks.store.fillFor(() => untilItSays(TO_THE_STORE, /blob store.*disk is full/).then(() => delay(FULL_MS))),
    async () => {
      const { printed } = (await fleet.processes()).notary;
      await disks.notary.fillFor(() => printed(/ENOSPC.*the notary is not sealing/, { fromNow: true }));
    },
    () => collector.pauseFor(sentinels.fillDisk),
  ];

  const numbered = () => collector.results.filter(({ metadata }) => 'number' in metadata).length;
  async function whenMoreThan(count: number) {
    try {
      await expect.poll(numbered, { ...PATIENCE, interval: 500 }).toBeGreaterThan(count);
    } catch (cause) {
      const processes = Object.entries(await fleet.processes());
      const logs = processes.map(([name, { lastLines }]) => `${name}:\n${lastLines?.() ?? ''}`);
      const status = JSON.stringify(await fleet.client.status().catch(String));
      throw new Error(['no more jobs are ending', status, ...logs].join('\n'), { cause });
    }
  }
  async function untilMostHaveEnded(allowed: number) {
    // A few that have no key are dropped, when their producer meets a fault.
    const count = allowed * 0.998 - OVERLAP;
    for (let last = numbered(); last < count; last = numbered())
      await Promise.race([collector.reading, fleet.producerFailed, whenMoreThan(last)]);
  }

  const began = performance.now();
  let allowed = 0;
  for (const [index, round] of fc.sample(fc.noBias(roundSchema), { seed, numRuns: rounds }).entries()) {
    await untilMostHaveEnded(allowed);
    allowed = Math.ceil((jobs * (index + 1)) / rounds);
    fleet.allow(allowed);
    await hurt(index, { ...round, sparesNotary: index > rounds / 3, sparesZoneB: true });
    for (let cut = 0; cut < round.cuts; cut++) more.repliesLost += await sentinels.loseReplies();
    if (index % Math.ceil(rounds / 12) === 0) {
      await collector.pauseFor(() => sentinels.failOver(more.failovers++ % 2 === 1));
      await workload.settled();
      for (let disk = 0; disk < 2; disk++) await fullDisks[more.fullDisks++ % fullDisks.length]();
    }
    console.info(
      `round ${index + 1} of ${rounds}: ${numbered()} jobs in ${Math.round((performance.now() - began) / 1000)} s`,
    );
  }

  await untilMostHaveEnded(allowed);
  clearInterval(sampling);
  const [fetches] = await Promise.all([stopFetching(), fleet.finishProducers()]);
  const seconds = Math.round((performance.now() - began) / 1000);
  const sandboxes = await stopUsingE2b();
  const blobs = await workload.finish();
  await clearSubjects(fleet);
  const neighbours = await runNeighbours(fleet, 1);
  await settle(fleet, PATIENCE.timeout);
  const leftovers = await findLeftovers(fleet);
  // Without a retention, since each expiry adds an event.
  await fleet.restartNotary(copying);
  const checkpoint = await fleet.client.checkpoint();
  const isAsSigned = await collector.finish(checkpoint);
  const { results, events } = collector;

  return {
    done: { ...done, ...more },
    ...{ seconds, isAsSigned, witnessSizes, sessions, fetches, sandboxes, leftovers, results, events },
    ...{ ...neighbours, ...blobs, ...(await fleet.verifyLog()) },
    ...{ zones: fleet.zones, caps: fleet.caps, imageSha256: fleet.image.sha256, marks: fleet.marks() },
    // No job of a soak has a tag.
    ...{ tagged: [], found: [] },
    series: [...gauges.series.values()],
    archiveBytes: disks.notary.usedBytes() - bytesIn(`${disks.notary.path}/segments`),
    callbacks: await callbacksOf(fleet, events),
    usage: await fleet.client.usage(),
    refusedByAcl: (await Promise.all(sentinels.servers.map(({ admin }) => admin.acl('LOG')))).flat(),
    accepted: [...fleet.accepted(), ...victims],
  };
}

async function clearSubjects({ waysToStore, tokenFor, subjects }: Fleet) {
  for (const subject of ['tester', ...Array.from({ length: subjects }, (_, at) => `subject-${at}`)]) {
    const client = await connect({ ...waysToStore.direct, token: await tokenFor(subject) });
    // Behind the workspace's other jobs.
    await client.workspace('own').delete();
    await client.close();
  }
}
