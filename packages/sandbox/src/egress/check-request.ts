// Turns a job's HTTP request into the one that the proxy may make for it.
import { createServer, type IncomingMessage, type OutgoingHttpHeaders, type Server } from 'node:http';
import {
  canonicalHost,
  capabilityForMethod,
  type Destination,
  destinationOf,
  isLoopback,
  parseUrl,
} from '@execfleet/protocol';
import type { Firewall, Route } from './firewall.ts';
import { MAX_HEADER_BYTES, type UpstreamRequest } from './upstream.ts';

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect)$/;

/** Where a connection leads. One that a job made to a name's address has no host until it names one. */
export interface Tunnel {
  host?: string;
  port: number;
  /** The proxy has ended its TLS. */
  isSecure?: boolean;
}

export interface CheckedRequest extends Omit<UpstreamRequest, 'signal'> {
  route: Route;
  /** The values of the secrets in its headers. */
  masked: string[];
}

/** Parses the requests on the connections that it is given. It listens nowhere. */
export function createRequestParser(): Server {
  const server = createServer({ requireHostHeader: false, maxHeaderSize: MAX_HEADER_BYTES, keepAliveTimeout: 0 });
  // Past a limit on their number, Node would hide headers from the checks, and still obey a Content-Length among them.
  server.maxHeadersCount = 0;
  // Node would answer an unknown Expect itself, out of the proxy's sight.
  return server.on('checkExpectation', (request, response) => server.emit('request', request, response));
}

/** Resolves once the request has been audited, or throws its refusal. A request to the proxy itself has no `tunnel`. */
export async function checkedRequest(
  firewall: Firewall,
  request: IncomingMessage,
  tunnel: Tunnel | undefined,
  { isUpgrade = false } = {},
): Promise<CheckedRequest> {
  const { method = 'GET', url: target = '', headers } = request;
  // The path goes on exactly as it was written.
  const [, origin, written = target] = /^(https?:\/\/[^/?#\\]*)(.*)$/is.exec(target) ?? [];
  const path = written.startsWith('/') ? written : `/${written}`;
  const url = parseUrl(origin ?? `${tunnel?.isSecure ? 'https' : 'http'}://${headers.host ?? ''}`);
  const named = url && (origin || tunnel) ? destinationOf(url) : { host: '', port: 0 };
  const attempt = { host: tunnel?.host ?? named.host, port: tunnel?.port ?? named.port, method, path };

  // Many sites share one address, so the name that the server sees must be the one that was checked.
  const hasOtherPort = tunnel?.isSecure && url?.port && Number(url.port) !== tunnel.port;
  if (!url || hasOtherPort || !namesSameHost(url.hostname, attempt))
    return firewall.refuse(attempt, 'the request does not name that host');

  const { 'transfer-encoding': coding, 'content-length': length } = headers;
  const isChunked = coding !== undefined;
  // The server must find the body's end just where the proxy does.
  if (isChunked && (coding.toLowerCase() !== 'chunked' || length !== undefined))
    return firewall.refuse(attempt, 'a body must have either a length or the transfer coding chunked, and no other');
  const hasBody = isChunked || Number(length) > 0;
  if (isUpgrade && (method !== 'GET' || hasBody || headers.upgrade?.toLowerCase() !== 'websocket'))
    return firewall.refuse(attempt, 'a connection can be upgraded only to a WebSocket');
  // Either of these can send whatever a POST can.
  if (isUpgrade) await firewall.requirePost(attempt, 'a WebSocket');
  if (hasBody && capabilityForMethod(method) === 'HttpGet')
    await firewall.requirePost(attempt, 'a request with a body');

  const secure = tunnel ? tunnel.isSecure === true : url.protocol === 'https:';
  const injected = secure ? firewall.injectedFor(attempt) : [];
  const secrets = injected.map(({ secret }) => secret);
  const route = await firewall.admit({ ...attempt, secrets, isRead: firewall.gitFetches.has(attempt, headers) });
  const onward: OutgoingHttpHeaders = {
    ...firewall.permitted(endToEnd(request), attempt),
    host: url.host,
    // Without this header, a chunked body would reach the server as a second, unchecked request.
    ...(isChunked && { 'transfer-encoding': 'chunked' }),
    ...(isUpgrade && { connection: 'Upgrade', upgrade: 'websocket' }),
  };
  if (injected.length > 0) {
    // A secret cannot be found in what is compressed, or cut into ranges.
    onward['accept-encoding'] = 'identity';
    for (const name of ['sec-websocket-extensions', 'range', 'if-range', 'request-range']) delete onward[name];
    for (const { header, prefix, value } of injected) onward[header] = prefix + value;
  }
  // Bytes that no header accounts for would be a second request too.
  const body = hasBody ? request : undefined;
  return { route, secure, method, path, headers: onward, body, masked: injected.map(({ value }) => value) };
}

export function namesSameHost(name: string, { host }: Destination): boolean {
  const canonical = canonicalHost(name);
  return canonical !== undefined && (canonical === host || (isLoopback(canonical) && isLoopback(host)));
}

export function endToEnd({ headersDistinct }: IncomingMessage): Record<string, string | string[]> {
  // Once Node has seen the length, it re-encodes Content-Disposition and refuses a file name that is not ASCII.
  const { 'content-length': [length] = [], ...others } = headersDistinct;
  const passed = Object.entries(others).flatMap(([name, values = []]) =>
    HOP_BY_HOP.test(name) ? [] : [[name, values]],
  );
  return { ...Object.fromEntries(passed), ...(length && { 'content-length': length }) };
}
