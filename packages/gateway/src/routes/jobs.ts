import { checkAgainstToken } from '@execfleet/policy';
import { hasAllContents, parseBounded, parseJobWithContents, parseOrThrow, type Revocation } from '@execfleet/protocol';
import type { Peek } from '@execfleet/store';
import type { FastifyInstance, FastifyReply, FastifySchema } from 'fastify';
import { withBody } from '../bodies/receive-body.ts';
import type { GatewayContext } from '../context.ts';
import { callerOf, listedSubject, peekVisibleJob, requireOperator } from '../http/auth.ts';
import { abortOnClose } from '../http/close-signal.ts';
import { holdMsOf } from '../http/proxies.ts';
import { Budget, type Share } from '../limits/budget.ts';
import { BYTES, respondWithBytes } from '../responses/bytes-response.ts';
import { openCollectedFile } from '../responses/collected-file.ts';
import { readJobStatus } from '../responses/job-status.ts';
import { respondToQuery, respondWithJson } from '../responses/json-response.ts';
import { traceOf } from '../tracing.ts';
import { addManyJobsRoutes } from './many-jobs.ts';
import { addOrchestrationRoutes } from './orchestration.ts';
import {
  fileQuerySchema,
  jobQuerySchema,
  revocationRequestSchema,
  subjectsQuerySchema,
  submitHeadersSchema,
  submitQuerySchema,
} from './queries.ts';
import { awaitRun, submitRun } from './run.ts';

/**
 * Behind a proxy, /v1/run sends its headers with the job's id after this long. That is safe because its status is 200
 * however the job ends.
 */
const RUN_HOLD_MS = 1000;

const SCHEMAS = {
  submitJob: {
    operationId: 'submitJob',
    summary: 'Submit a job',
    request: { query: submitQuerySchema, headers: submitHeadersSchema, body: 'Job' },
    responses: { 202: 'Accepted' },
    errors: [400, 401, 403, 409, 413, 429, 503],
  },
  runJob: {
    operationId: 'runJob',
    summary: 'Submit a job, and wait for its result',
    request: { body: 'Job' },
    responses: { 200: 'Result' },
    errors: [400, 401, 403, 409, 413, 429, 503],
  },
  getJob: {
    operationId: 'getJob',
    summary: 'Read a job',
    request: { query: jobQuerySchema },
    responses: { 200: 'JobStatus' },
    errors: [400, 401, 404, 503],
  },
  cancelJob: {
    operationId: 'cancelJob',
    summary: 'Cancel a job',
    request: { query: jobQuerySchema },
    responses: { 200: 'JobStatus', 202: 'JobStatus' },
    errors: [400, 401, 403, 404, 503],
  },
  revokeToken: {
    operationId: 'revokeToken',
    summary: 'Revoke a token',
    request: { body: 'RevocationRequest' },
    responses: { 200: 'Revocation' },
    errors: [400, 401, 403, 503],
  },
  listWorkspaces: {
    operationId: 'listWorkspaces',
    summary: 'List workspaces',
    request: { query: subjectsQuerySchema },
    responses: { 200: 'Workspaces' },
    errors: [400, 401, 403, 503],
  },
  getJobFile: {
    operationId: 'getJobFile',
    summary: 'Read one file that a job collected',
    request: { query: fileQuerySchema },
    responses: { 200: BYTES },
    errors: [400, 401, 403, 404, 503],
  },
} satisfies Record<string, FastifySchema>;

export function addJobRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { store, drain, files } = context;
  // A cancel reads the result if the job has just ended, which takes memory. So a subject gets four cancels at a time.
  const cancels = new Budget(8);
  const holdMs = (reply: FastifyReply, seconds: number): number => holdMsOf(reply, context.proxyTimeoutMs, seconds);

  addManyJobsRoutes(app, context);
  addOrchestrationRoutes(app, context);

  app.post('/jobs', { schema: SCHEMAS.submitJob }, async (request, reply) => {
    const caller = callerOf(request);
    const { waitForRoom, live } = parseOrThrow(submitQuerySchema, request.query, 'the query');
    const { prefer: waitS } = parseOrThrow(submitHeadersSchema, request.headers, 'the headers');
    const { signal } = abortOnClose(reply, drain.draining);
    const { id, shortResult } = await withBody(context, reply, { hasInputs: true }, async (body) => {
      const parsedJob = parseJobWithContents(body);
      checkAgainstToken(parsedJob.job, caller.claims);
      const submission = { ...parsedJob, ...caller };
      const options = { waitForRoomMs: holdMs(reply, waitForRoom), live, signal, trace: traceOf(request) };
      if (waitS > 0) return store.admitAwaited(submission, options);
      return { id: await store.admit(submission, options), shortResult: undefined };
    });
    reply.code(202).header('location', `/v1/jobs/${id}`).header('x-job-id', id);
    if (!shortResult) return reply.send({ id });
    // The job has been accepted whatever becomes of this, and its own route says what is wrong with a result.
    const coming = shortResult(holdMs(reply, waitS), signal).catch(() => undefined);
    return respondWithJson(context, reply, async ({ beginWithin }) => {
      // So that the caller has the id even if the connection is lost.
      beginWithin(0);
      const result = await coming;
      return { id, result: result && hasAllContents(result) ? result : undefined };
    });
  });

  app.post('/run', { schema: SCHEMAS.runJob }, async (request, reply) => {
    const id = await withBody(context, reply, { hasInputs: true }, (body) => {
      const parsedJob = parseJobWithContents(body);
      checkAgainstToken(parsedJob.job, callerOf(request).claims);
      return submitRun(context, reply, parsedJob);
    });
    return respondWithJson(context, reply, async (pending) =>
      files.addTo(await awaitRun(context, reply, id, pending, RUN_HOLD_MS)),
    );
  });

  app.get<{ Params: { id: string } }>('/jobs/:id', { schema: SCHEMAS.getJob }, async (request, reply) => {
    const { wait } = parseOrThrow(jobQuerySchema, request.query, 'the query');
    const job = await peekVisibleJob(context, callerOf(request), request.params.id);
    return respondWithJson(context, reply, async ({ share }) => read(await waitFor(job, wait, reply), share));
  });

  app.post<{ Params: { id: string } }>('/jobs/:id/cancel', { schema: SCHEMAS.cancelJob }, async (request, reply) => {
    const caller = callerOf(request);
    const { wait } = parseOrThrow(jobQuerySchema, request.query, 'the query');
    const { id, subject } = await peekVisibleJob(context, caller, request.params.id);
    if (subject !== caller.claims.sub) requireOperator(caller, "cancel another subject's job");
    await cancels.use(caller.claims.sub, drain.forcedStop, async (share) => {
      await share.reserve(1);
      if ((await store.peek(id)).state !== 'finished') await store.cancel(id, caller.claims.sub);
    });
    return respondWithJson(context, reply, async ({ share }) => {
      const job = await waitFor(await peekVisibleJob(context, caller, id), wait, reply);
      reply.code(job.state === 'finished' ? 200 : 202);
      return read(job, share);
    });
  });

  app.post('/revocations', { schema: SCHEMAS.revokeToken }, (request, reply) =>
    withBody(context, reply, {}, async (body): Promise<Revocation> => {
      const caller = callerOf(request);
      const { tokenId } = parseBounded(revocationRequestSchema, body, 'the body');
      if (tokenId !== caller.claims.jti) requireOperator(caller, 'revoke any token but itself');
      return { tokenId, jobs: await store.revoke(tokenId, caller.claims.sub) };
    }),
  );

  app.get('/workspaces', { schema: SCHEMAS.listWorkspaces }, (request, reply) => {
    const query = parseOrThrow(subjectsQuerySchema, request.query, 'the query');
    const subject = listedSubject(callerOf(request), query);
    return respondToQuery(context, reply, () => store.describeWorkspaces({ ...query, subject }));
  });

  app.get<{ Params: { id: string } }>(
    '/jobs/:id/file',
    { schema: SCHEMAS.getJobFile, exposeHeadRoute: false },
    async (request, reply) => {
      const [caller, { path }] = [callerOf(request), parseOrThrow(fileQuerySchema, request.query, 'the query')];
      const job = await peekVisibleJob(context, caller, request.params.id);
      return respondWithBytes(context, reply, (share) => openCollectedFile(store, caller, job, path, share));
    },
  );

  async function read(job: Peek, share: Share): Promise<object> {
    const status = await readJobStatus(store, job, share);
    return status.state === 'finished' ? { ...status, result: await files.addTo(status.result) } : status;
  }

  async function waitFor(job: Peek, seconds: number, reply: FastifyReply): Promise<Peek> {
    reply.header('x-job-id', job.id);
    if (job.state === 'finished' || seconds === 0) return job;
    const enough = abortOnClose(reply, drain.draining);
    const timer = setTimeout(() => enough.abort(), holdMs(reply, seconds));
    try {
      return await store.awaitEnd(job, enough.signal);
    } catch (error) {
      if (!enough.signal.aborted) throw error;
      return await store.peek(job.id);
    } finally {
      clearTimeout(timer);
    }
  }
}
