import { randomUUID } from 'node:crypto';
import type { ServerOptions } from 'node:https';
import { decodeText, ExecfleetError, JOB_BOUNDS, quote, readJobJson } from '@execfleet/protocol';
import { type FastifyBaseLogger, type FastifyInstance, type FastifyRequest, fastify, LogController } from 'fastify';
import { authenticate, type GatewayContext } from './context.ts';
import { failIn, nativeFailure } from './failures.ts';
import { addFormatRoutes } from './format-routes.ts';
import { addJobRoutes } from './job-routes.ts';
import { addReaderRoutes } from './reader-routes.ts';
import { addServiceRoutes } from './service-routes.ts';

/** For a request to arrive. Its answer may take as long as the job does. */
const RECEIVE_MS = 60_000;
/** Room for the longest token. */
const MAX_HEADER_BYTES = 32 * 1024;

export function buildApp(
  context: GatewayContext,
  log: FastifyBaseLogger,
  tls: ServerOptions | undefined,
): FastifyInstance {
  const server = { maxHeaderSize: MAX_HEADER_BYTES };
  const app = fastify({
    ...(tls ? { https: { ...tls, ...server } } : { http: server }),
    loggerInstance: log,
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: JOB_BOUNDS.jsonBytes,
    requestTimeout: RECEIVE_MS,
    // Whoever is still waiting can ask another gateway for the result.
    forceCloseConnections: true,
    genReqId: ({ headers }) => /^[\x21-\x7e]{1,128}$/.exec(String(headers['x-request-id'] ?? ''))?.[0] ?? randomUUID(),
    // So that an id of any length is simply not found.
    routerOptions: { maxParamLength: MAX_HEADER_BYTES },
    frameworkErrors: failIn(nativeFailure),
  });

  // Every body is JSON, whatever its type says: `curl -d` calls it a form.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, async ({ routeOptions }: FastifyRequest, bytes: Buffer) => {
    if (routeOptions.url?.endsWith('/cancel')) return undefined;
    const text = decodeText(bytes);
    if (text === undefined) throw new ExecfleetError('invalid_args', 'the body is not UTF-8');
    return readJobJson(text, 'the body');
  });
  app.addHook('onRequest', async (request, reply) => {
    if (request.headers['content-type'] !== undefined) request.raw.headers['content-type'] = 'application/json';
    reply.headers({ 'x-request-id': request.id, 'x-content-type-options': 'nosniff', 'cache-control': 'no-store' });
  });
  app.setErrorHandler(failIn(nativeFailure));
  app.setNotFoundHandler(({ method, url }) => {
    throw new ExecfleetError(
      'not_found',
      `there is no route ${method} ${quote(url.replace(/\?.*/s, ''))}; /openapi.json lists them`,
    );
  });

  addServiceRoutes(app, context);
  addFormatRoutes(app, context);
  app.register(
    async (native) => {
      native.addHook('onRequest', authenticate(context));
      addJobRoutes(native, context);
      addReaderRoutes(native, context);
    },
    { prefix: '/v1' },
  );
  return app;
}
