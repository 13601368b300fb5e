// Opens the worker's connections to a job's servers, directly or through an upstream proxy.
import { once } from 'node:events';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { connect, isIPv6, type LookupFunction, type Socket } from 'node:net';
import { unescape as percentDecode } from 'node:querystring';
import { connect as connectTls } from 'node:tls';
import { destinationOf, formatDestination, isAddress } from '@execfleet/protocol';
import { reasonFor } from './failures.ts';
import type { Route } from './firewall.ts';
import { BATCH_BYTES } from './paced-socket.ts';
import { clientContext } from './trusted-roots.ts';

// Node's 250 ms gives up on an address that is merely far away.
const EACH_ADDRESS = { autoSelectFamily: true, autoSelectFamilyAttemptTimeout: 2000 };

/** Uses the route's own addresses, and asks no name server again. The signal closes the connection. */
export async function connectTo(route: Route, signal: AbortSignal): Promise<Socket> {
  const { host, port, addresses, proxy } = route;
  if (proxy) return tunnelThrough(proxy, formatDestination(route), signal);
  const found = addresses.map((address) => ({ address, family: isIPv6(address) ? 6 : 4 }));
  const lookup: LookupFunction = (_, __, answer) => process.nextTick(answer, null, found);
  return ready(connect({ host, port, lookup, noDelay: true, ...EACH_ADDRESS }), 'connect', signal);
}

/** Resolves only once the server has proved its name, so that nothing is sent to another. */
export function startTls(socket: Socket, host: string, signal: AbortSignal): Promise<Socket> {
  const secure = connectTls({
    ...{ socket, host, servername: isAddress(host) ? undefined : host, secureContext: clientContext() },
    ...{ highWaterMark: BATCH_BYTES },
    // Said outright, or NODE_TLS_REJECT_UNAUTHORIZED in the worker's environment could turn it off.
    rejectUnauthorized: true,
  });
  return ready(secure, 'secureConnect', signal);
}

export async function connectToProxy(proxy: URL, signal: AbortSignal): Promise<Socket> {
  const { host, port } = destinationOf(proxy);
  try {
    const socket = await ready(connect({ host, port, noDelay: true, ...EACH_ADDRESS }), 'connect', signal);
    return proxy.protocol === 'https:' ? await startTls(socket, host, signal) : socket;
  } catch (error) {
    throw new Error(`the upstream proxy cannot be reached: ${reasonFor(error)}`);
  }
}

export function proxyHeaders({ username, password }: URL): Record<string, string> {
  const credentials = Buffer.from(percentDecode(`${username}:${password}`)).toString('base64');
  return username || password ? { 'proxy-authorization': `Basic ${credentials}` } : {};
}

export function refusalByProxy(status: number | undefined): Error {
  return new Error(`the upstream proxy answered with the status ${status}`);
}

async function tunnelThrough(proxy: URL, authority: string, signal: AbortSignal): Promise<Socket> {
  const socket = await connectToProxy(proxy, signal);
  const headers = { host: authority, ...proxyHeaders(proxy) };
  const request = httpRequest({ method: 'CONNECT', path: authority, headers, createConnection: () => socket });
  // Over TLS an abort is reported twice, and `once` hears only the first.
  request.on('error', () => {});
  const [{ statusCode = 0 }, , head] = (await once(request.end(), 'connect')) as [IncomingMessage, Socket, Buffer];
  if (statusCode >= 200 && statusCode < 300) {
    socket.pause().unshift(head);
    return socket;
  }
  socket.destroy();
  throw refusalByProxy(statusCode);
}

// A socket's own `signal` option leaves its listener behind, and one signal here outlasts many connections.
async function ready(socket: Socket, event: string, signal: AbortSignal): Promise<Socket> {
  const close = (): void => void socket.destroy(signal.reason);
  signal.addEventListener('abort', close);
  socket.on('error', () => {}).once('close', () => signal.removeEventListener('abort', close));
  if (signal.aborted) close();
  await once(socket, event);
  return socket;
}
