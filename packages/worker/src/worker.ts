import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { fingerprintOf, resultSigner } from '@execfleet/audit';
import { openBackend } from '@execfleet/blobs';
import { makeImageDirectory } from '@execfleet/images';
import { Authorizer, createTokenVerifier, loadSecrets, type Policy, type Reloadable } from '@execfleet/policy';
import { DEFAULTS, hostRuleOf, type Isolation, parseOrThrow } from '@execfleet/protocol';
import { type Defer, startOrUndo, waitAtMost } from '@execfleet/runtime';
import { openSandbox as openBackEnd, type UpstreamProxy } from '@execfleet/sandbox';
import { openStore, parseRedisUrl } from '@execfleet/store';
import { openWorkerBlobs } from './blobs/worker-blobs.ts';
import { type WorkerConfig, workerTuningSchema } from './config.ts';
import type { WorkerContext } from './context.ts';
import { openImages } from './images/open-images.ts';
import { Capacity } from './intake/capacity.ts';
import { defaultBudget, defaultMemoryOf, withinBudget } from './intake/memory-budget.ts';
import { WorkerLanguages } from './languages/worker-languages.ts';
import { serveHealth } from './lifecycle/health.ts';
import { claimSigningKey } from './lifecycle/own-key.ts';
import { type Serving, serve } from './lifecycle/serve.ts';
import { Sessions } from './sessions/sessions.ts';
import { openStepsDirectory } from './steps/step-directories.ts';
import { claimNode, claimNodeIfAble } from './workspaces/data-directory.ts';
import { WorkspaceDisk } from './workspaces/workspace-disk.ts';

/** The search takes milliseconds. On a slow disk, it goes on while the worker takes jobs. */
const LANGUAGES_WAIT_MS = 250;

export interface Worker extends Reloadable {
  isolation: Isolation;
  /** Takes no more jobs, gives running ones `drainMs` to finish, and ends the rest as `worker_lost`. */
  stop(): Promise<void>;
  cutDrainShort(): void;
}

/** Resolves once the sandbox has been proved and the worker is taking jobs. */
export function startWorker(config: WorkerConfig): Promise<Worker> {
  return startOrUndo((defer) => start(config, defer));
}

async function start(config: WorkerConfig, defer: Defer): Promise<Omit<Worker, 'stop'>> {
  const tuning = parseOrThrow(workerTuningSchema, config, 'the worker configuration');
  const { concurrency, leaseMs, drainMs, drainWorkspacesMs, jobUid, host, healthPort } = tuning;
  const {
    redisUrl,
    namespace,
    policy,
    allowMissingCgroup,
    openSandbox = openBackEnd.bind(null, config.backEnd ?? {}),
  } = config;
  const secrets = loadSecrets(policy, process.env);
  // Before the sandbox, which can hide only what exists.
  if (policy.images.size > 0) makeImageDirectory(config.imageDirectory);
  const key = claimSigningKey(config, defer);
  const backend = config.blobStore === undefined ? undefined : await openBackend(config.blobStore, { creates: true });
  const needsHome = policy.queue.workspacesPerSubject > 0 || backend !== undefined;
  const home = needsHome ? claimNode(config, defer) : claimNodeIfAble(config, defer);
  const node = policy.queue.workspacesPerSubject > 0 ? home : undefined;
  const id = `${hostname()}-${process.pid}-${randomBytes(3).toString('hex')}`;
  const log = config.log.child({ worker: id });
  const onIdleFault = (reason: string): void => log.warn({ reason }, 'a launcher failed between jobs');
  const sandbox = await openSandbox({ ...mountsFor(config, policy), allowMissingCgroup, jobUid, onIdleFault });
  defer(sandbox.close);
  const store = await openStore({ redisUrl, namespace, backend, waitsOutOutages: true, replicaPatienceMs: leaseMs });
  defer(store.close);
  const redisWarnings = await store.checkServer();
  await store.rewriteAfterRestarts((warning) => log.warn(warning));
  const caching = home && { nodeDirectory: home.directory, maxBytes: config.blobCacheBytes ?? DEFAULTS.blobCacheBytes };
  const blobs = backend && caching && (await openWorkerBlobs(store, sandbox, caching, defer));
  const authorizer = new Authorizer();
  defer(() => authorizer.close());
  const images = openImages(config, sandbox, store, log, id);
  defer(() => images.close());
  images.usePolicy(policy);
  const languages = new WorkerLanguages(images, log);
  defer(() => languages.close());

  const [draining, hurry, givingUp] = [new AbortController(), new AbortController(), new AbortController()];
  // Each session listens.
  setMaxListeners(0, draining.signal);
  const { memoryBudget = defaultBudget() } = tuning;
  const fitted = withinBudget(policy, memoryBudget);
  const workspaces = node && new WorkspaceDisk(node, namespace, sandbox, log);
  // Whoever removes a temporary directory may not be able to enter what jobs have left in it.
  if (config.temporary) defer(() => Promise.all(workspaces?.all().map((each) => workspaces.remove(each)) ?? []));
  const context: WorkerContext = {
    ...{ id, namespace, store, log, leaseMs, workspaces, blobs, draining: draining.signal, givingUp: givingUp.signal },
    sign: resultSigner(key),
    upstreamProxy: upstreamProxyOf(config),
    authorizer,
    images,
    languages,
    stepsDirectory: home && !sandbox.host.whyNoSteps ? await openStepsDirectory(home.directory) : undefined,
    rules: { policy: fitted, secrets, tokens: createTokenVerifier(config.trust, namespace), sandbox },
    capacity: new Capacity(concurrency, memoryBudget, defaultMemoryOf(fitted)),
    labels: { ...tuning.labels, arch: process.arch, backend: sandbox.isolation.backend },
    running: new Map(),
    sessions: new Sessions(memoryBudget),
    inputs: new Map(),
  };

  await waitAtMost(findLanguages(context), LANGUAGES_WAIT_MS);

  let serving: Serving | undefined;
  const isReady = (): boolean => serving?.isReady() === true;
  const health = healthPort === undefined ? undefined : await serveHealth(context, host, healthPort, isReady);
  if (health) defer(health.close);
  serving = await serve(context);
  defer(() => {
    draining.abort();
    return serving.windDown({ drainMs, drainWorkspacesMs, hurry: hurry.signal, giveUp: () => givingUp.abort() });
  });

  const { isolation, warnings } = sandbox;
  for (const warning of [...warnings, ...(config.temporary ? [] : redisWarnings)]) log.warn(warning);
  if (drainWorkspacesMs > 0 && workspaces && !blobs)
    log.warn('--drain-workspaces needs a blob store, so workspaces will stay on this node when its worker stops');
  log.info(
    {
      concurrency,
      memoryBudget,
      namespace,
      isolation,
      key: fingerprintOf(key),
      node: node?.id,
      blobStore: backend?.label,
      health: health?.url,
    },
    'worker ready',
  );
  return { isolation, cutDrainShort: () => hurry.abort(), ...reloading(context, config, serving) };
}

function reloading(context: WorkerContext, config: WorkerConfig, serving: Serving): Reloadable {
  const { id: worker, store, log, capacity } = context;
  // Not awaited: the new rules hold at once, even while Redis is away.
  const report = (reported: Promise<unknown>): void =>
    void reported.catch((error: unknown) => log.error({ err: error }, 'could not tell Redis of a reload'));
  return {
    usePolicy(policy) {
      if (policy.images.size > 0) makeImageDirectory(config.imageDirectory);
      const sandbox = context.rules.sandbox.withMounts(mountsFor(config, policy));
      const secrets = loadSecrets(policy, process.env);
      context.images.usePolicy(policy);
      context.rules = { ...context.rules, sandbox, secrets, policy: withinBudget(policy, capacity.budgetBytes) };
      void findLanguages(context);
      report(store.setBounds(policy.queue));
      // At once, so that Redis starts no job here that needs what the worker has just lost.
      report(serving.announce());
      report(store.auditEvent('policy.reloaded', { worker, policySha256: policy.sha256 }));
    },
    useTrust(trust) {
      context.rules = { ...context.rules, tokens: createTokenVerifier(trust, config.namespace) };
      report(store.auditEvent('keys.reloaded', { worker, keys: trust.publicKeys.length }));
    },
  };
}

/** Languages are run as steps. */
async function findLanguages({ stepsDirectory, languages, rules }: WorkerContext): Promise<void> {
  if (stepsDirectory !== undefined) await languages.useRules(rules);
}

function upstreamProxyOf({ upstreamProxy, upstreamBypass = [] }: WorkerConfig): UpstreamProxy | undefined {
  return upstreamProxy === undefined
    ? undefined
    : { url: new URL(upstreamProxy), bypass: upstreamBypass.map(hostRuleOf) };
}

function mountsFor(config: WorkerConfig, { mounts, systemPaths, dockerSocket, secrets }: Policy) {
  const { hidden, redisUrl, keyFile, keyDirectory, dataDirectory, nodesDirectory, imageDirectory } = config;
  const own = [
    keyFile,
    keyDirectory,
    dataDirectory,
    nodesDirectory,
    imageDirectory,
    config.blobStore,
    ...Object.values(secrets).map(({ file }) => file),
  ];
  const { socket, tls } = parseRedisUrl(redisUrl);
  return {
    mounts,
    systemPaths,
    hidden: [...hidden, ...own, socket, tls?.key, dockerSocket].filter((path) => path !== undefined),
  };
}
