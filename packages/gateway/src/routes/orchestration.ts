// Jobs by tag, callbacks and usage. The list of a tag's jobs is in history.ts, with the other lists.
import {
  parseBounded,
  parseOrThrow,
  secretRotationSchema,
  tagSelectionSchema,
  usageQuerySchema,
} from '@execfleet/protocol';
import type { FastifyInstance, FastifySchema } from 'fastify';
import { withBody } from '../bodies/receive-body.ts';
import type { GatewayContext } from '../context.ts';
import { callerOf, listedSubject, requireOperator, scopeOf, visibleSubject } from '../http/auth.ts';
import { respondToQuery } from '../responses/json-response.ts';

const SCHEMAS = {
  countJobs: {
    operationId: 'countJobs',
    summary: 'Count the jobs with a tag',
    request: { query: tagSelectionSchema },
    responses: { 200: 'JobCounts' },
    errors: [400, 401, 403, 503],
  },
  cancelJobs: {
    operationId: 'cancelJobs',
    summary: 'Cancel the jobs with a tag',
    request: { query: tagSelectionSchema },
    responses: { 200: 'TagCancellation' },
    errors: [400, 401, 403, 503],
  },
  getCallback: {
    operationId: 'getCallback',
    summary: "Read how far a job's callback has come",
    responses: { 200: 'CallbackStatus' },
    errors: [401, 404, 503],
  },
  getCallbackSecret: {
    operationId: 'getCallbackSecret',
    summary: "Read the secret that signs the caller's callbacks",
    responses: { 200: 'CallbackSecret' },
    errors: [401, 503],
  },
  rotateCallbackSecret: {
    operationId: 'rotateCallbackSecret',
    summary: "Replace the secret that signs the caller's callbacks",
    request: { body: 'SecretRotation' },
    responses: { 200: 'CallbackSecret' },
    errors: [400, 401, 429, 503],
  },
  getUsage: {
    operationId: 'getUsage',
    summary: 'Read what subjects have used, and their limits',
    request: { query: usageQuerySchema },
    responses: { 200: 'Usage' },
    errors: [400, 401, 403, 503],
  },
} satisfies Record<string, FastifySchema>;

export function addOrchestrationRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { store } = context;

  app.get('/jobs/count', { schema: SCHEMAS.countJobs }, async (request, reply) => {
    const { tag, subject } = parseOrThrow(tagSelectionSchema, request.query, 'the query');
    return respondToQuery(context, reply, () => store.countTagged(visibleSubject(callerOf(request), subject), tag));
  });

  app.post('/jobs/cancel', { schema: SCHEMAS.cancelJobs }, async (request, reply) => {
    const caller = callerOf(request);
    const { tag, subject = caller.claims.sub } = parseOrThrow(tagSelectionSchema, request.query, 'the query');
    if (subject !== caller.claims.sub) requireOperator(caller, "cancel another subject's jobs");
    return respondToQuery(context, reply, () => store.cancelTagged(subject, tag, caller.claims.sub));
  });

  app.get<{ Params: { id: string } }>('/jobs/:id/callback', { schema: SCHEMAS.getCallback }, async (request) =>
    store.callbackStatus(request.params.id, scopeOf(callerOf(request))),
  );

  // No role reads another subject's secret, with which it could forge that subject's callbacks.
  app.get('/callbacks/secret', { schema: SCHEMAS.getCallbackSecret }, async (request) => ({
    secret: await store.callbackSecret(callerOf(request).claims.sub),
  }));

  app.post('/callbacks/secret', { schema: SCHEMAS.rotateCallbackSecret }, (request, reply) =>
    withBody(context, reply, {}, async (body) => {
      const { secret } = parseBounded(secretRotationSchema, body, 'the body');
      return { secret: await store.rotateCallbackSecret(callerOf(request).claims, secret) };
    }),
  );

  app.get('/usage', { schema: SCHEMAS.getUsage }, async (request, reply) => {
    const query = parseOrThrow(usageQuerySchema, request.query, 'the query');
    const subject = listedSubject(callerOf(request), query);
    return respondToQuery(context, reply, () => store.usage({ ...query, subject }));
  });
}
