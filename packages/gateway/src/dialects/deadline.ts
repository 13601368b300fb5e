import type { FastifyReply } from 'fastify';
import type { GatewayContext } from '../context.ts';
import { abortOnClose } from '../http/close-signal.ts';
import { maxHoldMs } from '../http/proxies.ts';

/**
 * Aborts `ms` after the request came, or sooner if the client leaves, the gateway stops, or a proxy in front is about
 * to give up. These protocols cannot send their status early, as /v1/run does.
 */
export function deadlineFor(
  { drain, proxyTimeoutMs }: GatewayContext,
  reply: FastifyReply,
  ms: number,
  reason: Error,
): AbortSignal {
  const controller = abortOnClose(reply, drain.forcedStop);
  const leftMs = Math.min(ms - reply.elapsedTime, maxHoldMs(reply, proxyTimeoutMs) ?? Infinity);
  if (leftMs === Infinity || controller.signal.aborted) return controller.signal;
  const timer = setTimeout(() => controller.abort(reason), Math.max(leftMs, 0));
  controller.signal.addEventListener('abort', () => clearTimeout(timer));
  return controller.signal;
}
