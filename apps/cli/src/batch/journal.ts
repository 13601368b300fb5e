// The journal lets an interrupted batch resume. The results file shows how many jobs are done. The journal beside it
// gets one line before each job is sent, and another once the job has an id.

import { createHash, randomUUID } from 'node:crypto';
import { appendFileSync, closeSync, openSync, statSync } from 'node:fs';
import { ExecfleetError, resultSchema } from '@execfleet/protocol';
import { type Defer, tryLock } from '@execfleet/runtime';
import type { Result } from '@execfleet/sdk';
import { z } from 'zod';
import { readAppendOnlyLines } from './append-only-lines.ts';
import type { BatchProgress } from './progress.ts';

const summarySchema = resultSchema
  .pick({ ok: true, error: true, outcome: true, exitCode: true, evicted: true, limitsHit: true })
  .extend({ provenance: resultSchema.shape.provenance.pick({ submittedAt: true }) });

const lineSchema = z.union([
  z.strictObject({
    v: z.literal(1),
    job: z.number(),
    digest: z.string(),
    key: z.string(),
    again: z.boolean(),
    at: z.number(),
  }),
  z.strictObject({ v: z.literal(1), job: z.number(), id: z.string() }),
]);

/** A job that an earlier run may have sent, but whose result that run did not write. */
export interface SentJob {
  digest: string;
  key: string;
  /** True if the job was denied before. Its own idempotency key would return that denial, so `key` is used. */
  again: boolean;
  at: number;
  id?: string;
}

export interface Journal {
  /** How many jobs have their results already. */
  done: number;
  /**
   * Call this for each finished job in order. After the last one, it throws if they differ from the earlier run's jobs.
   */
  checkDone(number: number, digest: string): void;
  /** By the job's number, from 0. */
  unfinished: Map<number, SentJob>;
  /** Records that a job is about to be sent, under a new idempotency key. */
  recordSending(number: number, digest: string, again: boolean): SentJob;
  recordAccepted(number: number, id: string): void;
  addResult(result: Result): void;
}

export async function openJournal(out: string, progress: BatchProgress, defer: Defer): Promise<Journal> {
  const file = `${out}.journal`;
  const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  const refuse = (problem: string) => new ExecfleetError('invalid_args', problem);
  if (sizeOf(out) > 0 && sizeOf(file) === 0)
    throw refuse(`${out} is there already, with no journal; choose another --out`);
  if (sizeOf(file) > 0 && !statSync(out, { throwIfNoEntry: false })) {
    throw refuse(`${out} has gone, but its jobs have run; to run them all again, remove ${file} too`);
  }
  const unlock = tryLock(file);
  if (!unlock) throw new ExecfleetError('unavailable', `another batch is writing to ${out}`);
  defer(unlock);

  let done = 0;
  for await (const summary of readAppendOnlyLines(out, summarySchema)) {
    progress.count(summary);
    done++;
  }
  const [unfinished, earlier, current] = [new Map<number, SentJob>(), createHash('sha256'), createHash('sha256')];
  let hashed = 0;
  for await (const { v: _, job, ...facts } of readAppendOnlyLines(file, lineSchema)) {
    if (job >= done) unfinished.set(job, 'id' in facts ? { ...(unfinished.get(job) as SentJob), ...facts } : facts);
    else if ('digest' in facts && job === hashed) {
      earlier.update(facts.digest);
      hashed++;
    }
  }

  const [results, journal] = [out, file].map((path) => openSync(path, 'a')) as [number, number];
  defer(() => [results, journal].forEach(closeSync));
  const append = (line: z.infer<typeof lineSchema>): void => appendFileSync(journal, `${JSON.stringify(line)}\n`);
  return {
    done,
    unfinished,
    checkDone(number, digest) {
      current.update(digest);
      if (number === done - 1 && !current.digest().equals(earlier.digest())) throw notTheSameJobs(out);
    },
    recordSending(job, digest, again) {
      const sent = { digest, key: `batch-${randomUUID()}`, again, at: Date.now() };
      append({ v: 1, job, ...sent });
      return sent;
    },
    recordAccepted: (job, id) => append({ v: 1, job, id }),
    addResult: (result) => appendFileSync(results, `${JSON.stringify(result)}\n`),
  };
}

export function notTheSameJobs(out: string): ExecfleetError {
  return new ExecfleetError(
    'invalid_args',
    `${out} holds the results of other jobs; give the same ones in the same order, or choose another --out`,
  );
}
