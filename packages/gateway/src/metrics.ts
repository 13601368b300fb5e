import { ERROR_CODES } from '@execfleet/protocol';
import type { Store } from '@execfleet/store';
import { Metrics } from '@execfleet/telemetry/metrics';
import type { FastifyInstance } from 'fastify';
import { errorCodeOf } from './http/error-handler.ts';

/** Serves /metrics, and measures every request. */
export function addMetrics(app: FastifyInstance, namespace: string, store: Store): Metrics {
  const metrics = new Metrics(namespace, () => store.status());
  const answered = metrics.histogram('execfleet_http_request_seconds', 'Time to answer, with any wait for a job', [
    'route',
    'status',
  ]);
  const refused = metrics.counter('execfleet_http_refusals_total', 'Requests that got an error', 'code', ERROR_CODES);
  app.addHook('onResponse', async (request, reply) => {
    // Label by the route's pattern, because raw paths would make the number of series unbounded.
    answered(reply.elapsedTime, {
      route: request.routeOptions.url ?? 'none',
      status: `${Math.floor(reply.statusCode / 100)}xx`,
    });
    const code = errorCodeOf(request);
    if (code) refused(code);
  });
  const schema = {
    operationId: 'getMetrics',
    summary: "Read metrics, in Prometheus's text format",
    responses: { 200: { mediaType: 'text/plain' } },
    security: [],
  };
  app.get('/metrics', { schema }, async (_, reply) => reply.type(metrics.contentType).send(await metrics.text()));
  return metrics;
}
