import { once } from 'node:events';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { type Duplex, pipeline } from 'node:stream';
import type { UnderlyingSource } from 'node:stream/web';
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib';
import { ExecfleetError, quote, REDIRECT_STATUSES } from '@execfleet/protocol';

/** As in the global `fetch`, a body may be empty. */
const unzip = (): Duplex => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
const DECODERS = new Map<string, () => Duplex>([
  ['gzip', unzip],
  ['deflate', unzip],
  ['br', () => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })],
]);

const MAX_REDIRECTS = 20;
const WITHOUT_BODY = [204, 205, 304];

/** The global `fetch` cannot be given a connection, so this takes its arguments and gives its kind of answer. */
export async function fetchThrough(
  connect: () => Duplex,
  port: number,
  path = '/',
  init: RequestInit = {},
): Promise<Response> {
  const { origin } = new URL(`http://localhost:${port}`);
  if (!path.startsWith('/'))
    throw new ExecfleetError('invalid_args', `the path must start with "/", not ${quote(path)}`);
  const request = new Request(origin + path, { duplex: 'half', ...init });
  // Many servers take no body without a length.
  let body = request.body ? Buffer.from(await request.arrayBuffer()) : undefined;
  let { method } = request;

  for (let [url, redirects] = [new URL(request.url), 0]; ; redirects++) {
    const headers = { connection: 'close', ...Object.fromEntries(request.headers) };
    const outgoing = httpRequest(url, { method, headers, signal: init.signal ?? undefined, createConnection: connect });
    const [incoming] = (await once(outgoing.end(body), 'response')) as [IncomingMessage];
    // The body's stream has any later error.
    outgoing.on('error', () => {});

    const {
      statusCode = 0,
      headers: { location = '' },
    } = incoming;
    const next =
      REDIRECT_STATUSES.includes(statusCode) && location && URL.canParse(location, url.href) && new URL(location, url);
    if (!next || next.origin !== origin || request.redirect === 'manual')
      return responseOf(incoming, method, request.signal);
    incoming.destroy();
    if (request.redirect === 'error' || redirects === MAX_REDIRECTS)
      throw new TypeError(`the server's redirect to ${quote(location)} was not followed`);
    if (statusCode === 303 ? method !== 'HEAD' : statusCode <= 302 && method === 'POST')
      [method, body] = ['GET', undefined];
    url = next;
  }
}

function responseOf(incoming: IncomingMessage, method: string, signal: AbortSignal): Response {
  const { statusCode: status = 0, statusMessage: statusText, headersDistinct } = incoming;
  const headers = Object.entries(headersDistinct).flatMap(([name, values = []]) =>
    values.map((value): [string, string] => [name, value]),
  );
  const hasBody = method !== 'HEAD' && !WITHOUT_BODY.includes(status);
  if (!hasBody) incoming.resume();
  const decoder = hasBody && DECODERS.get(incoming.headers['content-encoding']?.toLowerCase() ?? '');
  const pieces: AsyncIterator<Buffer> = (decoder ? pipeline(incoming, decoder(), () => {}) : incoming)[
    Symbol.asyncIterator
  ]();
  const source: UnderlyingSource<Buffer> = {
    async pull(controller) {
      const { done, value } = await pieces
        .next()
        .catch((error: unknown) => Promise.reject(signal.aborted ? signal.reason : error));
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: () => void incoming.destroy(),
  };
  return new Response(hasBody ? new ReadableStream(source) : null, { status, statusText, headers });
}
