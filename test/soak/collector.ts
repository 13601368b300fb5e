// Results and events expire during a soak, so they are read as it goes.
import { setTimeout as delay } from 'node:timers/promises';
import { IncrementalLog, readUnverifiedCheckpoint } from '@execfleet/audit';
import { canonicalJson } from '@execfleet/protocol';
import { onTestFinished } from 'vitest';
import type { Fleet } from '../faults/fleet.ts';
import { persistently } from '../faults/jobs.mjs';

const EVERY_MS = 2000;

export function startCollecting({ client }: Fleet) {
  const [results, events, log] = [[], [], new IncrementalLog()];
  let [nextResult, turn, goesOn] = [1, Promise.resolve(), true];
  onTestFinished(() => {
    goesOn = false;
  });

  /** Keeps only what the checker reads, since all of it is held in memory. */
  async function readNew() {
    for await (const result of client.results({ from: nextResult })) {
      const { id, seq, ok, outcome, exitCode, error, stdout, attempt, metadata, steps, provenance } = result;
      const ran = { finishedAt: provenance.finishedAt, sha256: { image: provenance.sha256.image } };
      const stepped = steps?.map(({ ok, matched, stdout }) => ({ ok, matched, stdout }));
      results.push({
        id,
        seq,
        ok,
        outcome,
        exitCode,
        error,
        stdout,
        attempt,
        metadata,
        steps: stepped,
        provenance: ran,
      });
      nextResult++;
    }
    for await (const event of client.audit({ from: log.size + 1 })) {
      log.add(canonicalJson(event));
      const { args: _, limits: __, usage: ___, ...payload } = event.payload;
      events.push({ ...event, payload });
    }
  }
  function inTurn(work: () => Promise<unknown>) {
    const mine = turn.then(() => persistently(readNew)).then(work);
    turn = mine.then(() => {});
    turn.catch(() => {});
    return mine;
  }
  const reading = (async () => {
    while (goesOn) await inTurn(async () => {}).then(() => delay(EVERY_MS));
  })();
  reading.catch(() => {});

  return {
    ...{ results, events },
    /** Rejects if reading fails for good. */
    reading,
    /** A master that has lost its replica shows readers writes that a failover then undoes. */
    pauseFor: inTurn,
    /** Reads the rest, and says whether the events that were read add up to the signed root. */
    async finish(checkpoint: string) {
      goesOn = false;
      await reading;
      await inTurn(async () => {});
      return log.matches(readUnverifiedCheckpoint(checkpoint));
    },
  };
}
