// Where a job stands, without its result. A result can be megabytes, and a thousand clients may ask at once.

import {
  isExecfleetError,
  isLeftForNewer,
  isNewerFormat,
  type JobStatus,
  LIMIT_RANGES,
  MIB,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { isJobId } from '../jobs/load.ts';
import { finishedChannel } from '../redis/pubsub.ts';
import { awaitJob, inspect, noSuchJob } from './results.ts';

/** A control character takes six bytes of JSON. The rest of a result is mostly the names of its files. */
const RESULT_ESTIMATE = { perOutputByte: 6, rest: 2 * MIB };

const recordsSchema = z.array(z.array(z.string().nullable()));

export interface Peek extends Pick<JobStatus, 'id' | 'state' | 'subject'> {
  /** How much to reserve before reading the result. */
  resultBytes: number;
}

/** Unlike `inspect`, it leaves an overdue job to the next sweep. */
export async function peek(context: StoreContext, id: string): Promise<Peek> {
  if (!isJobId(id)) throw noSuchJob(id);
  const fields = await context
    .call((client) =>
      client.hmget(`${context.prefix}job:${id}`, 'v', 'state', 'subject', 'resultLength', 'stdoutBytes', 'stderrBytes'),
    )
    .catch((error: unknown) => (isExecfleetError(error) && error.details.lasting ? [] : Promise.reject(error)));
  return peekFrom(context, id, fields);
}

/** In the order of the ids, with undefined for a job that does not exist, or that only a newer version can read. */
export async function peekMany(context: StoreContext, ids: string[]): Promise<(Peek | undefined)[]> {
  const records = recordsSchema.parse(await context.script('peekMany', ...ids.map((id) => (isJobId(id) ? id : ''))));
  const unlessMissing = (error: unknown) =>
    isExecfleetError(error, 'not_found') || isLeftForNewer(error) ? undefined : Promise.reject(error);
  return Promise.all(ids.map((id, at) => peekFrom(context, id, records[at] ?? []).catch(unlessMissing)));
}

/** Resolves once one of the jobs may have ended, after `ms`, or if the signal aborts. `peekAgain` calls `peekMany`. */
export function awaitAnyEnd(
  { pubsub }: StoreContext,
  jobs: Peek[],
  peekAgain: () => Promise<(Peek | undefined)[]>,
  ms: number,
  signal: AbortSignal,
): Promise<void> {
  const channels = [...new Set(jobs.map(({ subject }) => finishedChannel(subject)))];
  return pubsub.whileListening({ channels, topics: jobs.map(({ id }) => id), signal }, async (wait) => {
    const hasEnded = (await peekAgain()).some((job) => (job?.state ?? 'finished') === 'finished');
    if (!hasEnded && !signal.aborted) await wait(ms);
  });
}

async function peekFrom(context: StoreContext, id: string, fields: (string | null)[]): Promise<Peek> {
  const [v, state, subject, resultLength, ...written] = fields;
  const kept = written.reduce((sum, bytes) => sum + Math.min(Number(bytes) || 0, LIMIT_RANGES.outputBytes.max), 0);
  const resultBytes =
    RESULT_ESTIMATE.rest + Math.max(RESULT_ESTIMATE.perOutputByte * kept, Number(resultLength) || 0, 0);
  const isSound = state === 'waiting' || state === 'running' || state === 'finished';
  if (isSound && subject && !isNewerFormat({ v })) return { id, state, subject, resultBytes };
  // The script knows what to make of a record that is missing, damaged or newer.
  const status = await inspect(context, id);
  return { id, state: status.state, subject: status.subject, resultBytes };
}

/** Waits for as long as the job takes, and through outages. It is for a process that sweeps. */
export function awaitEnd(
  context: StoreContext,
  { id, subject }: Pick<Peek, 'id' | 'subject'>,
  signal: AbortSignal,
): Promise<Peek> {
  return awaitJob(context, id, { subject, signal }, async () => {
    const seen = await peek(context, id);
    return { ended: seen.state === 'finished' ? seen : undefined, subject, overdueInMs: Infinity };
  });
}
