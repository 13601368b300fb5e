import { ExecfleetError, type Identity, parseOrThrow } from '@execfleet/protocol';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { type Caller, callerOf, type GatewayContext, scopeOf, sourcesFor } from '../context.ts';
import { activityQuerySchema, jobListQuerySchema } from '../queries.ts';
import { activityOf } from './activity.ts';
import { historyOf } from './job-history.ts';
import { JobIndex } from './job-index.ts';
import { listJobs } from './job-list.ts';
import { LogCheck } from './log-check.ts';

const IDLE_MS = 10 * 60_000;

export function addHistoryRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { draining } = context.drain;
  const indexes = new Map<string | undefined, { index: JobIndex; idle: NodeJS.Timeout }>();
  let check: LogCheck | undefined;
  draining.addEventListener('abort', () => check?.end());

  function indexFor(caller: Caller): JobIndex {
    // A notary gives each caller only what its token may see, so those readings cannot be shared.
    const scope = context.notaryUrl === undefined ? undefined : scopeOf(caller);
    const held = indexes.get(scope) ?? {
      index: new JobIndex(scope, draining),
      idle: setTimeout(() => indexes.delete(scope), IDLE_MS).unref(),
    };
    indexes.set(scope, held);
    held.idle.refresh();
    return held.index;
  }

  app.get('/token', async (request): Promise<Identity> => {
    const { sub, aud, roles = [], exp } = callerOf(request).claims;
    return { subject: sub, namespace: aud, roles, expiresAt: new Date(exp * 1000).toISOString() };
  });

  app.get('/jobs', async (request) => {
    const [caller, query] = [callerOf(request), parseOrThrow(jobListQuerySchema, request.query, 'the query')];
    return listJobs(context, await indexFor(caller).view(sourcesFor(context, caller)), query, scopeOf(caller));
  });

  app.get<{ Params: { id: string } }>('/jobs/:id/history', (request) => {
    const caller = callerOf(request);
    return historyOf(context, indexFor(caller), caller, request.params.id);
  });

  app.get('/activity', async (request) => {
    const [caller, { period }] = [callerOf(request), parseOrThrow(activityQuerySchema, request.query, 'the query')];
    return activityOf(await indexFor(caller).view(sourcesFor(context, caller)), period, scopeOf(caller), Date.now());
  });

  app.route({
    method: ['GET', 'POST'],
    url: '/verification',
    handler(request: FastifyRequest) {
      const caller = callerOf(request);
      if (scopeOf(caller) !== undefined) {
        const message =
          "verifying reads every subject's events, and so takes a token with the auditor or operator role";
        throw new ExecfleetError('permission_denied', message);
      }
      if (request.method === 'POST' || !check) {
        check?.end();
        check = new LogCheck(context.notaryPublicKey);
      }
      return check.report(sourcesFor(context, caller));
    },
  });
}
