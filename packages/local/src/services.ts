import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createDirectoryStore } from '@execfleet/blobs';
import type { ListenOptions } from '@execfleet/gateway';
import { startNotary } from '@execfleet/notary';
import {
  ANY_SECRET,
  createKeys,
  DEFAULT_GRANTS,
  issueToken,
  keyFiles,
  loadPolicy,
  loadPublicKeys,
  NOTARY_KEY_NAME,
  type Policy,
  type PolicyInput,
  type PolicyOverrides,
  type Reloadable,
  type TokenRequest,
} from '@execfleet/policy';
import { CAPABILITIES, DEFAULT_NAMESPACE, type DialectName, ExecfleetError, type Grant } from '@execfleet/protocol';
import { type Defer, startOrUndo, throttleErrors } from '@execfleet/runtime';
import { loadWitnesses } from '@execfleet/sdk/internal';
import {
  blobDirectory,
  blobStoreOf,
  imageDirectory,
  isDirectoryStore,
  keyDirectory,
  nodesDirectory,
  notaryDirectory,
  type Settings,
  usersImageDirectory,
  variableFor,
  workerKeyDirectory,
} from '@execfleet/sdk/settings';
import { openStore, startSweeping } from '@execfleet/store';
import { createLogger, type Logger } from '@execfleet/telemetry/log';
import { startWorker, type Worker, type WorkerConfig } from '@execfleet/worker';
import { localPolicyFile } from './local-policy.ts';
import { startRedisServer } from './redis-server.ts';
import { claimStateDirectory, publishEnvFile, socketPathFor } from './state-directory.ts';

export interface ServicesConfig
  extends Pick<
      WorkerConfig,
      | 'leaseMs'
      | 'drainMs'
      | 'jobUid'
      | 'memoryBudget'
      | 'labels'
      | 'backEnd'
      | 'onImageProgress'
      | 'upstreamProxy'
      | 'upstreamBypass'
    >,
    PolicyOverrides {
  dir?: string;
  policy?: string | PolicyInput;
  namespace?: string;
  dataDir?: string;
  imageDir?: string;
  imageCache?: number;
  /** By default a directory in `dir`. */
  blobStore?: string;
  blobCache?: number;
  /** 0 starts no worker. */
  concurrency?: number;
  /** Without this, no gateway is started. */
  gateway?: ListenOptions;
  /** For a fleet that will run one job, and be thrown away. */
  withoutNotary?: boolean;
  auditTail?: number;
  provenanceLog?: string;
  /** A file, or its lines. */
  witnesses?: string | readonly string[];
  verifierUrl?: string;
  logLevel: string;
  logFormat?: 'json' | 'text';
  /** Paths that no job may see, in addition to the fleet's own directory. */
  hidden?: string[];
}

export interface Services {
  /** What a client needs, as written to the file `env`. */
  settings: Settings & { redisUrl: string; token: string };
  worker: Worker | undefined;
  gatewayUrl: string | undefined;
  consoleUrl: string | undefined;
  /** The services to reload. The worker comes first, because only it can refuse a well-formed policy. */
  members: Reloadable[];
  log: Logger;
  /** Resolves if Redis exits, with the last part of its log. */
  redisEnded: Promise<string>;
  stop(): Promise<void>;
}

/** A private Redis, keys, a token, a notary, a worker and a gateway. If any fails to start, the others are stopped. */
export async function startServices(config: ServicesConfig): Promise<Services> {
  if (process.platform !== 'linux') {
    throw new ExecfleetError(
      'sandbox_unavailable',
      `a local fleet needs Linux, not ${process.platform}; connect to one elsewhere`,
    );
  }
  return startOrUndo((defer) => start(config, defer));
}

async function start(config: ServicesConfig, defer: Defer): Promise<Omit<Services, 'stop'>> {
  const { namespace = DEFAULT_NAMESPACE, concurrency, leaseMs, drainMs = 0, jobUid, memoryBudget, labels } = config;
  const { hostsFile, memoryLimit, cpuLimit, image, toolchain, verifierUrl } = config;
  const witnesses = config.witnesses === undefined ? undefined : loadWitnesses(config.witnesses);
  const dir = await claimStateDirectory(config.dir, defer);
  const policyFile = localPolicyFile(dir, config.policy);
  const policy = loadPolicy(policyFile, config);
  const publicKeys = keyDirectory(dir);
  const { signingKey } = keyFiles(publicKeys);
  if (!existsSync(signingKey)) createKeys(publicKeys);

  const socket = socketPathFor(dir, defer);
  const isPersistent = config.dir !== undefined;
  const redis = await startRedisServer({
    socket,
    dataDirectory: isPersistent ? join(dir, 'redis') : undefined,
    temporaryDirectory: !isPersistent ? dir : dirname(socket) === dir ? undefined : dirname(socket),
  });
  defer(redis.stop);

  const store = { redisUrl: redis.url, namespace };
  const trust = { publicKeys: loadPublicKeys(publicKeys), verifierUrl };
  const log = createLogger(config.logLevel, config.logFormat);
  const given = config.blobStore;
  const blobStore = blobStoreOf({ blobStore: given ?? blobDirectory(dir), dir });
  if (blobStore && isDirectoryStore(blobStore)) createDirectoryStore(blobStore);
  const shared = { ...store, policy, trust, log, blobStore, temporary: !isPersistent };
  // The notary and the gateway start first and so stop last. They can then seal and deliver the results of jobs that
  // finish while the worker drains.
  const notaryDir = notaryDirectory(dir);
  const sealing = { directory: notaryDir, tailBytes: config.auditTail, provenanceLog: config.provenanceLog, witnesses };
  if (!config.withoutNotary) defer((await startNotary({ ...shared, ...sealing })).stop);
  const notaryPublicKey = keyFiles(notaryDir, NOTARY_KEY_NAME).publicKey;
  const serving = { notaryDir, notaryPublicKey, withConsoleLink: true, drainMs: 0 };
  const gateway =
    config.gateway &&
    (await (await import('@execfleet/gateway')).startGateway({ ...config.gateway, ...shared, ...serving }));
  if (gateway) defer(gateway.stop);

  const imageDir = isPersistent ? imageDirectory({ ...config, dir }) : (config.imageDir ?? usersImageDirectory());
  const hidden = [dir, policyFile, ...(config.hidden ?? [])];
  const tuning = { concurrency, leaseMs, drainMs, jobUid, memoryBudget, labels, hidden, allowMissingCgroup: true };
  const worker =
    concurrency === 0
      ? undefined
      : await startWorker({
          ...shared,
          ...tuning,
          backEnd: config.backEnd,
          upstreamProxy: config.upstreamProxy,
          upstreamBypass: config.upstreamBypass,
          keyDirectory: workerKeyDirectory(dir),
          nodesDirectory: nodesDirectory(dir),
          dataDirectory: isPersistent ? config.dataDir : undefined,
          imageDirectory: imageDir,
          imageCacheBytes: config.imageCache,
          blobCacheBytes: config.blobCache,
          onImageProgress: config.onImageProgress,
        });
  if (worker) defer(worker.stop);
  const members = [worker ?? (await startMaintenance(shared, defer)), ...(gateway ? [gateway] : [])];

  const token = await issueToken(signingKey, ownerTokenRequest(policy, namespace));
  const urlOf = (dialect: DialectName, rest: string): string | undefined =>
    config.gateway?.dialects?.includes(dialect) ? `${gateway?.url}/${dialect}${rest}` : undefined;
  const settings = {
    ...store,
    policy: policyFile,
    hostsFile,
    memoryLimit,
    cpuLimit,
    image,
    toolchain,
    imageDir: config.imageDir,
    imageCache: config.imageCache,
    blobStore: given,
    blobCache: config.blobCache,
    publicKeys,
    signingKey,
    verifierUrl,
    token,
    e2bUrl: urlOf('e2b', ''),
    // Older SDKs take no other form of key.
    e2bKey: urlOf('e2b', '') && `e2b_${Buffer.from(token).toString('hex')}`,
    judge0Url: urlOf('judge0', ''),
    sandboxfusionUrl: urlOf('sandboxfusion', `/${token}/run_code`),
  };
  const published = Object.entries({ ...settings, toolchain: toolchain?.join(':'), url: gateway?.url }).filter(
    ([, value]) => value !== undefined,
  );
  publishEnvFile(dir, Object.fromEntries(published.map(([name, value]) => [variableFor(name), String(value)])), defer);
  return {
    settings: { dir, notaryDir, ...settings },
    worker,
    gatewayUrl: gateway?.url,
    consoleUrl: gateway?.consoleUrl,
    members,
    log,
    redisEnded: redis.ended,
  };
}

/** Does the upkeep that a worker would do, for a fleet with none: it sets the queue's bounds and expires jobs. */
async function startMaintenance(
  { redisUrl, namespace, policy, log }: Pick<WorkerConfig, 'redisUrl' | 'namespace' | 'policy' | 'log'>,
  defer: Defer,
): Promise<Reloadable> {
  const store = await openStore({ redisUrl, namespace });
  defer(store.close);
  await store.setBounds(policy.queue);
  const onError = throttleErrors((reason) => log.error({ reason }, 'upkeep failed'));
  const sweeping = startSweeping(store, onError);
  defer(() => void sweeping.stop());
  return { usePolicy: ({ queue }) => void store.setBounds(queue).catch(onError), useTrust() {} };
}

/** Grants everything that the policy offers, except the two capabilities that reach beyond the policy. */
function ownerTokenRequest(policy: Policy, namespace: string): TokenRequest {
  const offered = [...policy.mounts.map(({ path }) => path), ...policy.scratch];
  const further = offered.filter((path) => !DEFAULT_GRANTS.some(({ prefix }) => prefix === path));
  return {
    subject: 'dev',
    namespace,
    capabilities: CAPABILITIES.filter((capability) => capability !== 'HttpAllHosts' && capability !== 'DockerAccess'),
    fs: [...DEFAULT_GRANTS, ...further.map((prefix): Grant => ({ prefix, mode: 'rw' }))],
    secrets: [ANY_SECRET],
    // The token must outlast the fleet. A long life adds no risk, since the signing key lies beside it.
    ttl: '365d',
  };
}
