// For the scripts that run in a guest.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { execa } from 'execa';
import { connect, issueToken } from 'execfleet';
import { persistently } from '../faults/jobs.mjs';

export const DIR = '/etc/execfleet';

/** Long enough for an emulator to build the image. */
const COMMAND_MS = 60 * 60_000;

export const CAPABILITIES = ['ShellExecute', 'FilesystemRead', 'FilesystemWrite', 'FilesystemDelete'];

/** Runs a line as a user would type it, and gives its output. */
export async function sh(line) {
  console.log(`$ ${line}`);
  return (await execa('sh', ['-ec', line], { stdin: 'ignore', timeout: COMMAND_MS })).stdout;
}

/** Tells the host of one check. */
export async function check(title, body) {
  const began = performance.now();
  const figures = await body();
  const seconds = Math.round((performance.now() - began) / 1000);
  console.log(`guest: passed: ${title} (${figures ? `${figures}; ` : ''}${seconds} s)`);
}

/** Tries until `attempt` gives something, and does not throw. */
export async function eventually(what, attempt, seconds = 300) {
  for (const deadline = performance.now() + seconds * 1000; ; await delay(1000)) {
    const [{ value, reason }] = await Promise.allSettled([attempt()]);
    if (value) return value;
    assert.ok(performance.now() < deadline, `it never came to ${what}: ${reason ?? 'not yet'}`);
  }
}

/** An emulator can outlast a call's deadline, above all while code is first loaded, so `run` sends its job again. */
export async function connectPatiently(options) {
  const client = await eventually('a fleet', () => connect(options));
  async function run(job) {
    const once = { idempotencyKey: randomUUID(), ...job };
    const { id } = await persistently(() => client.submit(once));
    return persistently(() => client.result(id));
  }
  return { ...client, run };
}

export async function clientOf(place = {}) {
  return connectPatiently({
    dir: DIR,
    ...place,
    token: await issueToken(`${DIR}/keys/issuer.key`, { subject: 'check', capabilities: CAPABILITIES }),
  });
}

export async function whenReady(port) {
  await eventually(`an answer on port ${port}`, async () => (await fetch(`http://127.0.0.1:${port}/ready`)).ok);
}

export function whenWorkersAre(client, count) {
  return eventually(`${count} workers`, async () => {
    const { workers } = await client.status();
    return workers.length === count && workers.every(({ ready }) => ready);
  });
}

/** Puts a workspace on each of two nodes, and gives a check that all of them still have their files. */
export async function spreadWorkspaces(client) {
  const [names, nodes] = [[], new Set()];
  while (nodes.size < 2) {
    const pair = [1, 2].map((each) => `spread-${names.length + each}`);
    const write = (name) => client.run({ shell: `echo ${name} > file; sleep 5`, workspace: name });
    for (const result of await Promise.all(pair.map(write))) nodes.add(expectOk(result).provenance.workspace.node);
    names.push(...pair);
  }
  return async () => {
    for (const name of names) expectOk(await client.run({ shell: 'cat file', workspace: name }), `${name}\n`);
    return `${names.length} workspaces`;
  };
}

export function expectOk(result, stdout = result.stdout) {
  assert.deepEqual([result.ok, result.stdout], [true, stdout], JSON.stringify(result));
  return result;
}

/** A job is limited, and its worker outlives that and keeps a workspace. */
export async function expectJobsToRun(client, workspace) {
  const hog = await client.run({ shell: 'head -c 128M /dev/zero | tail', limits: { memoryBytes: '16m' } });
  assert.equal(hog.outcome, 'memory_limit', JSON.stringify(hog));
  assert.deepEqual(hog.provenance.isolation.controllers, ['memory', 'cpu', 'pids']);
  await client.run({ shell: 'echo kept > file', workspace });
  expectOk(await client.run({ shell: 'cat file', workspace }), 'kept\n');
}

export function expectNoPrivilege(status) {
  assert.match(status, /^Uid:\t[1-9]/m);
  assert.match(status, /^CapPrm:\t0+\nCapEff:\t0+$/m);
  assert.match(status, /^NoNewPrivs:\t1$/m);
}

/** For the status of a worker in a container. */
export function expectConfined(status) {
  expectNoPrivilege(status);
  assert.match(status, /^Seccomp:\t2$/m);
}
