import { DIALECT_NAMES, type DialectName, ExecfleetError, httpStatusOf } from '@execfleet/protocol';
import type { FastifyInstance } from 'fastify';
import type { GatewayContext } from '../context.ts';
import { errorHandlerFor } from '../http/error-handler.ts';
import { Admissions } from './admissions.ts';
import type { DialectContext } from './dialect-context.ts';
import { addJudge0Routes } from './judge0/routes.ts';
import { LanguageList } from './language-list.ts';
import { addSandboxFusionRoutes } from './sandboxfusion.ts';

const ADD_ROUTES: Record<DialectName, (app: FastifyInstance, context: DialectContext) => unknown> = {
  e2b: async (app, { gateway }) => (await import('./e2b/routes.ts')).addE2bRoutes(app, gateway),
  judge0: addJudge0Routes,
  sandboxfusion: addSandboxFusionRoutes,
};

/** E2B's SDKs show only a `message` at the top. */
const onErrorWhileOff = errorHandlerFor((error) => ({
  status: httpStatusOf(error),
  body: { error, message: error.message },
}));

/** Each protocol has its name as a prefix. */
export function addDialects(app: FastifyInstance, gateway: GatewayContext): void {
  const context = { gateway, languages: new LanguageList(gateway.store), admissions: new Admissions(gateway.store) };
  // E2B's SDK drops the prefix from the URLs that it signs.
  if (gateway.dialects?.includes('e2b'))
    app.register(async (root) => (await import('./e2b/unsupported.ts')).refuseSignedUrls(root));
  for (const name of DIALECT_NAMES) {
    const isOn = gateway.dialects?.includes(name);
    app.register(
      async (scope) => {
        // These routes are the other product's, and its own documents describe them.
        scope.addHook('onRoute', (route) => {
          route.schema = { hide: true };
        });
        if (isOn) await ADD_ROUTES[name](scope, context);
        else scope.setErrorHandler(onErrorWhileOff);
        // The usual message quotes the path, which here may hold a token.
        scope.setNotFoundHandler(() => {
          const advice = isOn ? 'has no such route' : `is off; start the gateway with --dialect ${name}`;
          throw new ExecfleetError('not_found', `the ${name} dialect ${advice}`);
        });
      },
      { prefix: `/${name}` },
    );
  }
}
