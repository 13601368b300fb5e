import { randomUUID } from 'node:crypto';
import type { ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { createSecureContext } from 'node:tls';
import { readTextFile } from '@execfleet/policy';
import { ExecfleetError, errnoOf, formatDestination, messageOf, parseOrThrow, quote } from '@execfleet/protocol';
import {
  type FastifyBaseLogger,
  type FastifyInstance,
  type FastifyServerOptions,
  fastify,
  LogController,
} from 'fastify';
import type { z } from 'zod';
import { endpointSchema } from '../config.ts';
import { errorHandlerFor, nativeErrorFormat } from './error-handler.ts';

/** How long a request may take to arrive, which for a blob can be hours. Each body must also keep up a pace. */
const RECEIVE_MS = 4 * 3_600_000;
/** Room for the longest token. */
const MAX_HEADER_BYTES = 32 * 1024;

export type Endpoint = z.input<typeof endpointSchema>;

/** An app with no routes yet. `who` names it in errors. */
export function createApp(
  who: string,
  endpoint: Endpoint,
  log: FastifyBaseLogger,
  more: Pick<FastifyServerOptions, 'rewriteUrl'> = {},
): FastifyInstance {
  const { tlsCert, tlsKey } = parseOrThrow(endpointSchema, endpoint, who);
  const server = { maxHeaderSize: MAX_HEADER_BYTES };
  const app = fastify({
    ...(tlsCert && tlsKey ? { https: { ...loadTls(tlsCert, tlsKey), ...server } } : { http: server }),
    ...more,
    loggerInstance: log,
    logController: new LogController({ disableRequestLogging: true }),
    requestTimeout: RECEIVE_MS,
    // Clients that are still connected at shutdown can reconnect to another process.
    forceCloseConnections: true,
    genReqId: ({ headers }) => /^[\x21-\x7e]{1,128}$/.exec(String(headers['x-request-id'] ?? ''))?.[0] ?? randomUUID(),
    // With this, an overlong id reaches its route and gets the ordinary 404.
    routerOptions: { maxParamLength: MAX_HEADER_BYTES },
    frameworkErrors: errorHandlerFor(nativeErrorFormat),
    // Routes validate with zod. Fastify would otherwise load Ajv and fast-json-stringify, which slows start-up.
    schemaController: { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } },
  });
  app.addHook('onRequest', async (request, reply) => {
    reply.headers({ 'x-request-id': request.id, 'x-content-type-options': 'nosniff', 'cache-control': 'no-store' });
  });
  app.setErrorHandler(errorHandlerFor(nativeErrorFormat));
  app.setNotFoundHandler(({ method, url }) => {
    const hint = app.hasRoute({ method: 'GET', url: '/openapi.json' }) ? '; /openapi.json lists them' : '';
    throw new ExecfleetError('not_found', `${who} has no route ${method} ${quote(url.replace(/\?.*/s, ''))}${hint}`);
  });
  return app;
}

export function addHealthRoute(app: FastifyInstance): void {
  const schema = { operationId: 'getHealth', summary: 'Check that the process is running', security: [] };
  app.get('/health', { schema }, async () => ({ status: 'ok' }));
}

/** Resolves to the URL. */
export async function listen(app: FastifyInstance, who: string, endpoint: Endpoint, flag = '--port'): Promise<string> {
  const { host, port, tlsCert } = parseOrThrow(endpointSchema, endpoint, who);
  try {
    await app.listen({ host, port });
  } catch (error) {
    const reason = errnoOf(error) === 'EADDRINUSE' ? `it is in use; choose another with ${flag}` : messageOf(error);
    throw new ExecfleetError('unavailable', `${who} cannot listen on ${formatDestination({ host, port })}: ${reason}`);
  }
  return `${tlsCert ? 'https' : 'http'}://${formatDestination({ host, port: (app.server.address() as AddressInfo).port })}`;
}

function noCompiler(): never {
  throw new Error("a route's schema must use `request` and `responses`; see openapi/route-schema.ts");
}

export function loadTls(certFile: string, keyFile: string): ServerOptions {
  const cert = readTextFile(certFile, 'the TLS certificate', 'name it with --tls-cert');
  const key = readTextFile(keyFile, 'the TLS key', 'name it with --tls-key');
  try {
    createSecureContext({ cert, key });
    return { cert, key };
  } catch (error) {
    throw new ExecfleetError(
      'invalid_args',
      `${certFile} and ${keyFile} are not a PEM certificate and its key: ${messageOf(error)}`,
    );
  }
}
