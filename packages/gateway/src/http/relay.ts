// Passes one HTTP request on over a connection of its own, and the answer back. A WebSocket works too.
import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';

/** These are about one connection, and so is each that `connection` names. See RFC 9110, section 7.6.1. */
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-connection', 'te', 'trailer', 'transfer-encoding', 'upgrade'];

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
    await Promise.all([pipeline(request.socket, inside), pipeline(inside, request.socket)]);
  } finally {
    inside.destroy();
  }
}

function endToEnd({ 'content-length': length, ...headers }: IncomingHttpHeaders): IncomingHttpHeaders {
  const dropped = [...HOP_BY_HOP, ...(headers.connection ?? '').toLowerCase().split(/\s*,\s*/)];
  const kept = Object.fromEntries(Object.entries(headers).filter(([name]) => !dropped.includes(name)));
  // The length goes last, or Node re-encodes a Content-Disposition, and then refuses it.
  return length === undefined ? kept : { ...kept, 'content-length': length };
}
