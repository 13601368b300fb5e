// A reverse proxy gives up on a request that is quiet for too long, and answers 504 without the gateway's headers.
import { DEFAULTS } from '@execfleet/protocol';
import type { FastifyReply } from 'fastify';

const PROXY_HEADERS = ['forwarded', 'via', 'x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto', 'x-real-ip'];

/** The interval between keep-alive writes on an open response. */
export function heartbeatFor(proxyTimeoutMs = DEFAULTS.proxyTimeoutMs): number {
  return Math.min(proxyTimeoutMs, DEFAULTS.proxyTimeoutMs) / 4;
}

/** How much longer the response's headers may be delayed, or undefined if the request came through no proxy. */
export function maxHoldMs(reply: FastifyReply, proxyTimeoutMs: number | undefined): number | undefined {
  const { headers, httpVersion } = reply.request.raw;
  // nginx adds no header by default, but it uses HTTP/1.0, which no current client does.
  const isProxied =
    proxyTimeoutMs !== undefined || httpVersion === '1.0' || PROXY_HEADERS.some((name) => name in headers);
  return isProxied ? Math.max((proxyTimeoutMs ?? DEFAULTS.proxyTimeoutMs) * 0.75 - reply.elapsedTime, 0) : undefined;
}

/** How long to hold a request that has asked to wait for so many seconds. */
export function holdMsOf(reply: FastifyReply, proxyTimeoutMs: number | undefined, seconds: number): number {
  return Math.min(seconds * 1000, maxHoldMs(reply, proxyTimeoutMs) ?? Infinity);
}
