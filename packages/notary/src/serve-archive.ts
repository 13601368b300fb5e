import type { Archive } from '@execfleet/audit';
import {
  addArchiveRoutes,
  addHealthRoute,
  addMetrics,
  authenticate,
  createApp,
  type Endpoint,
  listen,
} from '@execfleet/gateway/serving';
import { createTokenVerifier, type Trust } from '@execfleet/policy';
import { DEFAULTS, ExecfleetError } from '@execfleet/protocol';
import type { Store } from '@execfleet/store';
import type { Logger } from 'pino';
import { addWitnessMetrics } from './witnessing/metrics.ts';
import type { Witnessing } from './witnessing/witnessing.ts';

interface ArchiveServerOptions {
  store: Store;
  archive: Archive;
  namespace: string;
  whyNotReady(): string | undefined;
  witnessing: Witnessing | undefined;
  /** Undefined if the archive has no copy. */
  isCopying: (() => boolean) | undefined;
  log: Logger;
}

export async function serveArchive(
  { trust, port = DEFAULTS.notaryPort, ...rest }: Endpoint & { trust: Trust },
  { store, archive, namespace, whyNotReady, witnessing, isCopying, log }: ArchiveServerOptions,
) {
  const endpoint = { ...rest, port };
  const access = { store, tokens: createTokenVerifier(trust, namespace) };
  const app = createApp('the notary', endpoint, log);
  addHealthRoute(app);
  const metrics = addMetrics(app, namespace, store);
  if (witnessing) addWitnessMetrics(metrics, witnessing);
  if (isCopying)
    metrics.gauge('execfleet_archive_copy_up', "1 if the archive's copy is being kept", () => Number(isCopying()));
  app.get('/ready', async () => {
    const problem = whyNotReady();
    if (problem) throw new ExecfleetError('unavailable', problem);
    return { status: 'ready' };
  });
  app.register(
    async (routes) => {
      routes.addHook('onRequest', authenticate(access));
      addArchiveRoutes(routes, async () => archive);
    },
    { prefix: '/v1' },
  );
  return {
    url: await listen(app, 'the notary', endpoint),
    stop: () => app.close(),
    useTrust(next: Trust): void {
      access.tokens = createTokenVerifier(next, namespace);
    },
  };
}
