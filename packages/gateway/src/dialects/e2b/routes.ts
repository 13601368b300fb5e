// E2B's control API and its sandboxes' own, under one URL. Their paths do not overlap, but their keys and errors differ.
import type { FastifyInstance } from 'fastify';
import type { GatewayContext } from '../../context.ts';
import { authenticateByKey, authenticateFor, recordOf } from './access.ts';
import { addFileRoutes } from './file-routes.ts';
import { addFilesystemRoutes } from './filesystem.ts';
import { addInterpreterRoutes } from './interpreter.ts';
import { addProcessRoutes } from './processes.ts';
import { openSessionOf } from './records.ts';
import { onControlError, onFilesError } from './requests.ts';
import { addSandboxRoutes } from './sandbox-routes.ts';
import { addSnapshotRoutes } from './snapshot-routes.ts';
import { addUnsupportedRoutes } from './unsupported.ts';

export function addE2bRoutes(app: FastifyInstance, gateway: GatewayContext): void {
  if (!gateway.policy) app.log.warn("without --policy, no E2B sandbox has root; give the gateway the workers' policy");
  app.setErrorHandler(onControlError);
  app.register(async (control) => {
    control.addHook('onRequest', (request) => authenticateByKey(gateway, request));
    addSandboxRoutes(control, gateway);
    addSnapshotRoutes(control, gateway);
    addUnsupportedRoutes(control);
  });
  app.register(async (envd) => {
    envd.setErrorHandler(onFilesError);
    envd.addHook('onRequest', authenticateFor(gateway, 'envd'));
    envd.get('/health', async (request, reply) => {
      await openSessionOf(gateway.store, recordOf(request));
      return reply.code(204).send();
    });
    addFileRoutes(envd, gateway);
    addFilesystemRoutes(envd, gateway);
    addProcessRoutes(envd, gateway);
  });
  app.register(async (interpreter) => addInterpreterRoutes(interpreter, gateway));
}
