import type { FastifyInstance } from 'fastify';
import { addConsoleFiles } from '../console/files.ts';
import { type GatewayContext, sourcesFor } from '../context.ts';
import { addDialects } from '../dialects/add-dialects.ts';
import { authenticate } from '../http/auth.ts';
import { addHealthRoute } from '../http/server.ts';
import { addMetrics } from '../metrics.ts';
import { addOpenApi } from '../openapi/openapi.ts';
import { respondToQuery } from '../responses/json-response.ts';
import { addArchiveRoutes } from './archive.ts';
import { addBlobRoutes } from './blobs.ts';
import { addFormatRoutes } from './formats.ts';
import { addHistoryRoutes } from './history.ts';
import { addJobRoutes } from './jobs.ts';
import { addMcpRoute } from './mcp.ts';
import { addServiceRoutes } from './service.ts';
import { addSessionRoutes } from './sessions.ts';
import { addStreamRoutes } from './streams.ts';

export async function addRoutes(app: FastifyInstance, namespace: string, context: GatewayContext): Promise<void> {
  // Each route reads its own body after it has authenticated the caller. Every body is taken as JSON, whatever its
  // content type, because `curl -d` labels it a form.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', async () => undefined);
  app.addHook('onRequest', async (request) => {
    if (request.headers['content-type'] !== undefined) request.raw.headers['content-type'] = 'application/json';
  });

  await addOpenApi(app);
  addHealthRoute(app);
  addMetrics(app, namespace, context.store);
  await addConsoleFiles(app);
  addServiceRoutes(app, context);
  addFormatRoutes(app, context);
  addMcpRoute(app, context);
  addDialects(app, context);
  app.register(
    async (native) => {
      native.addHook('onRequest', authenticate(context));
      addJobRoutes(native, context);
      addSessionRoutes(native, context);
      addBlobRoutes(native, context);
      addStreamRoutes(native, context);
      addHistoryRoutes(native, context);
      addArchiveRoutes(native, (caller) => sourcesFor(context, caller).archive(), respondToQuery.bind(null, context));
    },
    { prefix: '/v1' },
  );
}
