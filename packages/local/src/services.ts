import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Listening } from '@execfleet/gateway';
import {
  createKeys,
  DEFAULT_GRANTS,
  issueToken,
  keyFiles,
  loadPolicy,
  loadPublicKeys,
  type Policy,
  type PolicyInput,
  type PolicyOverrides,
  type Reloadable,
  type TokenRequest,
} from '@execfleet/policy';
import { CAPABILITIES, DEFAULT_NAMESPACE, ExecfleetError, type Grant } from '@execfleet/protocol';
import { keyDirectory, type Settings, variableFor } from '@execfleet/sdk/settings';
import { openStore, startSweeping } from '@execfleet/store';
import { createLogger, type Logger, startWorker, type Worker, type WorkerConfig } from '@execfleet/worker';
import { localPolicyFile } from './local-policy.ts';
import { startRedisServer } from './redis-server.ts';
import { claimStateDirectory, type Defer, publishEnvFile, socketPathFor } from './state-directory.ts';

export interface ServicesConfig
  extends Pick<WorkerConfig, 'leaseMs' | 'drainMs' | 'jobUid' | 'memoryBudget'>,
    PolicyOverrides {
  dir?: string;
  policy?: string | PolicyInput;
  namespace?: string;
  /** 0 starts no worker. */
  concurrency?: number;
  /** Without this, no gateway is started. */
  gateway?: Listening;
  verifierUrl?: string;
  logLevel: string;
  logFormat?: 'json' | 'text';
  /** Besides the fleet's own directory. */
  hidden?: string[];
}

export interface Services {
  /** What a client needs, as written to the file `env`. */
  settings: Settings & { redisUrl: string; token: string };
  worker: Worker | undefined;
  gatewayUrl: string | undefined;
  /** The worker first, since it alone can refuse a policy that is well formed. */
  members: Reloadable[];
  log: Logger;
  /** Resolves if Redis ends, to the end of its log. */
  redisEnded: Promise<string>;
  stop(): Promise<void>;
}

/** A private Redis, keys, a token, a worker and a gateway. If any fails to start, the others are stopped. */
export async function startServices(config: ServicesConfig): Promise<Services> {
  if (process.platform !== 'linux') {
    throw new ExecfleetError(
      'sandbox_unavailable',
      `a local fleet needs Linux, not ${process.platform}; connect to one elsewhere`,
    );
  }
  const undoing: (() => unknown)[] = [];
  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> => {
    stopped ??= undoing.reduceRight<Promise<void>>((earlier, undo) => earlier.finally(undo), Promise.resolve());
    return stopped;
  };
  try {
    return { ...(await start(config, (undo) => undoing.push(undo))), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function start(config: ServicesConfig, defer: Defer): Promise<Omit<Services, 'stop'>> {
  const { namespace = DEFAULT_NAMESPACE, concurrency, leaseMs, drainMs = 0, jobUid, memoryBudget } = config;
  const { hostsFile, memoryLimit, cpuLimit, verifierUrl } = config;
  const dir = await claimStateDirectory(config.dir, defer);
  const policyFile = localPolicyFile(dir, config.policy);
  const policy = loadPolicy(policyFile, config);
  const publicKeys = keyDirectory(dir);
  const { signingKey } = keyFiles(publicKeys);
  if (!existsSync(signingKey)) createKeys(publicKeys);

  const socket = socketPathFor(dir, defer);
  const lasting = config.dir !== undefined;
  const redis = await startRedisServer({
    socket,
    dataDirectory: lasting ? join(dir, 'redis') : undefined,
    temporaryDirectory: !lasting ? dir : dirname(socket) === dir ? undefined : dirname(socket),
  });
  defer(redis.stop);

  const store = { redisUrl: redis.url, namespace };
  const trust = { publicKeys: loadPublicKeys(publicKeys), verifierUrl };
  const log = createLogger(config.logLevel, config.logFormat);
  const shared = { ...store, policy, trust, log, temporary: !lasting };
  // Started first and so stopped last, to pass on the results of the jobs that finish while the worker drains.
  const gateway =
    config.gateway && (await (await import('@execfleet/gateway')).startGateway({ ...config.gateway, ...shared }));
  if (gateway) defer(gateway.stop);

  const hidden = [dir, policyFile, ...(config.hidden ?? [])];
  const tuning = { concurrency, leaseMs, drainMs, jobUid, memoryBudget, hidden, allowMissingCgroup: true };
  const worker = concurrency === 0 ? undefined : await startWorker({ ...shared, ...tuning });
  if (worker) defer(worker.stop);
  const members = [worker ?? (await standInForWorker(shared, defer)), ...(gateway ? [gateway] : [])];

  const token = await issueToken(signingKey, ownersToken(policy, namespace));
  const settings = {
    ...store,
    policy: policyFile,
    hostsFile,
    memoryLimit,
    cpuLimit,
    publicKeys,
    signingKey,
    verifierUrl,
    token,
  };
  const published = Object.entries({ ...settings, url: gateway?.url }).filter(([, value]) => value !== undefined);
  publishEnvFile(dir, Object.fromEntries(published.map(([name, value]) => [variableFor(name), String(value)])), defer);
  return { settings: { dir, ...settings }, worker, gatewayUrl: gateway?.url, members, log, redisEnded: redis.ended };
}

/** With no worker, the policy's bounds must still be set, and jobs must still expire. */
async function standInForWorker(
  { redisUrl, namespace, policy, log }: Pick<WorkerConfig, 'redisUrl' | 'namespace' | 'policy' | 'log'>,
  defer: Defer,
): Promise<Reloadable> {
  const store = await openStore({ redisUrl, namespace });
  defer(store.close);
  await store.setBounds(policy.queue);
  const onError = (error: unknown): void => log.error({ err: error }, 'upkeep failed');
  defer(startSweeping(store, onError).stop);
  return { usePolicy: ({ queue }) => void store.setBounds(queue).catch(onError), useTrust() {} };
}

/** Everything that the policy offers, short of the two capabilities that reach beyond it. */
function ownersToken(policy: Policy, namespace: string): TokenRequest {
  const offered = [...policy.mounts.map(({ path }) => path), ...policy.scratch];
  const further = offered.filter((path) => !DEFAULT_GRANTS.some(({ prefix }) => prefix === path));
  return {
    subject: 'dev',
    namespace,
    capabilities: CAPABILITIES.filter((capability) => capability !== 'HttpAllHosts' && capability !== 'DockerAccess'),
    fs: [...DEFAULT_GRANTS, ...further.map((prefix): Grant => ({ prefix, mode: 'rw' }))],
    // It must outlast the fleet, and whoever can read it can read the signing key beside it.
    ttl: '365d',
  };
}
