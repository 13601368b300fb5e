import { readdirSync, writeFileSync } from 'node:fs';
import { connect } from 'execfleet';
import { expect, onTestFinished, test, vi } from 'vitest';
import { writeImage } from '../../support/fixtures/images.ts';
import { stop } from '../../support/fleet/cli.ts';
import { fleetOnHost, localFleet } from '../../support/fleet/fleet.ts';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';
import { redisProcess } from '../../support/redis/redis-process.ts';
import { beacon } from '../../support/servers/beacon.ts';

const nodeOf = (result) => result.provenance.workspace?.node;

test('a node is drained under a running job and waiting ones, and can then go with nothing lost', async () => {
  const { fleet, host, worker, cli } = await fleetOnHost({ concurrency: 0 });
  const home = temporaryDirectory();
  const { subprocess } = await worker('--data-dir', home);
  const [busy, idle] = [fleet.workspace('busy'), fleet.workspace('idle')];
  await idle.write('tool', '#!/bin/sh\necho kept', { executable: true });
  const { wait, started, release } = beacon(host.path);
  const running = await busy.submit({ shell: `${wait}; echo 0 >> log` });
  await started;
  await worker('--data-dir', temporaryDirectory());
  const waiting = [];
  for (let n = 1; n <= 5; n++) waiting.push(await busy.submit({ shell: `echo ${n} >> log` }));

  const draining = cli(['worker', 'drain', '--data-dir', home]);
  await expect.poll(async () => (await fleet.status()).workers.some((each) => each.draining)).toBe(true);
  const fresh = await fleet.workspace('new').run({ argv: ['true'] });
  release();
  expect(await draining).toMatchObject({ exitCode: 0, stderr: expect.stringContaining('moved 2 workspaces') });
  expect(readdirSync(`${home}/workspaces`)).toEqual([]);
  expect(nodeOf(fresh)).not.toBe(nodeOf(await running.result()));
  subprocess.kill('SIGTERM');
  await subprocess;

  expect(String(await busy.read('log'))).toBe('0\n1\n2\n3\n4\n5\n');
  const { snapshot } = (await fleet.workspaces()).find(({ name }) => name === 'idle') ?? {};
  expect(await idle.run({ argv: ['/workspace/tool'] })).toMatchObject({
    stdout: 'kept\n',
    provenance: { workspace: { node: nodeOf(fresh), restoredFrom: snapshot }, sha256: { program: expect.any(String) } },
  });
  expect((await idle.run({ argv: ['true'] })).provenance.workspace).not.toHaveProperty('restoredFrom');
  const kinds = (await all(fleet.audit({ kind: ['node', 'workspace'] }))).map(({ kind }) => kind).sort();
  expect(kinds).toEqual([
    'node.draining',
    'workspace.moved',
    'workspace.moved',
    'workspace.restored',
    'workspace.restored',
  ]);
});

test('with --drain-workspaces a worker that stops moves its workspaces, with what their last jobs wrote', async () => {
  const { fleet, host, worker } = await fleetOnHost({ concurrency: 0 });
  const home = temporaryDirectory();
  const { subprocess, printed } = await worker('--data-dir', home, '--drain-workspaces', '1m');
  const [busy, inSession, unmovable] = ['busy', 'in-session', 'unmovable'].map((name) => fleet.workspace(name));
  await unmovable.run({ shell: `touch "$(printf '\\377')"` });
  await (await fleet.openSession({ workspace: 'in-session' })).run({ shell: 'echo kept > log' });
  const { wait, started, release } = beacon(host.path);
  await busy.submit({ shell: `${wait}; echo 0 >> log` });
  await started;
  await worker('--data-dir', temporaryDirectory());
  const waiting = await busy.submit({ shell: 'echo 1 >> log; cat log' });

  subprocess.kill('SIGTERM');
  await printed(/worker stopping/);
  release();
  const { exitCode, stderr } = await subprocess;
  expect([exitCode, readdirSync(`${home}/workspaces`).length]).toEqual([0, 1]);
  expect(stderr).toMatch(/"name":"unmovable".*could not move[\s\S]*"left":1/);
  expect([(await waiting.result()).stdout, String(await inSession.read('log'))]).toEqual(['0\n1\n', 'kept\n']);
  expect(await all(fleet.audit({ kind: ['node.draining', 'workspace.moved'] }))).toHaveLength(3);
});

test('a worker that cannot reach Redis to move its workspaces stops all the same, and keeps them', async () => {
  const server = await redisProcess();
  const { client, worker } = await remoteFleet(server.url);
  const home = temporaryDirectory();
  const { subprocess } = await worker(
    '--data-dir',
    home,
    '--blob-store',
    temporaryDirectory(),
    '--drain-workspaces',
    '1s',
  );
  await client.run({ shell: 'echo kept > file', workspace: 'w' });
  await server.kill();
  subprocess.kill('SIGTERM');
  expect(await subprocess).toMatchObject({ exitCode: 0, stderr: expect.stringContaining('"left":1') });
  expect(readdirSync(`${home}/workspaces`)).toHaveLength(1);
});

test('a drain trusts no blob that it has not read, and its copy takes no more room than the original', async () => {
  const { fleet, worker } = await fleetOnHost({}, { workspaces: { quota: '8m' } });
  const workspace = fleet.workspace('w');
  const shell = 'head -c 3M /dev/urandom > a; ln a b; mkdir d; ln a d/c; echo s > s; ln s t; truncate -s 6M holes';
  const made = await workspace.run({ shell });
  await workspace.snapshot();
  for (const name of readdirSync(`${fleet.dir}/blobs`))
    if (name !== 'store-id') writeFileSync(`${fleet.dir}/blobs/${name}`, '');
  const look = { shell: 'echo >> t; cat a s | cksum; stat -c "%n %h" a b d/c s; truncate -s 2 s' };
  const { stdout } = await workspace.run(look);

  await worker('--data-dir', temporaryDirectory());
  expect(await fleet.drain(nodeOf(made))).toMatchObject({ moved: 1, remaining: 0 });
  const moved = await workspace.run(look);
  expect([moved.outcome, moved.stdout]).toEqual(['exited', stdout]);
  expect(moved.provenance.workspace?.bytes).toBeLessThan(4 * 2 ** 20);
});

test("a lost node's files never come back once their workspace has been restored elsewhere", async () => {
  const { fleet, worker } = await fleetOnHost({ concurrency: 0 }, { workspaces: { lost_after: '1s' } });
  const [home, workspace] = [temporaryDirectory(), fleet.workspace('w')];
  const first = await worker('--data-dir', home);
  await workspace.write('a', 'saved');
  await workspace.snapshot();
  await workspace.write('a', 'later');
  await stop(first);
  await worker('--data-dir', temporaryDirectory());
  expect((await workspace.run({ argv: ['cat', 'a'], restoreLost: true })).stdout).toBe('saved');
  await workspace.delete();

  // The first start learns of it from Redis, which then forgets.
  for (let start = 0; start < 3; start++) await stop(await worker('--data-dir', home));
  expect([await fleet.workspaces(), readdirSync(`${home}/workspaces`).length]).toEqual([[], 1]);
  expect(await fleet.redis.keys('*node:replaced*')).toEqual([]);
});

test('a drain names what it could not move, and through a gateway takes an operator', async () => {
  const { fleet } = await fleetOnHost({ gateway: {} });
  const workspace = fleet.workspace('w');
  const node = nodeOf(await workspace.run({ shell: 'touch "$(printf "\\377")"' }));
  const clientWith = async (token: string) => {
    const client = await connect({ url: fleet.url, token });
    onTestFinished(client.close);
    return client;
  };
  await expect((await clientWith(fleet.token)).drain(node)).rejects.toMatchObject({ code: 'permission_denied' });
  const operator = await clientWith(await fleet.issueToken({ subject: 'ops', roles: ['operator'] }));
  await expect(operator.drain('nowhere')).rejects.toMatchObject({ code: 'not_found' });
  const failed = [{ subject: 'dev', name: 'w', reason: expect.stringContaining('not UTF-8') }];
  expect(await operator.drain(node)).toEqual({ node, done: true, moved: 0, remaining: 1, failed });
  await workspace.run({ shell: 'rm -- *' });
  expect(await operator.drain(node)).toEqual({ node, done: true, moved: 1, remaining: 0, failed: [] });
});

test.for([false, true])(
  'a lost workspace comes back from its idle snapshot only if asked (by the policy: %s)',
  async (byPolicy) => {
    const workspaces = { snapshot_when_idle: '1s', lost_after: '1s', restore_lost: byPolicy };
    const { fleet, worker } = await fleetOnHost({ concurrency: 0 }, { workspaces });
    const { subprocess } = await worker('--data-dir', temporaryDirectory(), '--lease', '2s');
    const workspace = fleet.workspace('w');
    await workspace.write('a', 'saved');
    await expect.poll(async () => (await fleet.workspaces())[0].snapshot).toBeDefined();
    const [{ snapshot }] = await fleet.workspaces();
    subprocess.kill('SIGKILL');
    await worker('--data-dir', temporaryDirectory());

    const job = { argv: ['cat', 'a'] };
    if (!byPolicy) expect(await workspace.run(job)).toMatchObject({ error: { code: 'workspace_lost' } });
    const result = await workspace.run({ ...job, restoreLost: !byPolicy });
    expect(result).toMatchObject({ stdout: 'saved', provenance: { workspace: { restoredFrom: snapshot } } });
    expect((await fleet.eventsOf(result.id)).find(({ kind }) => kind === 'workspace.restored')?.payload).toMatchObject({
      snapshot,
      reason: 'lost',
    });
    expect(await fleet.workspaces()).toMatchObject([{ lost: null, node: nodeOf(result) }]);
  },
);

test('a fork has the changes to the image, the home and the secrets of its original', async () => {
  vi.stubEnv('FOR_JOBS', 'canary-variable');
  const images = { base: { source: writeImage(temporaryDirectory()).source, root: true } };
  const tools = { exec: { enable_deny_patterns: false } };
  const policy = { commands: [{ name: '*', capabilities: [] }], images, secrets: { key: { env: 'FOR_JOBS' } }, tools };
  const fleet = await localFleet({ policy, imageDir: temporaryDirectory() });
  const lasting = { image: 'base', persist: 'all' } as const;
  const [original, fork] = [fleet.workspace('original'), fleet.workspace('fork')];
  const install = 'printf "#!/bin/sh\\necho installed" > /bin/tool; busybox chmod +x /bin/tool; busybox rm /bin/uname';
  expect((await original.run({ ...lasting, user: 'root', shell: install })).ok).toBe(true);
  await original.run({ ...lasting, shell: 'echo home > ~/note; echo $KEY > key', secrets: { KEY: 'key' } });

  const id = await original.snapshot();
  await fork.restore(id);
  expect((await fork.run({ ...lasting, argv: ['tool'] })).stdout).toBe('installed\n');
  expect(await fork.run({ ...lasting, shell: 'cat ~/note key; /bin/uname' })).toMatchObject({
    stdout: 'home\n***************\n',
    exitCode: 127,
  });
  await expect(fleet.blobs.getTree(id, temporaryDirectory())).rejects.toThrow('may hold secrets');
  expect((await fleet.run({ argv: ['cat', 'key'], files: { '.': { tree: id } } })).error?.code).toBe('unreadable');
});

test('a workspace with more entries than a result holds is listed through the store', async () => {
  const { fleet } = await fleetOnHost();
  const workspace = fleet.workspace('w');
  await workspace.run({ shell: 'mkdir d; cd d; seq 10500 | xargs touch' });
  const entries = await workspace.list('.', { recursive: true });
  expect([entries.length, entries[1]]).toMatchObject([10_501, { path: 'd/1', type: 'file' }]);
});
