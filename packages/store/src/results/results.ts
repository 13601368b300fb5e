import {
  ExecfleetError,
  type JobStatus,
  newerFormat,
  quote,
  type Result,
  readResult,
  type StoredResult,
} from '@execfleet/protocol';
import { throughOutages } from '@execfleet/runtime';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { isJobId } from '../jobs/load.ts';
import { finishIfOverdue } from '../jobs/overdue.ts';
import { withContents } from '../payloads/chunks.ts';
import { fromPairs } from '../redis/hashes.ts';
import { finishedChannel } from '../redis/pubsub.ts';
import type { Expected } from './inbox.ts';
import { evictedResult } from './summary.ts';

/** A new job can be overdue at once. Its producer then ends it no later than a sweep would. */
const FIRST_LOOK_MS = 500;
const LOOK_ANYWAY_MS = 10_000;
const STILL_OVERDUE_MS = 1000;

const replySchema = z.union([
  z.tuple([z.enum(['waiting', 'running']), z.string(), z.number().nullable()]),
  z.tuple([z.literal('finished'), z.string(), z.string()]),
  z.tuple([z.literal('evicted'), z.string(), z.array(z.string()), z.string()]),
  z.tuple([z.literal('newer')]),
  z.null(),
]);

interface JobLookup {
  status: JobStatus<StoredResult>;
  /** Until the job expires or its lease runs out. */
  overdueInMs: number;
}

/** Without the bytes of the job's files. */
export async function inspect(context: StoreContext, id: string): Promise<JobStatus<StoredResult>> {
  return (await lookUpAndExpire(context, id)).status;
}

export async function withFiles(context: StoreContext, status: JobStatus<StoredResult>): Promise<JobStatus> {
  return status.state === 'finished' ? { ...status, result: await withContents(context, status.result) } : status;
}

export function noSuchJob(id: string): ExecfleetError {
  return new ExecfleetError('not_found', `there is no job ${quote(id)} in this namespace, or its retention has ended`);
}

export interface WaitOptions {
  /** Saves a round trip, if known. */
  subject?: string;
  /** Stops the waiting, not the job. */
  signal?: AbortSignal;
}

export function awaitResult(
  context: StoreContext,
  id: string,
  options: WaitOptions = {},
  expected?: Expected,
): Promise<Result> {
  return awaitJob(context, id, options, async () => {
    const { status, overdueInMs } = recall(id, options, expected) ?? (await lookUpAndExpire(context, id));
    const ended = status.state === 'finished' ? await withContents(context, status.result) : undefined;
    return { ended, subject: status.subject, overdueInMs };
  });
}

/** For a job whose result may come to the inbox. Redis is not asked until there is a reason to. */
export async function awaitExpected(
  context: StoreContext,
  id: string,
  options: WaitOptions,
  expected: Expected,
): Promise<Result> {
  await expected.wait(FIRST_LOOK_MS, options.signal);
  return awaitResult(context, id, options, expected).finally(expected.forget);
}

function recall(id: string, { subject }: WaitOptions, expected?: Expected): JobLookup | undefined {
  if (expected?.json === undefined || subject === undefined) return undefined;
  return finished(id, subject, readResult(expected.json, `the result of job ${id}`));
}

function finished(id: string, subject: string, result: StoredResult): JobLookup {
  return { status: { id, state: 'finished', subject, result }, overdueInMs: Infinity };
}

/** Calls `check` whenever the job may have ended, for as long as the job takes, and through outages. */
export async function awaitJob<Ended>(
  { pubsub }: StoreContext,
  id: string,
  { subject, signal }: WaitOptions,
  check: () => Promise<{ ended: Ended | undefined; subject: string; overdueInMs: number }>,
): Promise<Ended> {
  async function checkOrWait(): Promise<Ended | undefined> {
    signal?.throwIfAborted();
    const channels = subject === undefined ? [] : [finishedChannel(subject)];
    return pubsub.whileListening({ channels, topics: [id], signal }, async (wait) => {
      const { ended, subject: owner, overdueInMs } = await check();
      if (!ended && subject === owner) await wait(pauseBeforeNextLook(overdueInMs));
      subject = owner;
      return ended;
    });
  }
  for (;;) {
    const ended = await throughOutages(checkOrWait, `ask for the result of job ${id} when it is back`, signal);
    if (ended) return ended;
  }
}

export function pauseBeforeNextLook(overdueInMs: number): number {
  return overdueInMs > 0 ? Math.min(overdueInMs, LOOK_ANYWAY_MS) : STILL_OVERDUE_MS;
}

// The caller ends an overdue job itself, so that no worker is needed. That fails harmlessly for a read-only user.
export async function lookUpAndExpire(context: StoreContext, id: string): Promise<JobLookup> {
  const lookup = await look(context, id);
  if (lookup.overdueInMs > 0) return lookup;
  await finishIfOverdue(context, id).catch(() => {});
  return look(context, id);
}

async function look({ script }: StoreContext, id: string): Promise<JobLookup> {
  const reply = isJobId(id) ? replySchema.parse(await script('inspect', id)) : null;
  if (!reply) throw noSuchJob(id);
  if (reply[0] === 'newer') throw newerFormat(`job ${id}`);
  const subject = reply[1];
  if (reply[0] !== 'finished' && reply[0] !== 'evicted') {
    return { status: { id, state: reply[0], subject }, overdueInMs: reply[2] ?? Infinity };
  }
  const result =
    reply[0] === 'finished'
      ? readResult(reply[2], `the result of job ${id}`)
      : evictedResult({ id, subject, metadata: reply[3], summary: fromPairs(reply[2]) });
  return finished(id, subject, result);
}
