// Usage: node inside.mjs sandbox SECONDS     the sandbox with no queue
//        node inside.mjs worker SLOTS         a worker whose sandbox does nothing, from the usual settings
import { resolve } from 'node:path';
import { authorize, DEFAULT_GRANTS, loadPolicy, loadPublicKeys, parsePolicy } from '@execfleet/policy';
import { CAPABILITIES } from '@execfleet/protocol';
import { Lease, openNativeSandbox, runWithoutSandbox } from '@execfleet/sandbox';
import { loadSettings } from '@execfleet/sdk/settings';
import { createLogger } from '@execfleet/telemetry/log';
import { startWorker } from '@execfleet/worker';
import { claimsWith } from '../support/fixtures/claims.ts';
import { CONCURRENCY, rateOver } from './support.mjs';

const launcherPath = resolve('dist/execfleet-launcher');

async function sandboxAlone(seconds: number) {
  const sandbox = await openNativeSandbox({ mounts: [], hidden: [], launcherPath });
  const claims = claimsWith({ caps: [...CAPABILITIES], fs: [...DEFAULT_GRANTS] });
  const policy = parsePolicy({ commands: [{ name: '*', capabilities: [] }], hosts: [] });
  const { plan } = await authorize({ argv: ['/usr/bin/true'] }, { ...claims, hosts: [] }, policy, sandbox);
  async function run() {
    const ended = await sandbox.run(plan, new Lease(15_000), { audit: async () => {} });
    if (ended.exitCode !== 0) throw new Error(`a job failed: ${JSON.stringify(ended)}`);
  }
  console.log((await rateOver(seconds, CONCURRENCY, run)).rate);
  await sandbox.close();
}

async function workerWithoutSandbox(concurrency: number) {
  const { dir, redisUrl, namespace, policy, publicKeys } = loadSettings();
  const worker = await startWorker({
    ...{ redisUrl, namespace, hidden: [], keyDirectory: `${dir}/workers`, nodesDirectory: `${dir}/nodes` },
    policy: loadPolicy(policy),
    trust: { publicKeys: loadPublicKeys(publicKeys) },
    concurrency,
    // Its jobs take no memory, whatever their limits say.
    memoryBudget: '1t',
    log: createLogger('info'),
    async openSandbox(config) {
      const real = await openNativeSandbox({ ...config, launcherPath });
      return {
        ...real,
        prepare: undefined,
        run: async () => ({ ...runWithoutSandbox(null), isolation: real.isolation }),
      };
    },
  });
  process.once('SIGTERM', () => worker.stop().then(() => process.exit()));
}

await (process.argv[2] === 'sandbox'
  ? sandboxAlone(Number(process.argv[3]))
  : workerWithoutSandbox(Number(process.argv[3])));
