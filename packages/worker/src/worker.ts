import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { fingerprintOf, resultSigner } from '@execfleet/audit';
import { createTokenVerifier, type Policy, type Reloadable } from '@execfleet/policy';
import { type Defer, type Isolation, parseOrThrow, startOrUndo } from '@execfleet/protocol';
import { openNativeSandbox } from '@execfleet/sandbox';
import { openStore, parseRedisUrl } from '@execfleet/store';
import { Capacity } from './capacity.ts';
import { type WorkerConfig, workerTuningSchema } from './config.ts';
import type { WorkerContext } from './context.ts';
import { serveHealth } from './health.ts';
import { defaultBudget, defaultMemoryOf, withinBudget } from './memory-budget.ts';
import { claimOwnKey } from './own-key.ts';
import { type Serving, serve } from './serve.ts';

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
  const { concurrency, leaseMs, drainMs, jobUid, host, healthPort } = tuning;
  const { redisUrl, namespace, policy, allowMissingCgroup } = config;
  // Before the sandbox, which can hide only what exists.
  const key = claimOwnKey(config, defer);
  const sandbox = await openNativeSandbox({ ...mountsFor(config, policy), allowMissingCgroup, jobUid });
  defer(sandbox.close);
  const store = await openStore({ redisUrl, namespace, patient: true, replicaPatienceMs: leaseMs });
  defer(store.close);
  const redisWarnings = await store.vet();

  const id = `${hostname()}-${process.pid}-${randomBytes(3).toString('hex')}`;
  const log = config.log.child({ worker: id });
  const [draining, givingUp] = [new AbortController(), new AbortController()];
  const { memoryBudget = defaultBudget() } = tuning;
  const fitted = withinBudget(policy, memoryBudget);
  const context: WorkerContext = {
    ...{ id, store, log, leaseMs, draining: draining.signal, givingUp: givingUp.signal },
    sign: resultSigner(key),
    rules: { policy: fitted, tokens: createTokenVerifier(config.trust, namespace), sandbox },
    capacity: new Capacity(concurrency, memoryBudget, defaultMemoryOf(fitted)),
    held: new Map(),
  };

  let serving: Serving | undefined;
  const isReady = (): boolean => serving?.isReady() === true;
  const health = healthPort === undefined ? undefined : await serveHealth(host, healthPort, isReady);
  if (health) defer(health.close);
  serving = await serve(context);
  defer(() => {
    draining.abort();
    return serving.windDown(drainMs, () => givingUp.abort());
  });

  const { isolation, warnings } = sandbox;
  for (const warning of [...warnings, ...(config.temporary ? [] : redisWarnings)]) log.warn(warning);
  log.info(
    { concurrency, memoryBudget, namespace, isolation, key: fingerprintOf(key), health: health?.url },
    'worker ready',
  );
  return { isolation, cutDrainShort: () => givingUp.abort(), ...reloading(context, config) };
}

function reloading(context: WorkerContext, config: WorkerConfig): Reloadable {
  const { id: worker, store, log, capacity } = context;
  // Not awaited: the new rules hold at once, even while Redis is away.
  const tell = (told: Promise<unknown>): void =>
    void told.catch((error: unknown) => log.error({ err: error }, 'could not tell Redis of a reload'));
  return {
    usePolicy(policy) {
      const sandbox = context.rules.sandbox.withMounts(mountsFor(config, policy));
      context.rules = { ...context.rules, sandbox, policy: withinBudget(policy, capacity.budgetBytes) };
      tell(store.setBounds(policy.queue));
      tell(store.announce('policy.reloaded', { worker, policySha256: policy.sha256 }));
    },
    useTrust(trust) {
      context.rules = { ...context.rules, tokens: createTokenVerifier(trust, config.namespace) };
      tell(store.announce('keys.reloaded', { worker, keys: trust.publicKeys.length }));
    },
  };
}

function mountsFor({ hidden, redisUrl, keyFile, keyDirectory }: WorkerConfig, { mounts, dockerSocket }: Policy) {
  const { socket, tls } = parseRedisUrl(redisUrl);
  return {
    mounts,
    hidden: [...hidden, keyFile, keyDirectory, socket, tls?.key, dockerSocket].filter((path) => path !== undefined),
  };
}
