// Sends the jobs of `runMany` many to a request, and reads their results in the same way. Whatever does not work
// that way, such as a large job or an older gateway, goes by the requests for one job.
import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  batchAnswerSchema,
  ExecfleetError,
  hasAllContents,
  inputBytesOf,
  isExecfleetError,
  KIB,
  lookupAnswerSchema,
  type ParsedJob,
  type Result,
  writeInputs,
} from '@execfleet/protocol';
import { isTransient } from '@execfleet/runtime';
import type { z } from 'zod';
import { isAboutOneJob } from '../client/refusal.ts';
import type { GatewayClient, RequestOptions } from './gateway-client.ts';
import type { Accepted, JobPipeline, Submitting } from './transport.ts';

/** The bytes are within what proxies allow by default. */
const BATCH = { jobs: 64, bytes: 512 * KIB };

export interface SingleRequests {
  /** Posts to a route that submits, and lets it wait a moment for room. */
  post<Schema extends z.ZodType>(path: string, schema: Schema, call: RequestOptions): Promise<z.output<Schema>>;
  submit(parsedJob: ParsedJob, options: Submitting): Promise<Accepted>;
  accepted(id: string, token: string): Accepted;
}

interface Queued {
  parsedJob: ParsedJob;
  bytes: number;
  resolve(accepted: Accepted): void;
  reject(error: unknown): void;
}

export function httpPipeline(gateway: GatewayClient, single: SingleRequests, longPollS: number): JobPipeline {
  /** The jobs that have no answer yet, whether or not they have been sent. */
  const queue: Queued[] = [];
  let failure: { error: unknown } | undefined;
  let [takesBatches, isSending] = [true, false];

  async function sendAll(options: Submitting): Promise<void> {
    isSending = true;
    try {
      // The jobs that are at hand join the first request.
      await nextTurn();
      while (queue.length > 0) {
        options.signal?.throwIfAborted();
        const batch = takesBatches ? nextBatch(queue) : [];
        await (batch.length > 1 ? sendBatch(batch, options) : sendFirst(options));
      }
    } catch (error) {
      failure = { error };
      for (const { reject } of queue.splice(0)) reject(error);
    }
    isSending = false;
  }

  /** Refuses the first job, unless the error would stop any job. */
  function refuseFirst(error: unknown): void {
    if (!isAboutOneJob(error)) throw error;
    queue.shift()?.reject(error);
  }

  async function sendFirst(options: Submitting): Promise<void> {
    const [{ parsedJob, resolve }] = queue as [Queued];
    const accepted = await single.submit(parsedJob, options).catch(refuseFirst);
    if (!accepted) return;
    queue.shift();
    resolve(accepted);
  }

  async function sendBatch(batch: Queued[], { token }: Submitting): Promise<void> {
    const jobs = batch.map(({ parsedJob: { job, contents } }) => ({ ...job, ...writeInputs(job, contents) }));
    const schema = batchAnswerSchema.refine((answer) => answer.jobs.length === jobs.length);
    const answer = await single.post('/v1/jobs/batch', schema, { token, body: { jobs } }).catch((error: unknown) => {
      // Some of the jobs may have been accepted, so they must not be sent again.
      if (!isExecfleetError(error) || error.code === 'unavailable') throw error;
      takesBatches = error.code === 'queue_full';
    });
    const ids = answer?.jobs.flatMap((each) => ('id' in each ? [each.id] : [])) ?? [];
    const resultOf = watchTogether(gateway, ids, token, longPollS);
    for (const each of answer?.jobs ?? []) {
      if ('id' in each) {
        const accepted = single.accepted(each.id, token);
        const result = async (signal?: AbortSignal) => (await resultOf(each.id, signal)) ?? accepted.result(signal);
        queue.shift()?.resolve({ ...accepted, result });
        continue;
      }
      const { code, message, ...details } = each.error;
      const error = new ExecfleetError(code, message, details);
      if (isTransient(error, 'queue_full')) return;
      refuseFirst(error);
    }
  }

  return {
    submit: (parsedJob, options) =>
      new Promise((resolve, reject) => {
        if (failure) return reject(failure.error);
        const bytes = Buffer.byteLength(JSON.stringify(parsedJob.job)) + (inputBytesOf(parsedJob.job) * 4) / 3;
        queue.push({ parsedJob, bytes, resolve, reject });
        if (!isSending) void sendAll({ token: options.token, signal: options.signal, waitForRoom: true });
      }),
    // Room for one batch on its way, and for the next.
    hasRoom: () => queue.length < 2 * BATCH.jobs && queue.reduce((sum, { bytes }) => sum + bytes, 0) < 2 * BATCH.bytes,
  };
}

function nextBatch(queue: Queued[]): Queued[] {
  let room = BATCH.bytes;
  const end = queue.findIndex(({ bytes }, at) => {
    room -= bytes;
    return room < 0 || at === BATCH.jobs;
  });
  return queue.slice(0, end === -1 ? undefined : end);
}

/**
 * Waits for these jobs with one request at a time, from the first call on and under that call's signal. A result is
 * undefined if it has to be asked for by itself, which also deals with outages and says what is wrong.
 */
function watchTogether(gateway: GatewayClient, ids: string[], token: string, waitS: number) {
  const waiting = new Map<string, (result?: Result) => void>();
  // Jobs with one idempotency key have one id.
  const results = new Map(
    [...new Set(ids)].map((id) => [id, new Promise<Result | undefined>((resolve) => waiting.set(id, resolve))]),
  );
  let isWatching = false;

  async function watch(signal: AbortSignal | undefined): Promise<void> {
    while (waiting.size > 0) {
      const call = { token, signal, body: { ids: [...waiting.keys()] }, heldMs: waitS * 1000 };
      for (const job of (await gateway.json(`/v1/jobs/lookup?wait=${waitS}`, lookupAnswerSchema, call)).jobs) {
        if ('state' in job && job.state !== 'finished') continue;
        waiting.get(job.id)?.('result' in job && hasAllContents(job.result) ? job.result : undefined);
        waiting.delete(job.id);
      }
    }
  }

  return (id: string, signal?: AbortSignal): Promise<Result | undefined> | undefined => {
    if (!isWatching) watch(signal).catch(() => waiting.forEach((resolve) => void resolve()));
    isWatching = true;
    return results.get(id);
  };
}
