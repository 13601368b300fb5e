// Audits the jobs that the gateway refuses although their token is valid.
import { isExecfleetError, type JobError } from '@execfleet/protocol';
import { isUnauditedRefusal } from '@execfleet/store';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { TooManyBodiesError } from '../bodies/receive-body.ts';
import { SUBMITTING_ROUTES } from '../tracing.ts';
import { type AuthContext, callerOf, isIdentified } from './auth.ts';

export function auditRefusals(app: FastifyInstance, context: AuthContext): void {
  app.addHook('onError', async ({ method, routeOptions }, reply, error: unknown) => {
    if (method !== 'POST' || !SUBMITTING_ROUTES.has(routeOptions.url ?? '') || !isExecfleetError(error)) return;
    await auditRefusal(context, reply, error.toJSON(), error instanceof TooManyBodiesError);
  });
}

/** For a route that answers with an error and does not throw it. The refusal stands even if it cannot be audited. */
export async function auditRefusal(
  { store }: AuthContext,
  reply: FastifyReply,
  error: JobError,
  isGatewaysOwn = false,
): Promise<void> {
  const wasAccepted = reply.hasHeader('x-job-id');
  if (wasAccepted || !isIdentified(reply.request) || !(isGatewaysOwn || isUnauditedRefusal(error))) return;
  await store
    .auditRefusal(callerOf(reply.request).claims, error)
    .catch((failure: unknown) => reply.log.warn({ err: failure }, 'could not audit a refusal'));
}
