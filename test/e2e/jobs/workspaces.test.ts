import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { fleetOnHost, fleetOver, HOST_CAPABILITIES, localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { freshNamespace, isolation, start as startAttempt } from '../../support/redis/store.ts';
import { beacon } from '../../support/servers/beacon.ts';

const onDisk = (node: string) => readdirSync(`${node}/workspaces`);

describe.each(['Redis', 'HTTP'] as const)('over %s', (way) => {
  test("a workspace keeps its files, takes its jobs in order, and is its subject's alone", async () => {
    const { fleet, client, clientFor } = await fleetOver(way, { blobStore: 'none' });
    const workspace = client.workspace('w');
    await workspace.write('bin/add', '#!/bin/sh\nmkdir lock && echo $1 >> order && rmdir lock', { executable: true });
    const handles = [];
    for (let n = 1; n <= 8; n++) handles.push(await workspace.submit({ argv: ['/workspace/bin/add', `${n}`] }));
    expect(String(await workspace.read('order'))).toBe('1\n2\n3\n4\n5\n6\n7\n8\n');
    expect(await workspace.list('.', { recursive: true })).toMatchObject([
      { path: 'bin', type: 'directory' },
      { path: 'bin/add', type: 'file', executable: true },
      { path: 'order', bytes: 16 },
    ]);
    expect((await handles[0].result()).provenance.workspace).toEqual({
      name: 'w',
      node: (await client.workspaces())[0].node,
      bytes: 3 * 4096,
    });

    const stranger = await clientFor(await fleet.issueToken({ subject: 'other', capabilities: HOST_CAPABILITIES }));
    expect([await stranger.workspaces(), await stranger.workspace('w').list()]).toEqual([[], []]);

    await workspace.run({ shell: 'truncate -s 65M big; chmod 000 order .', limits: { fileBytes: '1g' } });
    for (const [path, code] of Object.entries({
      no: 'not_found',
      bin: 'is_directory',
      order: 'unreadable',
      big: 'too_large',
    })) {
      await expect(workspace.read(path)).rejects.toMatchObject({ code, details: { path } });
    }
    await expect(workspace.download('.', temporaryDirectory())).rejects.toThrow('64 MiB');
    await workspace.delete();
    expect([await client.workspaces(), onDisk(`${fleet.dir}/nodes/1`), await workspace.list()]).toEqual([[], [], []]);
  });

  test('reading a workspace that is not there does not make it', async () => {
    const { fleet, client } = await fleetOver(way);
    const typo = client.workspace('typo');
    await expect(typo.read('a')).rejects.toMatchObject({
      code: 'not_found',
      message: expect.stringContaining('no workspace "typo"'),
    });
    expect([await typo.list(), (await typo.download('.', temporaryDirectory())).files]).toEqual([[], 0]);
    const token = await fleet.issueToken({ subject: 'dev', capabilities: ['FilesystemRead'] });
    expect(await typo.run({ argv: ['ls', '-A'] }, { token })).toMatchObject({ ok: true, stdout: '' });
    expect((await typo.run({ argv: ['touch', 'a'] }, { token })).stderr).toMatch('Read-only file system');
    expect([await client.workspaces(), onDisk(`${fleet.dir}/nodes/1`)]).toEqual([[], []]);
  });
});

test('calls keep their order even if they are not awaited, and a large one comes first', async () => {
  const fleet = await localFleet();
  const [workspace, source] = [fleet.workspace('w'), temporaryDirectory()];
  writeFileSync(`${source}/a`, Buffer.alloc(3_000_000));
  const [, , last] = await Promise.all([
    workspace.upload(source),
    workspace.write('a', 'second'),
    fleet.run({ argv: ['cat', 'a'], workspace: 'w' }),
  ]);
  expect(last.stdout).toBe('second');
});

test('operations are authorised and audited like jobs', async () => {
  const fleet = await localFleet();
  const workspace = fleet.workspace('w');
  await workspace.write('a', 'text');
  const token = await fleet.issueToken({ subject: 'dev', capabilities: ['FilesystemRead'] });
  expect(String(await workspace.read('a', { token }))).toBe('text');
  await expect(workspace.write('a', '', { token })).rejects.toMatchObject({
    details: { capability: 'FilesystemWrite' },
  });
  await expect(workspace.delete({ token })).rejects.toMatchObject({ details: { capability: 'FilesystemDelete' } });
  expect((await workspace.run({ argv: ['touch', 'b'] }, { token })).stderr).toMatch('Read-only file system');
  const blind = await fleet.issueToken({ subject: 'dev', capabilities: HOST_CAPABILITIES, fs: [] });
  await expect(workspace.delete({ token: blind })).rejects.toMatchObject({ code: 'fs_denied' });

  const calls = (await fleet.jobEvents()).filter(({ kind }) => kind.startsWith('tool.call'));
  expect(calls.map(({ kind, payload: { args } }) => `${kind} ${args.workspace} ${args.argv.join(' ')}`)).toEqual([
    'tool.call.dispatched w write a',
    'tool.call.dispatched w read a',
    'tool.call.dispatched w touch b',
    'tool.call.denied w delete',
  ]);
});

test('a workspace survives a killed worker, is lost while its node stays away, and can be deleted meanwhile', async () => {
  const { fleet, host, worker, cli } = await fleetOnHost({ concurrency: 0 }, { workspaces: { lost_after: '1h' } });
  const [node, workspace, job] = [temporaryDirectory(), fleet.workspace('w'), beacon(host.path)];
  const start = () => worker('--data-dir', node, '--lease', '2s');
  const first = await start();
  const cut = await workspace.submit({ shell: `echo kept > a; ${job.wait}` });
  const queued = workspace.read('a');
  await job.started;
  expect((await cli(['worker', '--data-dir', node])).stderr).toMatch('another worker is using');
  first.subprocess.kill('SIGKILL');
  await first.subprocess;
  const [second] = await Promise.all([start(), worker()]);
  expect([(await cut.result()).outcome, String(await queued)]).toEqual(['worker_lost', 'kept\n']);

  second.subprocess.kill('SIGTERM');
  await second.subprocess;
  await fleet.redis.hset('execfleet:{default}:bounds', 'nodeAwayMs', 1);
  expect(await workspace.run({ argv: ['ls'] })).toMatchObject({ outcome: 'failed', error: { code: 'workspace_lost' } });
  const third = await start();
  expect(String(await workspace.read('a'))).toBe('kept\n');

  third.subprocess.kill('SIGTERM');
  await third.subprocess;
  await workspace.delete();
  expect(await workspace.list()).toEqual([]);
  await start();
  expect([onDisk(node), await workspace.list()]).toEqual([[], []]);
});

test('a workspace is made by the retry, if its first job was started and its worker died before making it', async () => {
  const { fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const [node, workspace] = [temporaryDirectory(), fleet.workspace('w')];
  writeFileSync(`${node}/node-id`, 'n1');
  // What the released version left when it was cut short a moment later.
  mkdirSync(`${node}/workspaces/${randomUUID()}/files`, { recursive: true });
  const job = await workspace.submit({ shell: 'echo made > a', retries: 2 });
  const { store } = await freshNamespace({ url: fleet.redisUrl, client: fleet.redis }, 'default');
  await store.heartbeat({ id: 'dead', node: 'n1', slots: 1, running: 0, isolation }, 60_000);
  expect(
    await startAttempt(store, job.id, { worker: 'dead', node: 'n1', attemptId: randomUUID(), leaseMs: 1 }),
  ).toBeTypeOf('number');

  await worker('--data-dir', node);
  expect([await job.result(), String(await workspace.read('a'))]).toMatchObject([{ ok: true, attempt: 2 }, 'made\n']);
  expect(onDisk(node)).toHaveLength(1);
});

test('a data disk that takes no writes for a moment fails that job, and leaves nothing', async () => {
  const { fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const [node, workspace] = [temporaryDirectory(), fleet.workspace('w')];
  const { subprocess } = await worker('--data-dir', node);
  const limitFiles = (bytes: string) => execFileSync('prlimit', [`--pid=${subprocess.pid}`, `--fsize=${bytes}:`]);
  limitFiles('0');
  await expect(workspace.write('a', 'one')).rejects.toMatchObject({ code: 'sandbox_unavailable' });
  expect(onDisk(node)).toEqual([]);
  limitFiles('unlimited');
  await workspace.write('a', 'two');
  expect(String(await workspace.read('a'))).toBe('two');
  await workspace.delete();
  expect(onDisk(node)).toEqual([]);
});

test('a workspace that has expired, or gone from the disk, is lost and not empty, until its files are put back', async () => {
  const fleet = await localFleet();
  const node = `${fleet.dir}/nodes/1`;
  await fleet.workspace('removed').write('a', 'kept');
  const home = `${node}/workspaces/${onDisk(node)[0]}`;
  renameSync(home, `${node}/aside`);
  await expect(fleet.workspace('removed').list()).rejects.toMatchObject({ code: 'workspace_lost' });
  expect(await fleet.workspaces()).toMatchObject([{ lost: 'missing' }]);
  renameSync(`${node}/aside`, home);
  await expect.poll(() => fleet.workspaces()).toMatchObject([{ lost: null }]);
  expect(String(await fleet.workspace('removed').read('a'))).toBe('kept');

  await fleet.workspace('idle').write('a', '');
  await fleet.redis.hset('execfleet:{default}:bounds', 'workspaceIdleMs', 1);
  await expect.poll(() => onDisk(node)).toEqual([]);
  await expect(fleet.workspace('idle').list()).rejects.toMatchObject({ code: 'workspace_lost' });
});

test('the command line copies directories both ways, and tells errors apart', async () => {
  const { cli } = commandLine((await localFleet()).dir);
  const cwd = temporaryDirectory();
  mkdirSync(`${cwd}/up/empty`, { recursive: true });
  writeFileSync(`${cwd}/up/a`, Buffer.from([0, 255]));
  await Promise.all([
    cli(['workspace', 'upload', 'w', 'up', 'src'], { cwd }),
    cli(['workspace', 'write', 'w', 'src/b'], { input: 'b' }),
  ]);
  const [listed, read, directory] = await Promise.all([
    cli(['workspace', 'list', 'w', 'src']),
    cli(['workspace', 'read', 'w', 'src/b']),
    cli(['workspace', 'read', 'w', 'src']),
    cli(['workspace', 'download', 'w', 'src', 'down'], { cwd }),
  ]);
  expect([listed.stdout.match(/src\S*/g), read.stdout]).toEqual([['src/a', 'src/b', 'src/empty/'], 'b']);
  expect(directory).toMatchObject({
    exitCode: 1,
    stderr: 'execfleet: is_directory: cannot read "src": it is a directory\n',
  });
  expect([readdirSync(`${cwd}/down`).sort(), [...readFileSync(`${cwd}/down/a`)]]).toEqual([
    ['a', 'b', 'empty'],
    [0, 255],
  ]);
});
