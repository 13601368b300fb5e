// Follows docs/operate/deployment.md for Kubernetes, on a real cluster of one node.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { parse, stringify } from 'yaml';
import {
  CAPABILITIES,
  check,
  connectPatiently,
  eventually,
  expectConfined,
  expectJobsToRun,
  expectOk,
  sh,
  spreadWorkspaces,
  whenWorkersAre,
} from './guest-fleet.mjs';

const FILES = '/tmp/kubernetes';
const kubectl = (line) => sh(`kubectl -n execfleet ${line}`);
process.env.EXECFLEET_DIR = `${FILES}/fleet`;

/** What a user would change, and what this node needs: it has two processors, and they are emulated. */
function customize() {
  cpSync('infra/kubernetes', FILES, { recursive: true, filter: (path) => !path.endsWith('/fleet') });
  const file = `${FILES}/kustomization.yaml`;
  const change = (path, value) => ({ op: 'add', path: `/spec/template/spec/containers/0/${path}`, value });
  const patchFor = (name, ...changes) => ({
    target: { name, kind: 'StatefulSet|Deployment' },
    patch: stringify(changes),
  });
  const patches = [
    patchFor('.*', change('resources/requests/cpu', '100m')),
    patchFor(
      'worker|gateway|notary',
      ...['startup', 'liveness'].map((probe) => change(`${probe}Probe/failureThreshold`, 300)),
    ),
  ];
  const images = [{ name: 'execfleet', newName: 'localhost/execfleet', newTag: 'guest' }];
  writeFileSync(
    file,
    stringify({ ...parse(readFileSync(file, 'utf8')), components: ['blob-volume'], images, patches }),
  );
}

/** In place of a cloud's provisioner. */
async function addVolumes() {
  const matchExpressions = [{ key: 'kubernetes.io/hostname', operator: 'Exists' }];
  const items = ['Many', 'Once', 'Once', 'Once', 'Once'].map((mode, at) => {
    const path = `/var/lib/volumes/${at}`;
    mkdirSync(path, { recursive: true });
    const where = { local: { path }, nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } } };
    const spec = { capacity: { storage: '100Gi' }, accessModes: [`ReadWrite${mode}`], ...where };
    return { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `volume-${at}` }, spec };
  });
  writeFileSync('/tmp/volumes.json', JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await sh('kubectl apply -f /tmp/volumes.json');
}

/** Appends to a workspace and runs plain jobs until `meanwhile` is over. No job may fail, be lost or run twice. */
async function underLoad(meanwhile) {
  let isOver = false;
  async function keepRunning(jobFor, outputFor) {
    let count = 0;
    while (!isOver) expectOk(await client.run(jobFor(++count)), `${outputFor(count)}\n`);
    return count;
  }
  const [, ...counts] = await Promise.all([
    meanwhile.finally(() => {
      isOver = true;
    }),
    keepRunning(() => ({ shell: 'echo >> log; sleep 2; wc -l < log', workspace: 'rolled' }), String),
    keepRunning((count) => ({ shell: `sleep 2; echo ${count}` }), String),
  ]);
  return `${counts[0]} jobs in a workspace and ${counts[1]} others`;
}

let client;

try {
  await check('the shipped files are scheduled, and the autoscaler starts two workers', async () => {
    await sh('ctr --namespace k8s.io images tag localhost/execfleet:latest localhost/execfleet:guest');
    await addVolumes();
    customize();
    await sh(`execfleet init --dir ${FILES}/fleet --redis-url redis://redis && kubectl apply -k ${FILES}`);
    const grants = CAPABILITIES.map((name) => `--cap ${name}`).join(' ');
    process.env.EXECFLEET_TOKEN = await sh(`execfleet token issue --role auditor --ttl 8h ${grants}`);
    process.env.EXECFLEET_URL = `http://${await kubectl('get service gateway -o jsonpath={.spec.clusterIP}')}:8003`;
    await kubectl('rollout status deployment/gateway --timeout 20m');
    client = await connectPatiently();
    await whenWorkersAre(client, 2);
  });

  await check('a worker has no capability and our seccomp profile, and limits its jobs', async () => {
    await expectJobsToRun(client, 'first');
    expectConfined(await kubectl('exec worker-0 -c worker -- cat /proc/1/status'));
    await kubectl('exec worker-0 -c worker -- prepare-worker execfleet doctor');
  });

  await check('the workers are rolled under load', async () => {
    const ids = async () => (await client.status()).workers.map(({ id }) => id);
    const before = await ids();
    const restart = 'rollout restart statefulset/worker && kubectl -n execfleet rollout status statefulset/worker';
    const figures = await underLoad(kubectl(restart));
    await whenWorkersAre(client, 2);
    assert.equal(new Set([...before, ...(await ids())]).size, 4);
    return figures;
  });

  await check('the autoscaler scales down, and every workspace is kept', async () => {
    const expectWorkspacesKept = await spreadWorkspaces(client);
    await kubectl(`patch hpa worker -p '{"spec":{"minReplicas":1,"maxReplicas":1}}'`);
    await kubectl('wait --for=delete pod/worker-1 --timeout 10m');
    await whenWorkersAre(client, 1);
    return expectWorkspacesKept();
  });

  await check('a notary that has lost its volume gets the archive back from the blob store', async () => {
    await eventually('a checkpoint', client.checkpoint);
    await kubectl('scale statefulset/notary --replicas 0 && kubectl -n execfleet wait --for=delete pod/notary-0');
    await sh('rm -r /var/lib/volumes/*/archive');
    await kubectl('scale statefulset/notary --replicas 1 && kubectl -n execfleet rollout status statefulset/notary');
  });

  await check('the audit trail verifies', async () => {
    await sh('execfleet run -- echo hi');
    await eventually('a checkpoint', client.checkpoint);
    const verdict = await sh('execfleet audit verify');
    assert.doesNotMatch(verdict, /not checked|break/);
    return verdict.split('\n')[0];
  });
} catch (error) {
  console.log(error, await kubectl('get pods,events'));
  console.log(await kubectl('logs --prefix --tail 20 --selector app.kubernetes.io/name=execfleet').catch(String));
}
await client?.close();
