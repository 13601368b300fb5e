import type { ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { createSecureContext } from 'node:tls';
import { createTokenVerifier, type Reloadable, readTextFile } from '@execfleet/policy';
import { ExecfleetError, errnoOf, formatDestination, messageOf, parseOrThrow } from '@execfleet/protocol';
import { openStore, startSweeping } from '@execfleet/store';
import { buildApp } from './app.ts';
import { type GatewayConfig, listeningSchema } from './config.ts';
import type { GatewayContext } from './context.ts';

/** A caller is better served by a quick 503 than by a long wait. */
const RECONNECT_MS = 1000;
const NOT_WRITING_MS = 4000;

export interface Gateway extends Reloadable {
  url: string;
  stop(): Promise<void>;
}

export async function startGateway(config: GatewayConfig): Promise<Gateway> {
  const { host, port, tlsCert, tlsKey, tools, executeTimeoutMs } = parseOrThrow(listeningSchema, config, 'the gateway');
  const { redisUrl, namespace, policy, log } = config;
  const tls = tlsCert && tlsKey ? loadTls(tlsCert, tlsKey) : undefined;
  const store = await openStore({ redisUrl, namespace, reconnectMs: RECONNECT_MS });
  const warnings = await store.vet().catch((error: unknown) => {
    store.close();
    throw error;
  });
  // So that jobs expire, and lost ones are reported, while there is no worker.
  const sweeping = startSweeping(store, (error) => log.error({ err: error }, 'upkeep failed'));
  const context: GatewayContext = {
    ...{ store, policy, tools, executeTimeoutMs },
    tokens: createTokenVerifier(config.trust, namespace),
    isWriting: () => sweeping.succeededWithin(NOT_WRITING_MS),
  };
  const app = buildApp(context, log, tls);
  const stop = (): Promise<void> => app.close().then(sweeping.stop).then(store.close);

  try {
    await sweeping.firstPass;
    await app.listen({ host, port });
  } catch (error) {
    await stop();
    const reason = errnoOf(error) === 'EADDRINUSE' ? 'it is in use; choose another with --port' : messageOf(error);
    throw new ExecfleetError(
      'unavailable',
      `the gateway cannot listen on ${formatDestination({ host, port })}: ${reason}`,
    );
  }
  const url = `${tls ? 'https' : 'http'}://${formatDestination({ host, port: (app.server.address() as AddressInfo).port })}`;
  if (!config.temporary) for (const warning of warnings) log.warn(warning);
  log.info({ url, namespace, tools }, 'gateway ready');
  return {
    url,
    stop,
    usePolicy(next) {
      context.policy = next;
    },
    useTrust(trust) {
      context.tokens = createTokenVerifier(trust, namespace);
    },
  };
}

function loadTls(certFile: string, keyFile: string): ServerOptions {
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
