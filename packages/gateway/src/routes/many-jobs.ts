// Submits or reads many jobs in one request, with an answer for each.
import { setTimeout as delay } from 'node:timers/promises';
import { checkAgainstToken } from '@execfleet/policy';
import {
  type BatchAnswer,
  batchRequestSchema,
  bytesOf,
  CHUNK_BYTES,
  type JobError,
  jobErrorFrom,
  KIB,
  lookupRequestSchema,
  MIB,
  parseJobWithContents,
  parseOrThrow,
} from '@execfleet/protocol';
import { noSuchJob, type Peek } from '@execfleet/store';
import type { FastifyInstance, FastifyReply, FastifySchema } from 'fastify';
import { reserveInTime, withBody } from '../bodies/receive-body.ts';
import type { GatewayContext } from '../context.ts';
import { callerOf, scopeOf } from '../http/auth.ts';
import { abortOnClose, closeSignal } from '../http/close-signal.ts';
import { holdMsOf } from '../http/proxies.ts';
import { auditRefusal } from '../http/refusals.ts';
import { Budget, type Share } from '../limits/budget.ts';
import { respondWithJson } from '../responses/json-response.ts';
import { traceOf } from '../tracing.ts';
import { lookupQuerySchema, submitQuerySchema } from './queries.ts';

/** A longer job takes milliseconds to validate, and waits for its subject's turn. */
const CHEAP_JOB_LENGTH = 32 * KIB;
/** The memory that waiting for one job takes. */
const BYTES_PER_ID = KIB;

/** Once one job has ended, others that end this soon go in the same answer. */
const LINGER_MS = 20;
/** In case the message that a job has ended was missed. */
const LOOK_ANYWAY_MS = 10_000;

/** How much an answer's results may take, and how much may be read at once on top of that, by their estimates. */
const ANSWER_BYTES = 4 * MIB;
const READING_BYTES = 18 * MIB;

const DOES_NOT_FIT: JobError = {
  code: 'too_large',
  message: 'the job has ended, but its result does not fit in this answer; read it with GET /v1/jobs/ID',
};

const SCHEMAS = {
  submitJobs: {
    operationId: 'submitJobs',
    summary: 'Submit many jobs, in order',
    request: { query: submitQuerySchema, body: 'BatchRequest' },
    responses: { 200: 'BatchAnswer' },
    errors: [400, 401, 413, 429, 503],
  },
  lookUpJobs: {
    operationId: 'lookUpJobs',
    summary: 'Read many jobs',
    request: { query: lookupQuerySchema, body: 'LookupRequest' },
    responses: { 200: 'LookupAnswer' },
    errors: [400, 401, 413, 429, 503],
  },
} satisfies Record<string, FastifySchema>;

export function addManyJobsRoutes(app: FastifyInstance, context: GatewayContext): void {
  // One look at a thousand jobs keeps Redis busy for milliseconds, so a subject gets two at a time.
  const peeks = new Budget(4);

  app.post('/jobs/batch', { schema: SCHEMAS.submitJobs }, async (request, reply) => {
    const query = parseOrThrow(submitQuerySchema, request.query, 'the query');
    const jobs = await withBody(context, reply, {}, (body) =>
      submitInOrder(context, reply, parseOrThrow(batchRequestSchema, body, 'the body').jobs, query),
    );
    return respondWithJson(context, reply, async () => ({ jobs }));
  });

  app.post('/jobs/lookup', { schema: SCHEMAS.lookUpJobs }, async (request, reply) => {
    const { wait } = parseOrThrow(lookupQuerySchema, request.query, 'the query');
    const subject = callerOf(request).claims.sub;
    const { ids } = await withBody(context, reply, {}, async (body) =>
      parseOrThrow(lookupRequestSchema, body, 'the body'),
    );
    const peek = (): Promise<(Peek | undefined)[]> =>
      peeks.use(subject, closeSignal(reply), (share) => share.reserve(1).then(() => context.store.peekMany(ids)));
    return context.budgets.bodies.use(subject, closeSignal(reply), async (held) => {
      await reserveInTime(held, ids.length * BYTES_PER_ID);
      const jobs = await peekOnceAnyHasEnded(context, reply, peek, holdMsOf(reply, context.proxyTimeoutMs, wait));
      return respondWithJson(context, reply, async ({ share }) => ({ jobs: await readAll(context, ids, jobs, share) }));
    });
  });
}

async function submitInOrder(
  context: GatewayContext,
  reply: FastifyReply,
  jobs: unknown[],
  { waitForRoom, live }: { waitForRoom: number; live: boolean },
): Promise<BatchAnswer['jobs']> {
  const { store, drain, schedulers, proxyTimeoutMs } = context;
  const [caller, trace] = [callerOf(reply.request), traceOf(reply.request)];
  const { signal } = abortOnClose(reply, drain.draining);
  const deadline = performance.now() + holdMsOf(reply, proxyTimeoutMs, waitForRoom);
  const answers: BatchAnswer['jobs'] = [];
  for (const written of jobs) {
    try {
      signal.throwIfAborted();
      if (JSON.stringify(written).length > CHEAP_JOB_LENGTH)
        await schedulers.cpu.waitForTurn(caller.claims.sub, closeSignal(reply));
      const parsedJob = parseJobWithContents(written);
      checkAgainstToken(parsedJob.job, caller.claims);
      const waitForRoomMs = waitForRoom && Math.max(deadline - performance.now(), 1);
      answers.push({ id: await store.admit({ ...parsedJob, ...caller }, { waitForRoomMs, live, signal, trace }) });
    } catch (thrown) {
      const error = jobErrorFrom(thrown);
      // The later jobs are not tried, so that the caller can send them again without any having overtaken this one.
      if (error.code === 'unavailable' || (error.code === 'queue_full' && !error.lasting))
        return jobs.map((_, at) => answers[at] ?? { error });
      await auditRefusal(context, reply, error);
      answers.push({ error });
    }
  }
  return answers;
}

/** Another subject's job is undefined, like one that does not exist. Either ends the wait. */
async function peekOnceAnyHasEnded(
  { store, drain }: GatewayContext,
  reply: FastifyReply,
  peek: () => Promise<(Peek | undefined)[]>,
  waitMs: number,
): Promise<(Peek | undefined)[]> {
  const scope = scopeOf(callerOf(reply.request));
  const { signal } = abortOnClose(reply, drain.draining);
  for (const deadline = performance.now() + waitMs; ; await delay(LINGER_MS)) {
    const jobs = (await peek()).map((job) => ((scope ?? job?.subject) === job?.subject ? job : undefined));
    const unfinished = jobs.filter((job): job is Peek => job !== undefined && job.state !== 'finished');
    const leftMs = deadline - performance.now();
    if (unfinished.length < Math.max(jobs.length, 1) || leftMs <= 0 || signal.aborted) return jobs;
    await store.awaitAnyEnd(unfinished, peek, Math.min(leftMs, LOOK_ANYWAY_MS), signal);
  }
}

async function readAll({ store }: GatewayContext, ids: string[], jobs: (Peek | undefined)[], share: Share) {
  const answers: object[] = ids.map((id, at) => {
    const job = jobs[at];
    if (!job) return { id, error: noSuchJob(id).toJSON() };
    return job.state === 'finished' ? { id, error: DOES_NOT_FIT } : { id, state: job.state, subject: job.subject };
  });
  let room = ANSWER_BYTES;

  async function read({ id, subject }: Peek): Promise<object> {
    const status = await store.inspect(id);
    // Access was checked against the subject in the earlier read.
    if (status.state !== 'finished' || status.subject !== subject) throw noSuchJob(id);
    const fileBytes = bytesOf(status.result);
    const hasSmallFiles = fileBytes <= CHUNK_BYTES;
    // A result that is left out takes room too, or one request could have gigabytes read for nothing.
    room -= JSON.stringify(status).length + (hasSmallFiles ? 2 * fileBytes : 0);
    return hasSmallFiles && room >= 0 ? store.withFiles(status) : { id, error: DOES_NOT_FIT };
  }

  const groups = groupsToRead(jobs);
  if (groups.length > 0) await share.reserve(ANSWER_BYTES + READING_BYTES);
  for (const group of groups) {
    if (room < CHUNK_BYTES) break;
    const reads = group.map(async ([at, job]) => {
      answers[at] = await read(job).catch((error: unknown) => ({ id: job.id, error: jobErrorFrom(error) }));
    });
    await Promise.all(reads);
  }
  return answers;
}

/** The finished jobs with their places, in groups that are each small enough to be read at once. */
function groupsToRead(jobs: (Peek | undefined)[]): [number, Peek][][] {
  const groups: [number, Peek][][] = [];
  let room = 0;
  for (const [at, job] of jobs.entries()) {
    if (job?.state !== 'finished' || job.resultBytes > READING_BYTES) continue;
    if (job.resultBytes > room) {
      groups.push([]);
      room = READING_BYTES;
    }
    groups.at(-1)?.push([at, job]);
    room -= job.resultBytes;
  }
  return groups;
}
