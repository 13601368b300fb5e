import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { describe, expect, test } from 'vitest';
import { writeTree } from '../../support/fixtures/trees.ts';
import { sharedHost } from '../../support/fleet/cli.ts';
import { fleetOnHost, fleetOver } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { beacon } from '../../support/servers/beacon.ts';

const objectOf = (dir: string, ref: string) =>
  `${dir}/blobs/${readdirSync(`${dir}/blobs`).find((name) => name.startsWith(ref.slice(7)))}`;

const fault = (code: string) => ({ outcome: 'failed', ok: false, exitCode: null, error: { code } });

describe.each(['Redis', 'HTTP'] as const)('over %s', (way) => {
  test('a damaged blob reaches no job and no file, and storing it again repairs it', async () => {
    const { fleet, client } = await fleetOver(way);
    const workspace = client.workspace('w');
    await workspace.write('a', 'before');
    for (const damage of [(file: string) => writeFileSync(file, randomBytes(2_000_000)), rmSync]) {
      const data = randomBytes(2_000_000);
      const blob = await client.blobs.put(data);
      damage(objectOf(fleet.dir, blob.blob));
      const local = temporaryDirectory();
      await expect(client.blobs.get(blob, `${local}/file`)).rejects.toMatchObject({ code: 'not_verified' });
      expect(readdirSync(local)).toEqual([]);
      expect(await workspace.run({ argv: ['true'], files: { a: 'after', b: blob } })).toMatchObject(
        fault('not_verified'),
      );
      expect(String(await workspace.read('a'))).toBe('before');
      await client.blobs.put(data);
      expect((await client.run({ shell: 'wc -c', stdin: blob })).stdout).toBe('2000000\n');
    }
  });

  test('a blob past the quota is refused with the reason, however large', async () => {
    const { client } = await fleetOver(way, { policy: sharedHost({ blobs: { quota: '1m' } }).policyFile });
    const huge = `${temporaryDirectory()}/huge`;
    execFileSync('truncate', ['-s', '400M', huge]);
    for (const source of [randomBytes(2_000_000), huge])
      await expect(client.blobs.put(source)).rejects.toMatchObject({
        code: 'too_large',
        message: expect.stringContaining('blobs.quota'),
      });
    const big = { shell: 'head -c 2M /dev/urandom | tee out', collect: ['out'], limits: { outputBytes: 10 } };
    const tooLarge = { ok: false, exitCode: 0, error: { code: 'too_large' } };
    expect(await client.run({ ...big, collectTo: 'blobs' })).toMatchObject(tooLarge);
    expect(await client.run({ ...big, output: { blobs: true } })).toMatchObject(tooLarge);
    expect(await client.run({ ...big, stdin: randomBytes(2_000_000) })).toMatchObject({
      ok: true,
      files: { out: { bytes: 2 ** 21 } },
    });
  });

  test('transfers, finished or failed, take none of the quota from later ones, and a drain may pass it', async () => {
    const { fleet, client } = await fleetOver(way, { policy: sharedHost({ blobs: { quota: '5m' } }).policyFile });
    const workspace = client.workspace('w');
    const treeOf = (count: number, bytes = 2_000_000) =>
      writeTree(
        temporaryDirectory(),
        Object.fromEntries(Array.from({ length: count }, (_, at) => [at, randomBytes(bytes)])),
      );
    await expect(client.blobs.putTree(treeOf(3))).rejects.toThrow('quota');
    const own = await client.blobs.put(randomBytes(2_000_000));
    for (let round = 0; round < 3; round++) {
      await workspace.upload(treeOf(1));
      await workspace.run({ shell: 'echo >> 0' });
      expect(await workspace.download('.', temporaryDirectory())).toMatchObject({ files: 1, bytes: 2_000_001 });
    }
    // Small files are sent several at a time.
    for (let round = 0; round < 4; round++) await client.workspace('small').upload(treeOf(4, 500_000));
    expect(await client.blobs.get(own)).toHaveLength(2_000_000);

    const { provenance } = await workspace.run({ shell: 'head -c 6M /dev/urandom > large' });
    await expect(workspace.download('.', temporaryDirectory())).rejects.toThrow('quota');
    expect(await fleet.drain(provenance.workspace?.node ?? '')).toMatchObject({ moved: 2, remaining: 0 });
  });

  test("a result's files are not the subject's blob of the same bytes", async () => {
    const { fleet, client } = await fleetOver(way);
    const own = await client.blobs.put(randomBytes(400_000));
    const { id } = await client.run({ shell: 'cp a b', files: { a: own }, collect: ['b'] });
    await client.blobs.delete(own);
    await expect
      .poll(() => readdirSync(`${fleet.dir}/blobs`).some((name) => name.startsWith(own.blob.slice(7))))
      .toBe(false);
    expect((await client.result(id)).files.b.sha256).toBe(own.blob.slice(7));
  });

  test('a result whose files are damaged in the store says so, and never looks whole', async () => {
    const { fleet, client } = await fleetOver(way);
    const { id } = await client.run({ shell: 'head -c 3M /dev/urandom > out', collect: ['out'] });
    const object = `${fleet.dir}/blobs/${readdirSync(`${fleet.dir}/blobs`).find((name) => name !== 'store-id')}`;
    writeFileSync(object, randomBytes(statSync(object).size));
    await expect(client.result(id)).rejects.toMatchObject({ code: 'not_verified' });
  });

  test('a fleet with no store says so, and moves files as it can', async () => {
    const { client } = await fleetOver(way, { blobStore: 'none' });
    const noStore = { code: 'unavailable', message: expect.stringContaining('has no blob store') };
    await expect(client.blobs.put(Buffer.from('a'))).rejects.toMatchObject(noStore);
    const workspace = client.workspace('w');
    const source = writeTree(temporaryDirectory(), { a: randomBytes(500_000), link: { link: 'a' } });
    expect(await workspace.upload(source)).toMatchObject({ files: 1, skipped: { link: 'link' } });
    await expect(workspace.snapshot()).rejects.toMatchObject(noStore);
    expect(await workspace.run({ argv: ['true'], collect: ['a'], collectTo: 'blobs' })).toMatchObject({
      ...fault('unavailable'),
      error: noStore,
    });
  });
});

test('a restore that meets a damaged blob part of the way through changes nothing, and leaves nothing', async () => {
  const { fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const home = temporaryDirectory();
  await worker('--data-dir', home);
  const [main, fork] = [fleet.workspace('main'), fleet.workspace('fork')];
  const shell = 'for n in $(seq 100 199); do head -c 40000 /dev/urandom > $n; done; sha256sum 199';
  const object = (await main.run({ shell })).stdout.slice(0, 64);
  const snapshot = await main.snapshot();
  await fork.write('old', 'kept');
  writeFileSync(objectOf(fleet.dir, `sha256:${object}`), randomBytes(40_000));

  await expect(fork.restore(snapshot)).rejects.toMatchObject({ code: 'not_verified' });
  expect((await fork.run({ argv: ['ls'] })).stdout).toBe('old\n');
  expect(readdirSync(`${home}/workspaces`)).toHaveLength(2);
  await fork.restore(await main.snapshot());
  expect((await fork.run({ shell: 'sha256sum 199' })).stdout).toContain(object);
});

test('a store that is away fails only what needs it, and a retry outlasts it', async () => {
  const { fleet, host } = await fleetOnHost();
  const [blob, workspace] = [await fleet.blobs.put(Buffer.from('back')), fleet.workspace('w')];
  await workspace.write('a', 'one');
  const snapshot = await workspace.snapshot();
  await workspace.write('a', 'two');
  const { wait, started, release } = beacon(host.path);
  const running = await fleet.submit({ shell: `echo made > out; ${wait}`, collect: ['out'], collectTo: 'blobs' });
  await started;

  renameSync(`${fleet.dir}/blobs`, `${fleet.dir}/away`);
  release();
  expect(await running.result()).toMatchObject({ ok: false, exitCode: 0, files: {}, error: { code: 'unavailable' } });
  expect(await fleet.run({ argv: ['cat'], stdin: blob })).toMatchObject(fault('unavailable'));
  await expect(workspace.snapshot()).rejects.toMatchObject({ code: 'unavailable' });
  await expect(workspace.restore(snapshot)).rejects.toMatchObject({ code: 'unavailable' });
  expect([String(await workspace.read('a')), readdirSync(`${fleet.dir}/nodes/1/workspaces`).length]).toEqual([
    'two',
    1,
  ]);

  const retried = await fleet.submit({ argv: ['cat'], stdin: blob, retries: 3 });
  await expect.poll(() => fleet.kindsOf(retried.id)).toContain('job.retrying');
  renameSync(`${fleet.dir}/away`, `${fleet.dir}/blobs`);
  expect(await retried.result()).toMatchObject({ ok: true, stdout: 'back' });
});

test("a worker's disk that takes no more is a fault of the fleet, and inline files still come back", async () => {
  const { fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const { subprocess } = await worker();
  const blob = await fleet.blobs.put(randomBytes(3_000_000));
  const making = { shell: 'seq 400000 | tee out', limits: { outputBytes: 10 } };
  await fleet.run(making);
  const limitFiles = (bytes: string) => execFileSync('prlimit', [`--pid=${subprocess.pid}`, `--fsize=${bytes}:`]);
  limitFiles('1000000');
  expect(await fleet.run({ argv: ['wc'], stdin: blob })).toMatchObject(fault('unavailable'));
  expect(await fleet.run({ ...making, output: { blobs: true } })).toMatchObject({
    ok: false,
    error: { code: 'unavailable' },
  });
  const { files } = await fleet.run({ ...making, collect: ['out'] });
  expect(atob(files.out.base64).split('\n')).toHaveLength(400_001);
  limitFiles('unlimited');
  expect((await fleet.run({ shell: 'wc -c', stdin: blob })).stdout).toBe('3000000\n');
});

test('a worker with another store does not start', async () => {
  const { cli } = await fleetOnHost();
  const { exitCode, stderr } = await cli(['worker', '--allow-missing', 'cgroup', '--blob-store', temporaryDirectory()]);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining('give all the same EXECFLEET_BLOB_STORE')]);
});

test('a job that is cancelled while its input is fetched holds up neither its result nor its workspace', async () => {
  const { fleet } = await fleetOnHost({ concurrency: 2 });
  const [blob, workspace] = [await fleet.blobs.put(Buffer.from('slow')), fleet.workspace('w')];
  const object = objectOf(fleet.dir, blob.blob);
  rmSync(object);
  execFileSync('mkfifo', [object]);
  const stalled = await workspace.submit({ argv: ['cat'], stdin: blob });
  const store = await open(object, 'w');
  try {
    expect(await stalled.cancel()).toMatchObject({ outcome: 'cancelled' });
    expect(await workspace.run({ argv: ['true'] })).toMatchObject({ ok: true });
  } finally {
    await store.close();
  }
});

test('a moved workspace that is slow to copy is offered to no other worker meanwhile, and its job can be cancelled', async () => {
  const { fleet, worker } = await fleetOnHost();
  const workspace = fleet.workspace('w');
  const { provenance } = await workspace.run({ shell: 'echo kept > a' });
  await fleet.drain(provenance.workspace?.node ?? '');
  const [{ snapshot = '' }] = await fleet.workspaces();
  const [object, kept] = [objectOf(fleet.dir, snapshot), `${temporaryDirectory()}/root`];
  renameSync(object, kept);
  execFileSync('mkfifo', [object]);
  const home = temporaryDirectory();
  await worker('--data-dir', home);

  const stalled = await workspace.submit({ argv: ['cat', 'a'] });
  const store = await open(object, 'w');
  try {
    const offeredAt = async () => Number(await fleet.redis.zscore((await fleet.redis.keys('*:outbox'))[0], stalled.id));
    await expect.poll(offeredAt).toBeGreaterThan((await offeredAt()) + 400);
    expect(await stalled.cancel()).toMatchObject({ outcome: 'cancelled' });
    renameSync(kept, object);
  } finally {
    await store.close();
  }
  expect((await workspace.run({ argv: ['cat', 'a'] })).stdout).toBe('kept\n');
  expect(readdirSync(`${home}/workspaces`)).toHaveLength(1);
});

test('blobs that are too many to mount and too large to copy are refused', async () => {
  const { fleet } = await fleetOnHost();
  const blob = await fleet.blobs.put(randomBytes(2 ** 20));
  const files = (count: number) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`f${n}`, blob]));
  const job = { shell: 'ls | wc -l', limits: { scratchBytes: 4 * 2 ** 20 } };
  expect((await fleet.run({ ...job, files: files(34) })).stdout).toBe('34\n');
  expect((await fleet.run({ ...job, files: files(40) })).error).toMatchObject({
    code: 'too_large',
    message: expect.stringContaining('give them as one tree'),
  });
});

test('an upload changes only the name that it sends, where a file has several', async () => {
  const { fleet } = await fleetOnHost();
  const [workspace, local] = [fleet.workspace('w'), temporaryDirectory()];
  await workspace.run({ shell: 'echo one > a; chmod 600 a; ln a b' });
  await workspace.download('.', local);
  await workspace.upload(writeTree(local, { a: 'two\n' }));
  expect((await workspace.run({ shell: 'cat a b; stat -c %a a' })).stdout).toBe('two\none\n600\n');
});
