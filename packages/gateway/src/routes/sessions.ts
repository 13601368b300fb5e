// A session is opened, and its jobs are submitted, as any job is. These routes have the rest, and live input.
import { inputMessageSchema, parseBounded, parseOrThrow, type SessionStatus } from '@execfleet/protocol';
import { noSuchSession } from '@execfleet/store';
import type { FastifyInstance, FastifyReply, FastifySchema } from 'fastify';
import { withBody } from '../bodies/receive-body.ts';
import type { GatewayContext } from '../context.ts';
import { type Caller, callerOf, listedSubject, requireOperator, scopeOf } from '../http/auth.ts';
import { abortOnClose } from '../http/close-signal.ts';
import { holdMsOf } from '../http/proxies.ts';
import { respondToQuery } from '../responses/json-response.ts';
import { inputQuerySchema, sessionQuerySchema, sessionsQuerySchema } from './queries.ts';

const SCHEMAS = {
  listSessions: {
    operationId: 'listSessions',
    summary: 'List sessions',
    request: { query: sessionsQuerySchema },
    responses: { 200: 'Sessions' },
    errors: [400, 401, 403, 503],
  },
  getSession: {
    operationId: 'getSession',
    summary: 'Read a session',
    request: { query: sessionQuerySchema },
    responses: { 200: 'SessionStatus' },
    errors: [400, 401, 404, 503],
  },
  closeSession: {
    operationId: 'closeSession',
    summary: 'Close a session',
    responses: { 200: 'SessionStatus', 202: 'SessionStatus' },
    errors: [401, 403, 404, 503],
  },
  sendInput: {
    operationId: 'sendInput',
    summary: 'Send input or a signal to a job',
    request: { query: inputQuerySchema, body: 'InputMessage' },
    errors: [400, 401, 403, 404, 409, 429, 503],
  },
} satisfies Record<string, FastifySchema>;

type ById = { Params: { id: string } };

export function addSessionRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { store, drain, proxyTimeoutMs } = context;

  app.get('/sessions', { schema: SCHEMAS.listSessions }, (request, reply) => {
    const query = parseOrThrow(sessionsQuerySchema, request.query, 'the query');
    const subject = listedSubject(callerOf(request), query);
    return respondToQuery(context, reply, () => store.describeSessions({ ...query, subject }));
  });

  app.get<ById>('/sessions/:id', { schema: SCHEMAS.getSession }, async (request, reply) => {
    const { wait } = parseOrThrow(sessionQuerySchema, request.query, 'the query');
    const session = await readVisible(callerOf(request), request.params.id);
    return session.state === 'waiting' && wait > 0 ? awaitOpen(session, wait, reply) : session;
  });

  app.post<ById>('/sessions/:id/close', { schema: SCHEMAS.closeSession }, async (request, reply) => {
    const caller = callerOf(request);
    const { id, subject } = await readVisible(caller, request.params.id);
    if (subject !== caller.claims.sub) requireOperator(caller, "close another subject's session");
    await store.closeSession(id, caller.claims.sub);
    const session = await store.session(id);
    return reply.code(session.state === 'ended' ? 200 : 202).send(session);
  });

  // No role reaches another subject's job this way, since its input can run anything there.
  app.post<ById>('/jobs/:id/input', { schema: SCHEMAS.sendInput }, async (request, reply) => {
    const { waitForRoom } = parseOrThrow(inputQuerySchema, request.query, 'the query');
    await withBody(context, reply, {}, (body) => {
      const message = parseBounded(inputMessageSchema, body, 'the body');
      const { signal } = abortOnClose(reply, drain.draining);
      const waitForRoomMs = holdMsOf(reply, proxyTimeoutMs, waitForRoom);
      return store.sendInput(request.params.id, message, callerOf(request).claims, { waitForRoomMs, signal });
    });
    return {};
  });

  async function readVisible(caller: Caller, id: string): Promise<SessionStatus> {
    const session = await store.session(id);
    if ((scopeOf(caller) ?? session.subject) !== session.subject) throw noSuchSession(id);
    return session;
  }

  async function awaitOpen(
    { id, subject }: SessionStatus,
    seconds: number,
    reply: FastifyReply,
  ): Promise<SessionStatus> {
    const enough = abortOnClose(reply, drain.draining);
    const timer = setTimeout(() => enough.abort(), holdMsOf(reply, proxyTimeoutMs, seconds));
    return store
      .awaitSession(id, { subject, signal: enough.signal })
      .catch((error: unknown) => (enough.signal.aborted ? store.session(id) : Promise.reject(error)))
      .finally(() => clearTimeout(timer));
  }
}
