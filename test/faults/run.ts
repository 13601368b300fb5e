import fc from 'fast-check';
import { expect } from 'vitest';
import { eventually } from '../support/host/host-traces.ts';
import { all } from '../support/redis/redis.ts';
import { expireResults } from './blobs/expiry.ts';
import { startWorkload } from './blobs/workload.ts';
import { keepUsingE2b } from './e2b.ts';
import { keepFetching } from './egress.ts';
import { SUBJECTS, startFleet } from './fleet.ts';
import { searchJobs } from './job-list.ts';
import { jobFor, persistently } from './jobs.mjs';
import { runNeighbours } from './neighbours.ts';
import { cancelSomeByTag, gatherOrchestration } from './orchestration.ts';
import { sessionsOn } from './sessions.ts';

const PATIENCE = { timeout: 90_000 };
const KEPT_KEYS =
  /:(state|notary|nodes|node:drain:.*|pools|pool:(cache|free-slots|of-worker:.*|profiles|profile-times|retired)|bounds|audit|results|result-(index|holders|seqs:.*)|subject-(records|usage|callback-secrets)|kept|outcomes|workers|presence|(job|key|once|files|live):.*|(delivery|pool-\w+):(id|meta|events|marker|stalled(-check)?))$/;

/** Requests whose reply may be lost: an admit, a start, a finish, a fetch, a trim, or any script. */
const REQUESTS = [/willWait/, /programSha256/, /resultSha256/, /delivery:limiter/, /trimThrough/, /evalsha/i];
/** Of those about callbacks: a claim, and the end of an attempt. */
const CALLBACK_REQUESTS = [/whsec_/, /\r\ndelivered\r\n/];
/** And of those about blobs: an upload's commit, a snapshot, or a restore. */
const BLOB_REQUESTS = [/\r\ncommit\r\n/, /"entries":\d+,"node"/, /"reason":"(asked|moved)","snapshot"/];

const roundSchema = fc.record({
  producer: fc.nat(SUBJECTS - 1),
  redisDownMs: fc.constantFrom(0, 500, 3000),
  cuts: fc.array(fc.constantFrom(...REQUESTS), { minLength: 6, maxLength: 6 }),
  startAfter: fc.integer({ min: 5, max: 40 }),
  retries: fc.nat(1),
});

/**
 * Each round lets a share of the jobs in, and meanwhile hurts one worker, kills the notary and the witness, hurts Redis or a producer, and loses some
 * replies. Every fifth round also stops the blob store. The seed fixes what is done; when it lands is up to the machine.
 */
export async function runFaults({ jobs, rounds, seed, fencing = true }) {
  const fleet = await startFleet(fencing);
  const { client, directory } = fleet;
  const workload = await startWorkload(fleet, PATIENCE.timeout);
  const sessions = await sessionsOn(fleet);
  const stopFetching = await keepFetching(fleet);
  const stopUsingE2b = await keepUsingE2b(fleet);
  const done = {
    workersKilled: 0,
    workersFrozen: 0,
    producersKilled: 0,
    notariesKilled: 0,
    witnessesKilled: 0,
    redisRestarts: 0,
    storeStops: 0,
    repliesLost: 0,
  };
  const victims = [];
  const witnessSizes: { beforeKill: number; afterKill: number }[] = [];

  /** Whichever worker starts a long job is the one to hurt, so that no fault falls on an idle one. */
  async function hurtWorker(freeze: boolean, retries: number, restIsBack: Promise<unknown>) {
    const number = jobs + victims.length;
    const { id, result } = await persistently(() =>
      client.submit(jobFor(directory, number, SUBJECTS, { ms: 300_000, retries })),
    );
    victims.push({ number, id });
    let ended = false;
    const ending = result().then(() => {
      ended = true;
    });
    const mark = () => fleet.marks().find((each) => each.number === number);
    await expect.poll(() => ended || mark(), PATIENCE).toBeTruthy();
    // Another fault got to it first.
    if (!mark()) return hurtWorker(freeze, retries, restIsBack);

    const { worker } = mark();
    const sessionEnded = await sessions.openOn(worker);
    await fleet.signalWorker(worker, freeze ? 'SIGSTOP' : 'SIGKILL');
    done[freeze ? 'workersFrozen' : 'workersKilled']++;
    await Promise.all([ending, sessionEnded(), restIsBack]);
    await (freeze ? fleet.signalWorker(worker, 'SIGCONT') : fleet.startWorker(worker));
  }

  async function hurtTheRest(redis: boolean, { producer, redisDownMs }) {
    await (redis ? fleet.restartRedis(redisDownMs) : fleet.restartProducer(producer));
    done[redis ? 'redisRestarts' : 'producersKilled']++;
  }

  /** The witness is away while jobs go on, and misses a restart of the notary. */
  async function withoutWitness(meanwhile: Promise<unknown>) {
    const beforeKill = await fleet.witness.size();
    await fleet.witness.kill();
    done.witnessesKilled++;
    await meanwhile;
    witnessSizes.push({ beforeKill, afterKill: fleet.witness.sizeOnDisk() });
    await fleet.witness.start();
  }

  for (const [index, round] of fc.sample(fc.noBias(roundSchema), { seed, numRuns: rounds }).entries()) {
    const before = fleet.marks().length;
    fleet.allow(Math.ceil((jobs * (index + 1)) / rounds));
    const cuts = [...round.cuts, BLOB_REQUESTS[index % BLOB_REQUESTS.length], ...CALLBACK_REQUESTS];
    for (const request of cuts) void fleet.proxy.loseReplyTo(request).then(() => done.repliesLost++);
    await expect.poll(() => fleet.marks().length, PATIENCE).toBeGreaterThan(before + round.startAfter);
    // In four rounds, each of the two meets each of the other two.
    const [freeze, redis] = [index % 2 === 0, index % 4 === 1 || index % 4 === 2];
    workload.startRound(index);
    const notaryIsBack = fleet.restartNotary();
    const witnessIsBack = withoutWitness(notaryIsBack);
    const rest = Promise.all([
      notaryIsBack.then(() => hurtTheRest(redis, round)),
      index % 5 === 1 && workload.stopStore().then(() => done.storeStops++),
    ]);
    done.notariesKilled++;
    await Promise.all([
      hurtWorker(freeze, freeze ? 1 : round.retries, rest),
      rest,
      witnessIsBack,
      cancelSomeByTag(fleet, index),
      searchJobs(fleet),
    ]);
  }

  const [fetches] = await Promise.all([stopFetching(), fleet.finishProducers()]);
  fleet.proxy.loseNoMore();
  // First, so that the store is back and the quiet tenant has only the noisy one beside it.
  const blobs = await workload.finish();
  const sandboxes = await stopUsingE2b();
  const neighbours = await runNeighbours(fleet, Math.ceil(rounds / 4));
  const orchestration = await gatherOrchestration(fleet, PATIENCE.timeout);
  const found = await searchJobs(fleet);
  // What does not go by itself is for the checker to report.
  const keysLeft = async () => (await fleet.redis.admin.keys('*')).filter((key) => !KEPT_KEYS.test(key));
  const nothingIsLeft = async () => {
    // A stale entry stays in the queue of a pool that is out of use for ten minutes, which this run skips.
    const retired = 'execfleet:{default}:pool:retired';
    await fleet.redis.admin.zunionstore(retired, 1, retired, 'WEIGHTS', 0);
    await expireResults(fleet.redis.admin);
    // A worker's own key goes only when it stops.
    expect((await keysLeft()).filter((key) => !key.includes(':pool:listening:'))).toEqual([]);
  };
  await eventually(nothingIsLeft, PATIENCE.timeout).catch(() => {});
  await fleet.stopWorkers();
  await eventually(async () => expect(await fleet.traces()).toEqual([])).catch(() => {});

  const { waiting, running, storedBytes } = await client.status();
  const blobIndexBytes = Number(await fleet.redis.admin.hget('execfleet:{default}:state', 'blobIndexBytes'));
  const objects = (await fleet.store.keys()).map((key) => `the stored object ${key}`);
  const counted = Object.entries({ waiting, running, inputs: storedBytes.inputs, blobIndexBytes }).filter(
    ([, count]) => count !== 0,
  );
  return {
    done,
    witnessSizes,
    sessions: sessions.evidence,
    fetches,
    sandboxes,
    ...neighbours,
    ...orchestration,
    found,
    usage: await client.usage(),
    ...blobs,
    ...(await fleet.verifyLog()),
    refusedByAcl: await fleet.redis.admin.acl('LOG'),
    accepted: [...fleet.accepted(), ...victims],
    marks: fleet.marks(),
    zones: fleet.zones,
    imageSha256: fleet.image.sha256,
    results: await all(client.results()),
    events: await all(client.audit()),
    leftovers: [
      ...(await fleet.traces()),
      ...(await keysLeft()),
      ...objects,
      ...counted.map((entry) => entry.join(' ')),
    ],
  };
}

export type Evidence = Awaited<ReturnType<typeof runFaults>>;
