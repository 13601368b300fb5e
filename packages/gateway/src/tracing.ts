import { type Context, contextFrom, markFailed, SpanKind, startSpan, traceIdOf } from '@execfleet/telemetry';
import type { FastifyInstance, FastifyRequest } from 'fastify';

/** The routes that submit jobs. Only these are traced, because spans for polling would bury them. */
export const SUBMITTING_ROUTES = new Set([
  '/v1/jobs',
  '/v1/jobs/batch',
  '/v1/run',
  '/execute',
  '/tools/call',
  '/judge0/submissions',
  '/judge0/submissions/',
  '/judge0/submissions/batch',
  '/judge0/submissions/batch/',
  '/sandboxfusion/run_code',
  '/sandboxfusion/:token/run_code',
]);

const traces = new WeakMap<FastifyRequest, Context>();

export function traceOf(request: FastifyRequest): Context | undefined {
  return traces.get(request);
}

export function traceSubmissions(app: FastifyInstance): void {
  app.addHook('onRequest', async (request, reply) => {
    const { method, protocol, headers, routeOptions } = request;
    const { url: route = '' } = routeOptions;
    if (method !== 'POST' || !SUBMITTING_ROUTES.has(route)) return;
    const attributes = {
      'http.request.method': method,
      'http.route': route,
      'url.path': route,
      'url.scheme': protocol,
    };
    const { traceparent, tracestate } = headers;
    const parent = contextFrom({ traceparent, tracestate });
    const { span, context } = startSpan(`${method} ${route}`, { kind: SpanKind.SERVER, attributes }, parent);
    traces.set(request, context);
    const traceId = traceIdOf(context);
    if (traceId) reply.log = request.log = request.log.child({ traceId });

    reply.raw.once('close', () => {
      const { statusCode, headersSent } = reply.raw;
      if (headersSent) span.setAttribute('http.response.status_code', statusCode);
      if (statusCode >= 500) markFailed(span, String(statusCode));
      span.end();
    });
  });
}
