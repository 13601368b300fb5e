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
  const { upgrade, 'transfer-encoding': encoding, 'content-length': length } = headers;
  const isUpgrade = upgrade !== undefined && /\bupgrade\b/i.test(headers.connection ?? '');
  // The body keeps its framing whatever `connection` names, or the server could take part of it for another request.
  const framing = encoding ? { 'transfer-encoding': encoding } : length && { 'content-length': length };
  const own = isUpgrade ? { connection: 'upgrade', upgrade } : { connection: 'close', ...framing };
  const inside = connect().on('error', () => {});
  try {
    const outgoing = httpRequest({
      method,
      path,
      signal,
      headers: { ...endToEnd(headers), ...own },
      createConnection: () => inside,
    });
    const [answer, head] = await new Promise<[IncomingMessage, Buffer?]>((resolve, reject) => {
      outgoing.on('error', reject).once('response', (incoming) => resolve([incoming]));
      outgoing.once('upgrade', (incoming, _, first) => resolve([incoming, first]));
      if (isUpgrade) outgoing.end();
      else request.pipe(outgoing);
    });
    if (!head) {
      response.writeHead(answer.statusCode ?? 502, endToEnd(answer.headers)).flushHeaders();
      return await pipeline(answer, response);
    }
    if (!isUpgrade) throw new Error('it changed the protocol unasked');
    response.writeHead(101, answer.headers).flushHeaders();
    request.socket.write(head);
    await Promise.all([pipeline(request.socket, inside), pipeline(inside, request.socket)]);
  } finally {
    inside.destroy();
  }
}

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  const dropped = [...HOP_BY_HOP, ...(headers.connection ?? '').toLowerCase().split(/\s*,\s*/)];
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !dropped.includes(name)));
}
