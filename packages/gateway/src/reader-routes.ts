import {
  ExecfleetError,
  groupSchema,
  groupStepSchema,
  isExecfleetError,
  type Page,
  parseOrThrow,
  STREAMS,
} from '@execfleet/protocol';
import { deleteGroup, replay, stepGroup } from '@execfleet/sdk/streams';
import { type OwnedGroup, startChore } from '@execfleet/store';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import {
  type Caller,
  callerOf,
  checkStillGood,
  type GatewayContext,
  scopeOf,
  sourcesFor,
  untilClosed,
} from './context.ts';
import { sendEvents } from './event-stream.ts';
import { lastEventIdSchema, STREAM_QUERIES } from './queries.ts';

/** Each one that follows holds a Redis connection. */
const MAX_STREAMS_PER_SUBJECT = 16;
const RECHECK_MS = 1000;

export function addReaderRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { store, drain } = context;
  const streams = new Map<string, number>();

  app.get('/status', async (request) => {
    const [status, scope] = [await store.status(), scopeOf(callerOf(request))];
    const visible = Object.entries(status.waitingBySubject).filter(([subject]) => (scope ?? subject) === subject);
    return { ...status, waitingBySubject: Object.fromEntries(visible) };
  });

  for (const name of STREAMS) {
    app.get(`/${name}`, (request, reply) => {
      const caller = callerOf(request);
      const query = parseOrThrow(STREAM_QUERIES[name], request.query, 'the query');
      const last = parseOrThrow(lastEventIdSchema, request.headers['last-event-id'] || undefined, 'Last-Event-ID');
      const reading = { ...query, after: last ?? query.after, scope: scopeOf(caller) };
      return stream(caller, reply, (signal) => replay(sourcesFor(context, caller), name, { ...reading, signal }));
    });
  }

  app.post('/groups/:stream/:group', (request) => {
    const step = parseOrThrow(groupStepSchema, request.body, 'the body');
    return stepGroup(sourcesFor(context, callerOf(request)), groupIn(request), step);
  });

  app.delete('/groups/:stream/:group', (request) => deleteGroup(store, groupIn(request)).then(() => ({})));

  async function stream(
    caller: Caller,
    reply: FastifyReply,
    read: (signal: AbortSignal) => AsyncIterable<Page>,
  ): Promise<void> {
    const { sub } = caller.claims;
    const open = streams.get(sub) ?? 0;
    if (open >= MAX_STREAMS_PER_SUBJECT)
      throw new ExecfleetError('queue_full', `a subject may have ${open} streams open at most`);
    streams.set(sub, open + 1);

    // A stream does not outlast its token.
    const stop = untilClosed(reply, drain.draining);
    const recheck = startChore(
      RECHECK_MS,
      () => checkStillGood(context, caller),
      (error) => isExecfleetError(error, 'unauthenticated') && stop.abort(error),
    );
    await sendEvents(reply, read(stop.signal), stop.signal);

    void recheck.stop();
    const left = (streams.get(sub) ?? 1) - 1;
    if (left === 0) streams.delete(sub);
    else streams.set(sub, left);
  }
}

function groupIn(request: FastifyRequest): OwnedGroup {
  return {
    ...parseOrThrow(groupSchema, { ...Object(request.params) }, 'the path'),
    subject: scopeOf(callerOf(request)),
  };
}
