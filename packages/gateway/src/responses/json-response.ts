// JSON responses that may be large or slow to produce. Each is built and sent within its subject's share of memory.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { CHUNK_BYTES, isExecfleetError, MIB, messageOf } from '@execfleet/protocol';
import type { FastifyReply } from 'fastify';
import type { GatewayContext } from '../context.ts';
import { callerOf } from '../http/auth.ts';
import { closeSignal } from '../http/close-signal.ts';
import type { Share } from '../limits/budget.ts';
import { isOnePiece, jsonPieces } from './json-pieces.ts';
import { ResponseWriter } from './response-writer.ts';

const JSON_TYPE = 'application/json; charset=utf-8';
/** Memory for sending a file: one chunk as bytes, as base64, and in the socket's buffer. */
const FILE_WINDOW_BYTES = 4 * CHUNK_BYTES;
/** Memory for what a query reads: a page of the audit log, or a job's record. */
const QUERY_BYTES = 8 * MIB;

export interface PendingResponse {
  share: Share;
  /**
   * If the value is not ready within `ms`, sends status 200 and the headers, and then spaces to keep the connection
   * alive.
   */
  beginWithin(ms: number): void;
}

/**
 * Sends the value of `work`, with any status that it set. An error after the headers were sent aborts the connection.
 */
export function respondWithJson(
  context: GatewayContext,
  reply: FastifyReply,
  work: (pending: PendingResponse) => Promise<unknown>,
): Promise<void> {
  const closed = closeSignal(reply);
  return context.budgets.responses.use(callerOf(reply.request).claims.sub, closed, async (share) => {
    const writer = new ResponseWriter(context, reply, share);
    let early: NodeJS.Timeout | undefined;
    function beginEarly(): void {
      // Some proxies pass the headers on only with the first byte of the body.
      writer.beginUnbuffered(JSON_TYPE, ' ');
      writer.keepAlive(' ', context.heartbeatMs);
    }
    function beginWithin(ms: number): void {
      early = setTimeout(beginEarly, ms);
    }
    try {
      await send(writer, share, await work({ share, beginWithin }).finally(() => clearTimeout(early)), reply);
    } catch (error) {
      if (!writer.hasBegun) throw error;
      if (!isExecfleetError(error)) reply.log.error({ err: error }, 'an answer failed');
      else if (!closed.aborted) reply.log.info({ code: error.code, reason: messageOf(error) }, 'an answer was cut');
      writer.abort();
    }
  });
}

/**
 * For routes that read the audit log or the fleet's state. The reservation limits how many one subject runs at once.
 */
export function respondToQuery(
  context: GatewayContext,
  reply: FastifyReply,
  work: (share: Share) => Promise<unknown>,
): Promise<void> {
  return respondWithJson(context, reply, async ({ share }) => {
    await share.reserve(QUERY_BYTES);
    return work(share);
  });
}

async function send(writer: ResponseWriter, share: Share, value: unknown, reply: FastifyReply): Promise<void> {
  const whole = isOnePiece(value) ? JSON.stringify(value) : undefined;
  const { text, lazy } = whole === undefined ? await measure(value) : { text: Buffer.byteLength(whole), lazy: 0 };
  share.resize(text + (lazy > 0 ? FILE_WINDOW_BYTES : 0));
  // Content-Length lets a client detect a truncated response even over HTTP/1.0, which nginx uses by default.
  if (!writer.hasBegun) writer.begin({ 'content-type': JSON_TYPE, 'content-length': text + lazy });
  if (reply.request.method === 'HEAD') return writer.end();
  for (const piece of whole === undefined ? jsonPieces(value) : [whole]) {
    if (typeof piece === 'string') await writer.write(piece);
    else for await (const part of piece.read()) await writer.write(part);
  }
  writer.end();
}

/** The length of the value's JSON in bytes, with lazy text counted separately. */
async function measure(value: unknown): Promise<{ text: number; lazy: number }> {
  let [text, lazy, nextPause] = [0, 0, MIB];
  for (const piece of jsonPieces(value)) {
    if (typeof piece === 'string') text += Buffer.byteLength(piece);
    else lazy += piece.length;
    if (text < nextPause) continue;
    nextPause = text + MIB;
    await nextTurn();
  }
  return { text, lazy };
}
