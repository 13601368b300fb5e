// Makes a request of a server, for a job or a callback.
import {
  Agent,
  type ClientRequestArgs,
  request as httpRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
} from 'node:http';
import type { Duplex, Readable } from 'node:stream';
import { errnoOf, formatDestination } from '@execfleet/protocol';
import { connectTo, connectToProxy, proxyHeaders, refusalByProxy, startTls } from './connect.ts';
import type { Route } from './firewall.ts';
import { pacedSocket } from './paced-socket.ts';

export const MAX_HEADER_BYTES = 64 * 1024;

const PROXY_WANTS_CREDENTIALS = 407;

export interface UpstreamRequest {
  secure: boolean;
  method: string;
  path: string;
  headers: OutgoingHttpHeaders;
  body: Readable | string | undefined;
  signal: AbortSignal;
}

/** The server closed a kept connection just as a request was sent on it. */
export class ClosedWhileIdle extends Error {}

/** The connections of one job to one server. No other job will ever use them. */
export class UpstreamAgent extends Agent {
  readonly #closed = new AbortController();

  override createConnection(
    options: ClientRequestArgs,
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    const { route, secure } = options as { route: Route; secure: boolean };
    const { signal } = this.#closed;
    const open = async (): Promise<Duplex> => {
      if (secure) return startTls(await connectTo(route, signal), route.host, signal);
      // Most proxies open no tunnel to port 80, so a plain request is given to the proxy itself.
      return route.proxy ? connectToProxy(route.proxy, signal) : connectTo(route, signal);
    };
    open().then(
      // Responses are paced too, since the job's author may control the server.
      (socket) => done?.(null, Object.assign(pacedSocket(socket), { allowHalfOpen: false })),
      (error: Error) => done?.(error, undefined as never),
    );
  }

  // Node's own versions of these two call methods that only a TCP socket has.
  override keepSocketAlive(): boolean {
    return true;
  }

  override reuseSocket(): void {}

  override destroy(): void {
    this.#closed.abort();
    super.destroy();
  }
}

/** If the request asks for an upgrade and gets it, the response's `socket` is the connection. */
export function send(route: Route, upstream: UpstreamRequest, kept?: UpstreamAgent): Promise<IncomingMessage> {
  const { secure, body, method, path, headers, signal } = upstream;
  const proxy = secure ? undefined : route.proxy;
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const agent = kept ?? new UpstreamAgent();
    const request = httpRequest({
      ...{ agent, route, secure, host: route.host, port: route.port, defaultPort: secure ? 443 : 80, method, signal },
      path: proxy ? `http://${formatDestination(route)}${path}` : path,
      headers: proxy ? { ...headers, ...proxyHeaders(proxy) } : headers,
      maxHeaderSize: MAX_HEADER_BYTES,
    });
    // Or a server's last headers, such as its Content-Encoding, would go unseen. Their size is still bounded.
    request.maxHeadersCount = 0;
    // A request's own signal does not end a connection that is still being made.
    const giveUp = (): void => agent.destroy();
    if (!kept) signal.addEventListener('abort', giveUp);
    request.once('close', () => signal.removeEventListener('abort', giveUp));
    request.on('response', (response) => {
      const { statusCode = 0 } = response.on('error', () => {});
      if (proxy && statusCode === PROXY_WANTS_CREDENTIALS) request.destroy(refusalByProxy(statusCode));
      else if (statusCode < 200) request.destroy(new Error(`the server answered with the status ${statusCode}`));
      // A server that has answered may never read the rest, and the connection would then be neither used nor closed.
      else resolve(response.once('end', () => request.writableFinished || request.destroy()));
    });
    if (headers.upgrade)
      request.on('upgrade', (response, socket, head) => {
        socket.unshift(head);
        resolve(response);
      });
    request
      .on('error', (error) => reject(request.reusedSocket && isReset(error) ? new ClosedWhileIdle() : error))
      .on('close', () => reject(new Error('the server closed the connection without a response')));
    if (typeof body === 'object') body.pipe(request);
    else request.end(body);
  });
}

function isReset(error: Error): boolean {
  return ['ECONNRESET', 'EPIPE'].includes(errnoOf(error) ?? '');
}
