import { ExecfleetError, type Identity, parseOrThrow, type Verification } from '@execfleet/protocol';
import type { FastifyInstance, FastifyReply, FastifyRequest, FastifySchema } from 'fastify';
import { type GatewayContext, sourcesFor } from '../context.ts';
import { activityOf } from '../history/activity.ts';
import { historyOf } from '../history/job-history.ts';
import { type IndexView, JobIndex } from '../history/job-index.ts';
import { listJobs, listTaggedJobs } from '../history/job-list.ts';
import { LogVerifier } from '../history/log-verifier.ts';
import { type Caller, callerOf, scopeOf, visibleSubject } from '../http/auth.ts';
import { closeSignal } from '../http/close-signal.ts';
import type { Turns } from '../limits/fair-scheduler.ts';
import { respondToQuery } from '../responses/json-response.ts';
import { activityQuerySchema, jobListQuerySchema } from './queries.ts';

const IDLE_MS = 10 * 60_000;

const SCHEMAS = {
  getIdentity: {
    operationId: 'getIdentity',
    summary: "Read the caller's subject, roles and capabilities",
    responses: { 200: 'Identity' },
    errors: [401, 503],
  },
  listJobs: {
    operationId: 'listJobs',
    summary: 'List jobs, newest first',
    request: { query: jobListQuerySchema },
    responses: { 200: 'JobList' },
    errors: [400, 401, 403, 503],
  },
  getJobHistory: {
    operationId: 'getJobHistory',
    summary: "Read a job's command and events",
    responses: { 200: 'JobHistory' },
    errors: [401, 404, 503],
  },
  getActivity: {
    operationId: 'getActivity',
    summary: 'Read throughput, depth and latency over time',
    request: { query: activityQuerySchema },
    responses: { 200: 'Activity' },
    errors: [400, 401, 503],
  },
  getVerification: {
    operationId: 'getVerification',
    summary: 'Check that the audit log is as it was signed',
    responses: { 200: 'Verification' },
    errors: [401, 403, 503],
  },
  restartVerification: {
    operationId: 'restartVerification',
    summary: 'Verify the audit log again from its first event',
    responses: { 200: 'Verification' },
    errors: [401, 403, 503],
  },
} satisfies Record<string, FastifySchema>;

export function addHistoryRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { draining } = context.drain;
  const indexes = new Map<string | undefined, { index: JobIndex; idle: NodeJS.Timeout }>();
  let verifier: LogVerifier | undefined;
  draining.addEventListener('abort', () => verifier?.end());

  function indexFor(caller: Caller): JobIndex {
    // A remote notary returns only what the caller's token may see, so each scope then needs an index of its own.
    const scope = context.notaryUrl === undefined ? undefined : scopeOf(caller);
    const held = indexes.get(scope) ?? {
      index: new JobIndex(scope, draining),
      idle: setTimeout(() => indexes.delete(scope), IDLE_MS).unref(),
    };
    indexes.set(scope, held);
    held.idle.refresh();
    return held.index;
  }

  app.get('/token', { schema: SCHEMAS.getIdentity }, async (request): Promise<Identity> => {
    const { sub, aud, roles = [], caps, exp } = callerOf(request).claims;
    return { subject: sub, namespace: aud, roles, capabilities: caps, expiresAt: new Date(exp * 1000).toISOString() };
  });

  const turnsFor = (reply: FastifyReply): Turns =>
    context.schedulers.cpu.turnsFor(callerOf(reply.request).claims.sub, closeSignal(reply));

  /** Scanning every row takes a while, so this resolves only when it is the caller's turn for the CPU. */
  async function viewInTurn(caller: Caller, turns: Turns): Promise<IndexView> {
    const view = await indexFor(caller).view(sourcesFor(context, caller));
    await turns.next();
    return view;
  }

  app.get('/jobs', { schema: SCHEMAS.listJobs }, async (request, reply) => {
    const [caller, query] = [callerOf(request), parseOrThrow(jobListQuerySchema, request.query, 'the query')];
    return respondToQuery(context, reply, async () => {
      const [turns, { tag }] = [turnsFor(reply), query];
      const view = await viewInTurn(caller, turns);
      if (tag === undefined) return listJobs(context, view, query, scopeOf(caller), turns);
      return listTaggedJobs(context, view, visibleSubject(caller, query.subject), { ...query, tag });
    });
  });

  app.get<{ Params: { id: string } }>('/jobs/:id/history', { schema: SCHEMAS.getJobHistory }, (request, reply) => {
    const caller = callerOf(request);
    return respondToQuery(context, reply, (share) =>
      historyOf(context, indexFor(caller), caller, request.params.id, share, turnsFor(reply)),
    );
  });

  app.get('/activity', { schema: SCHEMAS.getActivity }, async (request, reply) => {
    const [caller, { period }] = [callerOf(request), parseOrThrow(activityQuerySchema, request.query, 'the query')];
    return respondToQuery(context, reply, async () =>
      activityOf(await viewInTurn(caller, turnsFor(reply)), period, scopeOf(caller), Date.now()),
    );
  });

  app.get('/verification', { schema: SCHEMAS.getVerification }, verify);
  app.post('/verification', { schema: SCHEMAS.restartVerification }, verify);

  function verify(request: FastifyRequest): Promise<Verification> {
    const caller = callerOf(request);
    if (scopeOf(caller) !== undefined) {
      const message = "verifying reads every subject's events, and so takes a token with the auditor or operator role";
      throw new ExecfleetError('permission_denied', message);
    }
    if (request.method === 'POST' || !verifier) {
      verifier?.end();
      verifier = new LogVerifier(context.notaryPublicKey);
    }
    return verifier.report(sourcesFor(context, caller));
  }
}
