// The faults of one round.
import { expect } from 'vitest';
import type { Workload } from './blobs/workload.ts';
import type { Fleet } from './fleet.ts';
import { jobFor, persistently } from './jobs.mjs';
import { sessionsOn } from './sessions.ts';

export const PATIENCE = { timeout: 90_000 };

export interface Round {
  producer: number;
  redisDownMs: number;
  retries: number;
  /** The notary lives through this round, and the worker of that zone is at worst frozen. */
  sparesNotary?: boolean;
  sparesZoneB?: boolean;
}

/** The long jobs that workers are hurt under are numbered from `firstNumber`. */
export async function faultsFor(fleet: Fleet, workload: Workload, firstNumber: number) {
  const sessions = await sessionsOn(fleet);
  const done = {
    workersKilled: 0,
    workersFrozen: 0,
    producersKilled: 0,
    notariesKilled: 0,
    witnessesKilled: 0,
    redisRestarts: 0,
    storeStops: 0,
  };
  const victims = [];
  const witnessSizes: { beforeKill: number; afterKill: number }[] = [];

  /** Whichever worker starts a long job is the one to hurt, so that no fault falls on an idle one. */
  async function hurtWorker(freeze: boolean, round: Round, restIsBack: Promise<unknown>) {
    const [number, retries] = [firstNumber + victims.length, freeze ? 1 : round.retries];
    const requires = round.sparesZoneB && !freeze ? { zone: 'a' } : undefined;
    const job = {
      ...jobFor(fleet.directory, number, fleet.subjects, { ms: 300_000, retries }),
      tags: undefined,
      requires,
    };
    const { id, result } = await persistently(() => fleet.client.submit(job));
    victims.push({ number, id });
    let ended = false;
    const ending = result().then(() => {
      ended = true;
    });
    const mark = () => fleet.marks().findLast((each) => each.number === number);
    await expect.poll(() => ended || mark(), PATIENCE).toBeTruthy();
    // Another fault got to it first.
    if (!mark()) return hurtWorker(freeze, round, restIsBack);

    const { worker } = mark();
    const sessionEnded = await sessions.openOn(worker);
    await fleet.signalWorker(worker, freeze ? 'SIGSTOP' : 'SIGKILL');
    done[freeze ? 'workersFrozen' : 'workersKilled']++;
    await Promise.all([ending, sessionEnded(), restIsBack]);
    await (freeze ? fleet.signalWorker(worker, 'SIGCONT') : fleet.startWorker(worker));
  }

  async function hurtTheRest(redis: boolean, { producer, redisDownMs }: Round) {
    await (redis ? fleet.redis.restart(redisDownMs) : fleet.restartProducer(producer));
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

  /** Hurts one worker, kills the notary and the witness, and hurts Redis or a producer. Every fifth round also stops the blob store. */
  async function hurt(index: number, round: Round) {
    // In four rounds, each of the two meets each of the other two.
    const [freeze, redis] = [index % 2 === 0, index % 4 === 1 || index % 4 === 2];
    workload.startRound(index);
    const notaryIsBack = round.sparesNotary
      ? Promise.resolve()
      : fleet.restartNotary().then(() => done.notariesKilled++);
    const rest = notaryIsBack.then(() =>
      Promise.all([hurtTheRest(redis, round), index % 5 === 1 && workload.stopStore().then(() => done.storeStops++)]),
    );
    await Promise.all([hurtWorker(freeze, round, rest), rest, round.sparesNotary || withoutWitness(notaryIsBack)]);
  }

  return { hurt, done, victims, witnessSizes, sessions: sessions.evidence };
}
