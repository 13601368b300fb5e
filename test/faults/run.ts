import fc from 'fast-check';
import { expect } from 'vitest';
import { all } from '../support/redis/redis.ts';
import { startStore } from './blobs/store.ts';
import { startWorkload } from './blobs/workload.ts';
import { keepUsingE2b } from './e2b.ts';
import { keepFetching } from './egress.ts';
import { PRODUCERS, startFleet } from './fleet.ts';
import { faultsFor, PATIENCE } from './hurt.ts';
import { searchJobs } from './job-list.ts';
import { findLeftovers } from './leftovers.ts';
import { runNeighbours } from './neighbours.ts';
import { callbacksOf, cancelSomeByTag, listTagged, settle } from './orchestration.ts';
import { startRedis } from './redis.ts';

/** Requests whose reply may be lost: an admit, a start, a finish, a fetch, a trim, or any script. */
const REQUESTS = [/willWait/, /programSha256/, /resultSha256/, /delivery:limiter/, /trimThrough/, /evalsha/i];
/** Of those about callbacks: a claim, and the end of an attempt. */
const CALLBACK_REQUESTS = [/whsec_/, /\r\ndelivered\r\n/];
/** And of those about blobs: an upload's commit, a snapshot, or a restore. */
const BLOB_REQUESTS = [/\r\ncommit\r\n/, /"entries":\d+,"node"/, /"reason":"(asked|moved)","snapshot"/];

const roundSchema = fc.record({
  producer: fc.nat(PRODUCERS - 1),
  redisDownMs: fc.constantFrom(0, 500, 3000),
  cuts: fc.array(fc.constantFrom(...REQUESTS), { minLength: 6, maxLength: 6 }),
  startAfter: fc.integer({ min: 5, max: 40 }),
  retries: fc.nat(1),
});

/**
 * Each round lets a share of the jobs in, and meanwhile hurts the fleet and loses some replies. The seed fixes what is
 * done; when it lands is up to the machine.
 */
export async function runFaults({ jobs, rounds, seed, fencing = true }) {
  const [redis, store] = await Promise.all([startRedis(), startStore()]);
  const fleet = await startFleet({ redis, store, fencing });
  const { client } = fleet;
  const workload = await startWorkload(fleet, PATIENCE.timeout);
  const { hurt, done, victims, witnessSizes, sessions } = await faultsFor(fleet, workload, jobs);
  const stopFetching = await keepFetching(fleet);
  const stopUsingE2b = await keepUsingE2b(fleet);
  let repliesLost = 0;

  for (const [index, round] of fc.sample(fc.noBias(roundSchema), { seed, numRuns: rounds }).entries()) {
    const before = fleet.marks().length;
    fleet.allow(Math.ceil((jobs * (index + 1)) / rounds));
    const cuts = [...round.cuts, BLOB_REQUESTS[index % BLOB_REQUESTS.length], ...CALLBACK_REQUESTS];
    for (const request of cuts) void redis.proxy.loseReplyTo(request).then(() => repliesLost++);
    await expect.poll(() => fleet.marks().length, PATIENCE).toBeGreaterThan(before + round.startAfter);
    await Promise.all([hurt(index, round), cancelSomeByTag(fleet, index), searchJobs(fleet)]);
  }

  const [fetches] = await Promise.all([stopFetching(), fleet.finishProducers()]);
  redis.proxy.loseNoMore();
  // First, so that the store is back and the quiet tenant has only the noisy one beside it.
  const sandboxes = await stopUsingE2b();
  const blobs = await workload.finish();
  const neighbours = await runNeighbours(fleet, Math.ceil(rounds / 4));
  await settle(fleet, PATIENCE.timeout);
  const [tagged, found] = [await listTagged(fleet), await searchJobs(fleet)];
  const leftovers = await findLeftovers(fleet);
  const log = await fleet.verifyLog();
  const events = await all(client.audit());

  return {
    done: { ...done, repliesLost },
    ...{ witnessSizes, sessions, fetches, sandboxes, tagged, found, leftovers, events },
    ...{ ...neighbours, ...blobs, ...log },
    callbacks: await callbacksOf(fleet, events),
    usage: await client.usage(),
    refusedByAcl: await redis.admin.acl('LOG'),
    accepted: [...fleet.accepted(), ...victims],
    marks: fleet.marks(),
    zones: fleet.zones,
    caps: fleet.caps,
    imageSha256: fleet.image.sha256,
    results: await all(client.results()),
  };
}

export type Evidence = Awaited<ReturnType<typeof runFaults>>;
