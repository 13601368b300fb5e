// Usage: node floor-worker.mjs SLOTS [stub]     from the usual settings
// Authorises, audits, runs, signs and logs each job with the product's own parts, and does nothing else. So it has no
// cancels, live output, memory budget, small heap, tracing or recovery. Any error ends it.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { chownSync, mkdtempSync } from 'node:fs';
import { resolve } from 'node:path';
import { resultSigner } from '@execfleet/audit';
import { authorize, createTokenVerifier, loadPolicy, loadPublicKeys } from '@execfleet/policy';
import { canonicalJson, digestOf, parseStoredJob } from '@execfleet/protocol';
import { Lease, openNativeSandbox, runWithoutSandbox } from '@execfleet/sandbox';
import { loadSettings } from '@execfleet/sdk/settings';
import { createLogger } from '@execfleet/telemetry/log';
import { ROOT_CONTEXT } from '@opentelemetry/api';
import { summaryOf } from '../../../packages/store/src/results/summary.ts';
import { dispatchAudit, runResult } from '../../../packages/worker/src/jobs/build-result.ts';
import { openQueue } from './queue.ts';

const [slots, isStub] = [Number(process.argv[2]), process.argv[3] === 'stub'];
const { dir, redisUrl, namespace, publicKeys, ...settings } = loadSettings();
const policy = loadPolicy(settings.policy);
const tokens = createTokenVerifier({ publicKeys: loadPublicKeys(publicKeys) }, namespace);
const sign = resultSigner(generateKeyPairSync('ed25519').privateKey);
const launcherPath = resolve('dist/execfleet-launcher');
const host = await openNativeSandbox({ mounts: policy.mounts, hidden: [], launcherPath });
const log = createLogger('info');
const workspaces = new Map();
let running = 0;

function workspaceNamed(name: string) {
  if (!workspaces.has(name)) {
    const directory = mkdtempSync(`${dir}/workspace-`);
    chownSync(directory, host.isolation.uid, process.geteuid() === 0 ? host.isolation.uid : process.getegid());
    workspaces.set(name, { sandbox: host.inWorkspace(directory) });
  }
  return workspaces.get(name);
}

async function processJob(lines: string): Promise<void> {
  const [id = '', subject = '', json = '', token = '', submittedAt, replyTo = '', base64 = ''] = lines.split('\n');
  const record = { id, subject, submittedAt: Number(submittedAt), attempts: 0 };
  const [job, claims] = [parseStoredJob(JSON.parse(json)), await tokens.verify(token)];
  const line = job.workspace ? `${job.workspace}:${subject}` : '';
  const place = line ? workspaceNamed(line) : { sandbox: host };
  const { plan, error } = await authorize(job, claims, policy, place.sandbox);
  if (error) throw new Error(`a job was denied: ${error.message}`);
  const programSha256 = await host.digestProgram(plan);
  const allowed = {
    ...{ record, job, claims, plan, metadata: {}, jobSha256: digestOf(job) },
    ...{ worker: 'floor', rules: { policy }, span: { context: ROOT_CONTEXT } },
  };

  const prepared = running++ < host.host.cpus && !isStub ? place.sandbox.prepare(plan) : undefined;
  const attempt = randomUUID();
  await queue.call('start', id, subject, attempt, canonicalJson(dispatchAudit(allowed, programSha256)), claims.jti);
  const startedAt = Date.now();
  const inputs = [Buffer.from(base64, 'base64')].values();
  const run = isStub
    ? { ...runWithoutSandbox(null), isolation: host.isolation }
    : await place.sandbox.run(plan, new Lease(15_000), { audit() {}, prepared, inputs, diskUsage: place.diskUsage });
  place.diskUsage = run.diskUsage;
  running--;

  const result = runResult(allowed, { programSha256, startedAt }, 'floor', run);
  const { json: signed, digest: resultSha256 } = await sign(result);
  const { outcome, exitCode, signal, usage, provenance } = result;
  const { tokenId, capabilities, program, worker, sha256 } = provenance;
  const event = canonicalJson({
    ...{ attempt: 1, outcome, errorCode: null, exitCode, signal, usage, worker, subject, tokenId, capabilities },
    ...{ program, jobSha256: sha256.job, policySha256: sha256.policy, resultSha256 },
  });
  const rest = [line, replyTo, String(usage.cpuMs), ...summaryOf(result)];
  await queue.call('finish', id, subject, attempt, event, signed, ...rest);
  log.info({ jobId: id, attempt: 1, outcome, exitCode, wallMs: usage.wallMs }, 'job finished');
}

const queue = await openQueue({ path: new URL(redisUrl).pathname, namespace, slots }, processJob);
await queue.listen(`${queue.prefix}worker`, processJob);
process.once('SIGTERM', () => host.close().then(() => process.exit()));
console.log('worker ready');
