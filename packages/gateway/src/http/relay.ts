// Passes one HTTP request on over a connection of its own, and the answer back. A WebSocket works too.
import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { KIB } from '@execfleet/protocol';

/** These are about one connection, and so is each that `connection` names. See RFC 9110, section 7.6.1. */
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-connection', 'te', 'trailer', 'transfer-encoding', 'upgrade'];

/** What a client may send before its upgrade has been accepted. */
const MAX_EARLY_BYTES = 64 * KIB;

export interface Exchange {
  request: IncomingMessage;
  /** To send in place of the request's own. */
  headers: IncomingHttpHeaders;
  response: ServerResponse;
}

/** Resolves when the exchange is over. */
export async function relay(
  { request, headers, response }: Exchange,
  connect: () => Duplex,
  signal: AbortSignal,
): Promise<void> {
  const { method, url: path } = request;
  const { upgrade, 'transfer-encoding': encoding } = headers;
  const isUpgrade = upgrade !== undefined && /\bupgrade\b/i.test(headers.connection ?? '');
  const own = isUpgrade
    ? { connection: 'upgrade', upgrade }
    : { connection: 'close', ...(encoding && { 'transfer-encoding': encoding }) };
  const inside = connect().on('error', () => {});
  const takeEarly = isUpgrade ? holdEarlyBytes(request.socket) : undefined;
  try {
    const outgoing = httpRequest({
      method,
      path,
      signal,
      headers: { ...own, ...endToEnd(headers) },
      createConnection: () => inside,
    });
    const [answer, head] = await new Promise<[IncomingMessage, Buffer?]>((resolve, reject) => {
      outgoing.on('error', reject).once('response', (incoming) => resolve([incoming]));
      outgoing.once('upgrade', (incoming, _, first) => resolve([incoming, first]));
      if (isUpgrade) outgoing.end();
      else request.pipe(outgoing);
    });
    const { statusCode = 0 } = answer;
    if (head ? !isUpgrade : statusCode < 200) throw new Error(`its answer has the status ${statusCode}, unasked`);
    try {
      response.writeHead(statusCode, head ? answer.headers : endToEnd(answer.headers)).flushHeaders();
    } catch (error) {
      // Some of the headers have been taken, so no other answer can be given.
      response.destroy();
      throw error;
    }
    if (!head) return await pipeline(answer, response);
    request.socket.write(head);
    const early = takeEarly?.();
    if (early?.length) inside.write(early);
    await Promise.all([pipeline(request.socket, inside), pipeline(inside, request.socket)]);
  } finally {
    inside.destroy();
  }
}

/**
 * A socket's end is noticed only once all before it has been read, so this reads while the server has not accepted. The
 * function that it returns stops that, and gives the bytes.
 */
function holdEarlyBytes(socket: Duplex): () => Buffer {
  let held = Buffer.alloc(0);
  function hold(piece: Buffer): void {
    held = Buffer.concat([held, piece]);
    if (held.length > MAX_EARLY_BYTES) socket.destroy();
  }
  socket.on('data', hold);
  return () => {
    socket.off('data', hold);
    return held;
  };
}

function endToEnd({ 'content-length': length, ...headers }: IncomingHttpHeaders): IncomingHttpHeaders {
  const dropped = [...HOP_BY_HOP, ...(headers.connection ?? '').toLowerCase().split(/\s*,\s*/)];
  const kept = Object.fromEntries(Object.entries(headers).filter(([name]) => !dropped.includes(name)));
  // The length goes last, or Node re-encodes a Content-Disposition, and then refuses it.
  return length === undefined ? kept : { ...kept, 'content-length': length };
}
