// Passes on one of a job's HTTP requests, and its answer.
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { SecretMasks } from '../output/secret-masks.ts';
import { checkedRequest, endToEnd, type Tunnel } from './check-request.ts';
import { answerFailure } from './failures.ts';
import type { Firewall } from './firewall.ts';
import { maskingStream } from './inspection/mask-response.ts';
import { ClosedWhileIdle, send, type UpstreamAgent } from './upstream.ts';

const PARTIAL_CONTENT = 206;

/** Never rejects. With an `agent`, the connection to the server is kept for the job's next request. */
export async function forwardRequest(
  firewall: Firewall,
  request: IncomingMessage,
  response: ServerResponse,
  tunnel?: Tunnel,
  agent?: UpstreamAgent,
): Promise<void> {
  const { socket } = request;
  const gone = new AbortController();
  const abort = (): void => gone.abort();
  socket.once('close', abort);
  try {
    const { route, masked, ...onward } = await checkedRequest(firewall, request, tunnel);
    const answer = await send(route, { ...onward, signal: gone.signal }, agent);
    firewall.gitFetches.learn({ ...route, path: onward.path }, answer);
    await passAnswer(answer, response, masked);
  } catch (error) {
    abort();
    // The job's client knows whether its request may be repeated, and is used to a kept connection that closes.
    if (error instanceof ClosedWhileIdle) socket.destroy();
    else answerFailure(response, error);
  }
  socket.off('close', abort);
  // What the server did not wait for stands between the proxy and the next request.
  request.unpipe().resume();
}

export async function passAnswer(answer: IncomingMessage, response: ServerResponse, masked: string[]): Promise<void> {
  const { 'content-encoding': content = 'identity', 'transfer-encoding': transfer = 'chunked' } = answer.headers;
  if (masked.length > 0 && !/^identity chunked$/i.test(`${content} ${transfer}`))
    throw new Error('the server compressed its answer unasked, so it cannot be searched for the secret');
  if (masked.length > 0 && answer.statusCode === PARTIAL_CONTENT)
    throw new Error('the server sent a part of its answer, which may hold a part of the secret');
  response.writeHead(answer.statusCode ?? 502, answerHeaders(answer, masked));
  // A stream of events may be quiet for a long time before its first.
  if (answer.readableLength === 0 && !answer.complete) response.flushHeaders();
  await (masked.length > 0 ? pipeline(answer, maskingStream(masked), response) : pipeline(answer, response));
}

export function answerHeaders(answer: IncomingMessage, masked: string[]): OutgoingHttpHeaders {
  const headers = endToEnd(answer);
  if (masked.length === 0) return headers;
  const masks = new SecretMasks(masked);
  const mask = (text: string): string => masks.inText(text);
  return Object.fromEntries(Object.entries(headers).map(([name, values]) => [mask(name), [values].flat().map(mask)]));
}
