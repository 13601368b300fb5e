import { checkAgainstToken } from '@execfleet/policy';
import { type JobStatus, parseBounded, parseJob, parseOrThrow, type Revocation } from '@execfleet/protocol';
import { noSuchJob } from '@execfleet/store';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { type Caller, callerOf, type GatewayContext, requireOperator, runAs, scopeOf, untilClosed } from './context.ts';
import { jobQuerySchema, revocationRequestSchema, submitQuerySchema } from './queries.ts';

export function addJobRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { store, drain } = context;

  app.post('/jobs', async (request, reply) => {
    const caller = callerOf(request);
    const { waitForRoom } = parseOrThrow(submitQuerySchema, request.query, 'the query');
    const job = parseJob(request.body);
    checkAgainstToken(job, caller.claims);
    const { signal } = untilClosed(reply, drain.draining);
    const id = await store.admit({ job, ...caller }, { waitForRoomMs: waitForRoom * 1000, signal });
    return reply.code(202).header('location', `/v1/jobs/${id}`).send({ id });
  });

  app.post('/run', async (request, reply) => {
    const caller = callerOf(request);
    const job = parseJob(request.body);
    checkAgainstToken(job, caller.claims);
    return runAs(context, caller, reply, job);
  });

  app.get<{ Params: { id: string } }>('/jobs/:id', async (request, reply) => {
    const { wait } = parseOrThrow(jobQuerySchema, request.query, 'the query');
    return waitFor(await visibleTo(callerOf(request), request.params.id), wait, reply);
  });

  app.post<{ Params: { id: string } }>('/jobs/:id/cancel', async (request, reply) => {
    const caller = callerOf(request);
    const { wait } = parseOrThrow(jobQuerySchema, request.query, 'the query');
    const { id, subject } = await visibleTo(caller, request.params.id);
    if (subject !== caller.claims.sub) requireOperator(caller, "cancel another subject's job");
    const status = await waitFor(await store.cancel(id, caller.claims.sub), wait, reply);
    return reply.code(status.state === 'finished' ? 200 : 202).send(status);
  });

  app.post('/revocations', async (request): Promise<Revocation> => {
    const caller = callerOf(request);
    const { tokenId } = parseBounded(revocationRequestSchema, request.body, 'the body');
    if (tokenId !== caller.claims.jti) requireOperator(caller, 'revoke any token but itself');
    return { tokenId, jobs: await store.revoke(tokenId, caller.claims.sub) };
  });

  async function visibleTo(caller: Caller, id: string): Promise<JobStatus> {
    const status = await store.inspect(id);
    // Another subject's job looks exactly like none.
    if ((scopeOf(caller) ?? status.subject) !== status.subject) throw noSuchJob(id);
    return status;
  }

  async function waitFor(status: JobStatus, seconds: number, reply: FastifyReply): Promise<JobStatus> {
    if (status.state === 'finished' || seconds === 0) return status;
    const { id, subject } = status;
    const enough = untilClosed(reply, drain.draining);
    const timer = setTimeout(() => enough.abort(), seconds * 1000);
    try {
      return {
        id,
        state: 'finished',
        subject,
        result: await store.awaitResult(id, { subject, signal: enough.signal }),
      };
    } catch (error) {
      if (!enough.signal.aborted) throw error;
      return await store.inspect(id);
    } finally {
      clearTimeout(timer);
    }
  }
}
