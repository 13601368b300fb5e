import { openBackend } from '@execfleet/blobs';
import { createTokenVerifier, type Reloadable, type TokenVerifier, type Trust } from '@execfleet/policy';
import { MIB, parseOrThrow } from '@execfleet/protocol';
import { type Defer, startOrUndo, throttleErrors } from '@execfleet/runtime';
import { openStore, startSweeping } from '@execfleet/store';
import { type GatewayConfig, gatewayTuningSchema } from './config.ts';
import { createConsoleLink } from './console/link.ts';
import type { GatewayContext } from './context.ts';
import { Drain } from './http/drain.ts';
import { heartbeatFor } from './http/proxies.ts';
import { enforceSameOrigin } from './http/same-origin.ts';
import { createApp, listen } from './http/server.ts';
import { dropSlowClients } from './http/slow-clients.ts';
import { Budget } from './limits/budget.ts';
import { FairScheduler } from './limits/fair-scheduler.ts';
import { OpenStreams } from './limits/open-streams.ts';
import { ResultFiles } from './responses/result-files.ts';
import { addRoutes } from './routes/add-routes.ts';
import { traceSubmissions } from './tracing.ts';

/** Short, because a caller is better served by a quick 503 than by a long wait for Redis. */
const RECONNECT_MS = 1000;
const NOT_WRITING_MS = 4000;

export interface Gateway extends Reloadable {
  url: string;
  consoleUrl: string;
  /** Takes no more requests, and gives those that wait for a job `drainMs` to be answered. */
  stop(): Promise<void>;
  cutDrainShort(): void;
}

export function startGateway(config: GatewayConfig): Promise<Gateway> {
  return startOrUndo((defer) => start(config, defer));
}

async function start(config: GatewayConfig, defer: Defer): Promise<Omit<Gateway, 'stop'>> {
  const tuning = parseOrThrow(gatewayTuningSchema, config, 'the gateway');
  const { tools, executeTimeoutMs, drainMs, allowedHosts, keepAliveMs, clientTimeoutMs, proxyTimeoutMs } = tuning;
  const { redisUrl, namespace, policy, notaryUrl, notaryDir, notaryPublicKey, log } = config;
  const app = createApp('the gateway', config, log);
  app.server.keepAliveTimeout = keepAliveMs;
  dropSlowClients(app, clientTimeoutMs);
  enforceSameOrigin(app, config, allowedHosts);
  const backend = config.blobStore === undefined ? undefined : await openBackend(config.blobStore, { creates: true });
  const onFailure = throttleErrors((reason) => log.error({ reason }, 'a call to Redis failed'));
  const store = await openStore({ redisUrl, namespace, backend, reconnectMs: RECONNECT_MS, onFailure });
  defer(store.close);
  for (const warning of await store.checkServer()) if (!config.temporary) log.warn(warning);
  // The gateway sweeps too, so that jobs expire and lost jobs are reported even when no worker is running.
  const sweeping = startSweeping(
    store,
    throttleErrors((reason) => log.error({ reason }, 'upkeep failed')),
  );
  defer(() => void sweeping.stop());
  await sweeping.firstPass;

  const link = config.withConsoleLink ? createConsoleLink(namespace) : undefined;
  function verifierFor(trust: Trust): TokenVerifier {
    const tokens = createTokenVerifier(trust, namespace);
    return link?.addTo(tokens) ?? tokens;
  }
  const drain = new Drain(app);
  const context: GatewayContext = {
    ...{ store, policy, tools, executeTimeoutMs, notaryUrl, notaryDir, notaryPublicKey, drain },
    ...{ clientTimeoutMs, proxyTimeoutMs, dialects: tuning.dialects },
    heartbeatMs: heartbeatFor(proxyTimeoutMs),
    // One subject alone can use a third of the budget for bodies, and half of each of the others.
    budgets: {
      bodies: new Budget(192 * MIB, 1 / 2),
      responses: new Budget(96 * MIB),
      streams: new Budget(64 * MIB),
      results: new Budget(192 * MIB),
    },
    schedulers: { cpu: new FairScheduler(), writes: new FairScheduler() },
    openStreams: new OpenStreams(),
    files: new ResultFiles(store),
    tokens: verifierFor(config.trust),
    isWriting: () => sweeping.succeededWithin(NOT_WRITING_MS),
  };
  traceSubmissions(app);
  const { e2bDomain: domain, e2bPort: port } = tuning;
  if (domain !== undefined) {
    const { servePorts } = await import('./dialects/e2b/ports.ts');
    context.e2bDomain = await servePorts(context, { ...config, port }, domain, defer);
  }
  await addRoutes(app, namespace, context);
  const url = await listen(app, 'the gateway', config);
  defer(() => drain.finish(drainMs).then(() => app.close()));
  log.info({ url, namespace, tools, dialects: tuning.dialects, e2bDomain: context.e2bDomain }, 'gateway ready');
  return {
    url,
    consoleUrl: link?.at(url) ?? `${url}/`,
    cutDrainShort: () => drain.forceStop(),
    usePolicy(next) {
      context.policy = next;
    },
    useTrust(trust) {
      context.tokens = verifierFor(trust);
    },
  };
}
