import { auditEventSchema, ExecfleetError, isExecfleetError, parseOrThrow } from '@execfleet/protocol';
import { startChore } from '@execfleet/store';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { type Caller, callerOf, checkStillGood, type GatewayContext, scopeOf, untilClosed } from './context.ts';
import { type StreamEntry, sendEvents } from './event-stream.ts';
import { auditQuerySchema, streamQuerySchema } from './queries.ts';

/** Each one that follows holds a Redis connection. */
const MAX_STREAMS_PER_SUBJECT = 16;
const RECHECK_MS = 1000;

export function addReaderRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { store } = context;
  const streams = new Map<string, number>();

  app.get('/status', async (request) => {
    const [status, scope] = [await store.status(), scopeOf(callerOf(request))];
    const visible = Object.entries(status.waitingBySubject).filter(([subject]) => (scope ?? subject) === subject);
    return { ...status, waitingBySubject: Object.fromEntries(visible) };
  });

  app.get('/audit', (request, reply) => {
    const { from, follow } = parseOrThrow(auditQuerySchema, request.query, 'the query');
    const scope = scopeOf(callerOf(request));
    return stream(callerOf(request), reply, async function* (signal) {
      for await (const json of store.readAudit({ from, follow, signal })) {
        const { seq, payload } = auditEventSchema.parse(JSON.parse(json));
        if (scope === undefined || payload.subject === scope) yield { id: seq, json };
      }
    });
  });

  app.get('/results', (request, reply) => {
    const { follow } = parseOrThrow(streamQuerySchema, request.query, 'the query');
    const subject = scopeOf(callerOf(request));
    return stream(callerOf(request), reply, async function* (signal) {
      for await (const result of store.readResults({ subject, follow, signal })) yield { json: JSON.stringify(result) };
    });
  });

  async function stream(
    { token, claims }: Caller,
    reply: FastifyReply,
    read: (signal: AbortSignal) => AsyncIterable<StreamEntry>,
  ): Promise<void> {
    const open = streams.get(claims.sub) ?? 0;
    if (open >= MAX_STREAMS_PER_SUBJECT)
      throw new ExecfleetError('queue_full', `a subject may have ${open} streams open at most`);
    streams.set(claims.sub, open + 1);

    // A stream does not outlast its token.
    const stop = new AbortController();
    const recheck = startChore(
      RECHECK_MS,
      () => checkStillGood(context, { token, claims }),
      (error) => isExecfleetError(error, 'unauthenticated') && stop.abort(error),
    );
    const closed = untilClosed(reply);
    closed.addEventListener('abort', () => stop.abort(closed.reason));
    if (closed.aborted) stop.abort(closed.reason);
    async function* entries(): AsyncGenerator<StreamEntry> {
      yield* read(stop.signal);
      stop.signal.throwIfAborted();
    }
    await sendEvents(reply, entries(), stop.signal);

    recheck.stop();
    const left = (streams.get(claims.sub) ?? 1) - 1;
    if (left === 0) streams.delete(claims.sub);
    else streams.set(claims.sub, left);
  }
}
