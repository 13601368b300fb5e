import { groupSchema, groupStepSchema, parseBounded, parseOrThrow, STREAMS } from '@execfleet/protocol';
import { deleteGroup, replay, stepGroup } from '@execfleet/sdk/streams';
import type { OwnedGroup } from '@execfleet/store';
import type { FastifyInstance, FastifyReply, FastifyRequest, FastifySchema } from 'fastify';
import { withBody } from '../bodies/receive-body.ts';
import { type GatewayContext, sourcesFor } from '../context.ts';
import { callerOf, peekVisibleJob, scopeOf } from '../http/auth.ts';
import type { Share } from '../limits/budget.ts';
import type { StreamKind } from '../limits/open-streams.ts';
import { type Events, outputEvents, pageEvents, sendEvents } from '../responses/event-stream.ts';
import { respondToQuery, respondWithJson } from '../responses/json-response.ts';
import { lastEventIdSchema, outputQuerySchema, STREAM_QUERIES } from './queries.ts';

const EVENT_STREAM = { mediaType: 'text/event-stream' };

const SCHEMAS = {
  getStatus: {
    operationId: 'getStatus',
    summary: 'Read the queue and the workers',
    responses: { 200: 'FleetStatus' },
    errors: [401, 503],
  },
  streamAudit: {
    operationId: 'streamAudit',
    summary: "Read the caller's audit events",
    request: { query: STREAM_QUERIES.audit },
    responses: { 200: EVENT_STREAM },
    errors: [400, 401, 429],
  },
  streamResults: {
    operationId: 'streamResults',
    summary: "Read the caller's results",
    request: { query: STREAM_QUERIES.results },
    responses: { 200: EVENT_STREAM },
    errors: [400, 401, 429],
  },
  streamJobOutput: {
    operationId: 'streamJobOutput',
    summary: "Follow a job's output",
    request: { query: outputQuerySchema },
    responses: { 200: EVENT_STREAM },
    errors: [400, 401, 404, 429, 503],
  },
  stepGroup: {
    operationId: 'stepGroup',
    summary: 'Acknowledge and take entries',
    request: { path: groupSchema, body: 'GroupStep' },
    responses: { 200: 'Taken' },
    errors: [400, 401, 410, 429, 503],
  },
  deleteGroup: {
    operationId: 'deleteGroup',
    summary: 'Delete a consumer group',
    request: { path: groupSchema },
    errors: [401, 404, 503],
  },
} satisfies Record<string, FastifySchema>;

export function addStreamRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { store, drain } = context;

  app.get('/status', { schema: SCHEMAS.getStatus }, (request, reply) =>
    respondToQuery(context, reply, () => store.status(scopeOf(callerOf(request)))),
  );

  for (const name of STREAMS) {
    const schema = { audit: SCHEMAS.streamAudit, results: SCHEMAS.streamResults }[name];
    app.get(`/${name}`, { schema }, (request, reply) => {
      const caller = callerOf(request);
      const query = parseOrThrow(STREAM_QUERIES[name], request.query, 'the query');
      const reading = { ...query, after: lastEventIdOf(request) ?? query.after, scope: scopeOf(caller) };
      return stream('streams', reply, (signal, share) =>
        pageEvents(replay(sourcesFor(context, caller, share), name, { ...reading, signal })),
      );
    });
  }

  app.get<{ Params: { id: string } }>(
    '/jobs/:id/output',
    { schema: SCHEMAS.streamJobOutput },
    async (request, reply) => {
      const caller = callerOf(request);
      const query = parseOrThrow(outputQuerySchema, request.query, 'the query');
      const reading = { ...query, after: lastEventIdOf(request) ?? query.after };
      const { id, subject } = await peekVisibleJob(context, caller, request.params.id);
      return stream('outputs', reply, (signal, reservation) =>
        outputEvents(store.output(id, { ...reading, subject, signal, reservation, isSwept: true })),
      );
    },
  );

  app.post('/groups/:stream/:group', { schema: SCHEMAS.stepGroup }, async (request, reply) => {
    const step = await withBody(context, reply, {}, async (body) => parseBounded(groupStepSchema, body, 'the body'));
    return respondWithJson(context, reply, ({ share }) =>
      stepGroup(sourcesFor(context, callerOf(request), share), groupIn(request), step),
    );
  });

  app.delete('/groups/:stream/:group', { schema: SCHEMAS.deleteGroup }, (request) =>
    deleteGroup(store, groupIn(request)).then(() => ({})),
  );

  function stream(
    kind: StreamKind,
    reply: FastifyReply,
    read: (signal: AbortSignal, share: Share) => AsyncIterable<Events>,
  ): Promise<void> {
    return context.openStreams.hold(context, reply, { kind, until: drain.draining }, (stopped, share) =>
      sendEvents(context, reply, share, read(stopped, share), stopped),
    );
  }
}

function lastEventIdOf({ headers }: FastifyRequest): number | undefined {
  return parseOrThrow(lastEventIdSchema, headers['last-event-id'] || undefined, 'Last-Event-ID');
}

function groupIn(request: FastifyRequest): OwnedGroup {
  return {
    ...parseOrThrow(groupSchema, { ...Object(request.params) }, 'the path'),
    subject: scopeOf(callerOf(request)),
  };
}
