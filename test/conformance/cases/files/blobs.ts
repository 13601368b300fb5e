import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import {
  BlobWriter,
  CachedBlobs,
  DiskCache,
  openTree,
  putDirectory,
  readUnpackPlan,
  readWhole,
  saveTree,
} from '@execfleet/blobs';
import { GIB, KIB, MIB } from '@execfleet/protocol';
import { removeTree, snapshotDirectory, unpackTree } from '@execfleet/sandbox';
import { blobsInMemory, describeTree, writeTree } from '../../../support/fixtures/trees.ts';
import { conforms, type Harness, type RunOptions } from '../../harness.ts';
import { conformsInImages, imageOf } from '../images/images.ts';

function storeFor({ state, sandbox }: Harness) {
  const store = blobsInMemory();
  const cache = new DiskCache({ directory: mkdtempSync(join(state, 'cache-')), maxBytes: GIB, remove: removeTree });
  const owner = process.geteuid?.() === 0 ? sandbox.isolation.uid : undefined;
  const toBlobs = { writer: new BlobWriter(store, 'own'), maxBytes: GIB, limit: 'the limit' };
  const cached = new CachedBlobs(cache, store, 'a', owner);
  async function unpack(tree: string, directory: string): Promise<void> {
    const plan = await readUnpackPlan((await cached.unpackPlan(await openTree(store, tree))).path);
    const fetch = async ({ ref }) => (await cached.file(ref)).path;
    const place = { sandbox, directory, signal: new AbortController().signal };
    await unpackTree(place, plan, { fetch, isSnapshot: true });
  }
  return { store, toBlobs, cached, unpack };
}

/** A tree at `in`, as a worker's cache has it. */
async function layerOf(
  harness: Harness,
  source = writeTree(mkdtempSync(join(harness.base, 'tree-')), { 'd/a': 'one' }),
) {
  const { store, toBlobs, cached } = storeFor(harness);
  const tree = await openTree(store, (await putDirectory(toBlobs.writer, source)).tree);
  return (await cached.treeLayer(tree, 'in')).path;
}

const withLayer = ({ state }: Harness): RunOptions => ({
  hooks: { newLayer: () => ({ directory: mkdtempSync(join(state, 'layer-')) }) },
});

conforms(
  'a job may change its own view of a tree, at no cost for what it only reads, and never the cached copy',
  async (harness) => {
    const { toBlobs, cached } = storeFor(harness);
    const source = writeTree(mkdtempSync(join(harness.base, 'tree-')), { 'd/a': 'one\n', big: Buffer.alloc(24 * MIB) });
    const layer = await layerOf(harness, source);
    const input = await toBlobs.writer.add(Buffer.from('input\n'));
    await toBlobs.writer.flush();
    const { path: stdinFile } = await cached.file(input);
    const shell = [
      'cat; wc -c < in/big; echo two >> in/d/a; mv in/d in/e; rm in/big; cat in/e/a; rm -r in; mkdir in; ls in',
      'for try in "echo x > /dev/stdin" "chmod 666 /dev/stdin"; do sh -c "$try" 2>/dev/null && echo "$try"; done; :',
    ].join('; ');
    const plan = await harness.planFor({ shell, limits: { scratchBytes: '1m' } });
    for (let round = 0; round < 2; round++) {
      const { stdout, stderr } = await harness.runPlan({ ...plan, layers: [layer], stdinFile }, withLayer(harness));
      assert.deepEqual([stdout.text, stderr.text], [`input\n${24 * MIB}\none\ntwo\n`, '']);
    }
    assert.deepEqual(describeTree(join(layer, 'in')), describeTree(source));
    assert.equal(await harness.output('ls -A; cat'), '');
  },
  'native',
);

conforms(
  "a job's file takes the place of a tree's link, and its bytes reach no other file",
  async (harness) => {
    const source = writeTree(mkdtempSync(join(harness.base, 'tree-')), { target: 'kept ' });
    symlinkSync('target', join(source, 'link'));
    const files = { 'in/a': 'first ', 'in/link': 'second' };
    const plan = await harness.planFor({ shell: 'cat in/target in/a in/link', files });
    const inputs = Readable.from([Buffer.from('first second')])[Symbol.asyncIterator]();
    const hooks = { ...withLayer(harness).hooks, inputs };
    const { stdout } = await harness.runPlan({ ...plan, layers: [await layerOf(harness, source)] }, { hooks });
    assert.equal(stdout.text, 'kept first second');
  },
  'native',
);

conforms(
  "a job's changes to a tree are held to its scratch space, also in files that it has removed",
  async (harness) => {
    const layers = [await layerOf(harness)];
    for (const shell of ['head -c 8M /dev/zero > in/new', 'exec 3> in/new; rm in/new; head -c 8M /dev/zero >&3']) {
      const plan = await harness.planFor({ shell: `${shell} && sleep 600`, limits: { scratchBytes: '1m' } });
      const { outcome, stderr } = await harness.runPlan({ ...plan, layers }, withLayer(harness));
      // Which of the two depends on whether the changes are kept in memory or on disk.
      assert.ok(outcome === 'disk_limit' || /No space left/.test(stderr.text), `${outcome} ${stderr.text}`);
    }
  },
  'native',
);

conformsInImages(
  'a job in an image can replace a directory of a tree, and only root can change the image',
  async (harness) => {
    const [image, layers] = [await imageOf(harness, {}), [await layerOf(harness)]];
    for (const user of ['root', undefined] as const) {
      const options = { image, ...withLayer(harness) };
      const plan = await harness.planFor({ shell: 'rm -r in; mkdir in; ls in; touch /new 2>/dev/null', user }, options);
      const { exitCode, stdout, stderr } = await harness.runPlan({ ...plan, layers }, options);
      assert.deepEqual([exitCode, stdout.text, stderr.text], [user ? 0 : 1, '', '']);
    }
  },
);

conforms('files and whole directories are collected as blobs, with their secrets masked', async (harness) => {
  const { store, toBlobs } = storeFor(harness);
  const options = { workspace: harness.newWorkspace(), hooks: { toBlobs, secrets: ['canary-value'] } };
  const shell = 'mkdir -p d/empty; seq 400000 > d/big; echo canary-value > d/key; ln -s big d/link; mkfifo d/fifo';
  const { files } = await harness.run({ shell, collect: ['d/big'], collectTo: 'blobs' }, options);
  await toBlobs.writer.flush();
  assert.deepEqual(await readWhole(store, files['d/big']?.blob ?? ''), readFileSync(`${options.workspace}/d/big`));

  const download = { operation: { kind: 'download', path: 'd' }, collectTo: 'blobs' } as const;
  const { stored, skippedFiles } = await harness.run(download, options);
  const local = mkdtempSync(join(harness.base, 'download-'));
  const { masked } = await saveTree(store, await openTree(store, stored?.tree ?? ''), local);
  assert.deepEqual(
    [skippedFiles, masked, readFileSync(`${local}/key`, 'utf8')],
    [{ 'd/fifo': 'special' }, ['key'], '************\n'],
  );
  assert.deepEqual(
    describeTree(local).map((line) => line.split(' ')[0]),
    ['big', 'empty', 'key', 'link'],
  );
});

conforms('read and write follow a link only as far as the workspace goes', async ({ run, output, newWorkspace }) => {
  const options = { workspace: newWorkspace() };
  const links = 'ln -s d/f near; ln -s /workspace/d top; ln -s ../near d/up; ln -s d/new dangling';
  await output(`mkdir d; ${links}; ln -s ../workspace/d/f round; ln -s loop loop`, options);
  for (const path of ['near', 'top/f', 'top/up', 'dangling']) {
    assert.equal((await run({ operation: { kind: 'write' }, files: { [path]: path } }, options)).error, null);
    assert.equal(String((await run({ operation: { kind: 'read', path } }, options)).contents[path]), path);
  }
  assert.equal(await output('cat d/f d/new; find . -type l | wc -l', options), 'top/updangling6\n');
  for (const path of ['round', 'loop'])
    assert.equal((await run({ operation: { kind: 'read', path } }, options)).error?.code, 'unreadable');
});

conforms('a large workspace is not measured after a short job, and its quota holds all the same', async (harness) => {
  const options = { workspace: harness.newWorkspace(), policy: { workspaces: { quota: '32m' } } };
  const { diskUsage } = await harness.run({ shell: 'seq 2000 | xargs touch' }, options);
  assert.ok(diskUsage && diskUsage.estimateForMs > 0);
  const trusting = { ...options, hooks: { diskUsage: { ...diskUsage, estimateForMs: 3_600_000 } } };
  assert.equal((await harness.run({ shell: 'head -c 30M /dev/zero > big' }, trusting)).outcome, 'disk_limit');
  await harness.output('rm big', options);
  const nearlyFull = { ...options, hooks: { diskUsage: { bytes: 32 * MIB, estimateForMs: 3_600_000 } } };
  const written = await harness.run({ operation: { kind: 'write' }, files: { a: 'fits' } }, nearlyFull);
  assert.deepEqual([written.error, written.diskUsage?.bytes], [null, diskUsage.bytes + 4096]);
});

conforms('a snapshot has all that a job left in its workspace, apart from FIFOs', async (harness) => {
  const { store, toBlobs } = storeFor(harness);
  const directory = harness.newWorkspace();
  await harness.output('mkdir -p d/empty; seq 20000 > d/a; ln -s d/a link; mkfifo fifo', { workspace: directory });
  const skipped: string[] = [];
  const place = { sandbox: harness.sandbox, directory, signal: new AbortController().signal };
  const writer = await snapshotDirectory(place, toBlobs, { isLayer: false, onSkip: (path) => skipped.push(path) });
  const copy = mkdtempSync(join(harness.base, 'copy-'));
  await saveTree(store, await openTree(store, (await writer.end()).tree), copy);
  rmSync(`${directory}/fifo`);
  assert.deepEqual([skipped, describeTree(copy)], [['fifo'], describeTree(directory)]);
});

conforms("a snapshot's copy has its original's bytes, modes, exact times and hard links", async (harness) => {
  const { toBlobs, unpack } = storeFor(harness);
  const { sandbox, output, newWorkspace } = harness;
  const [original, signal] = [newWorkspace(), new AbortController().signal];
  // Enough small files for several packs, each with a second name.
  const make = `mkdir -p a b kept/empty; for n in $(seq 100); do echo $n > a/$n; done; ln a/* b
    seq 20000 > large; ln large twin; : > empty; echo x > 'new
    line'; ln -s nowhere link; truncate -s 1M sparse; seq 2000 >> sparse; truncate -s 2M sparse; echo >> sparse
    truncate -s 3000001 sparse
    touch -h -d @1.000000001 link large kept; chmod 555 kept; chmod 2750 twin; chmod 400 empty`;
  await output(make, { workspace: original });
  const rules = { isLayer: false, onSkip: assert.fail };
  const { tree } = await (await snapshotDirectory({ sandbox, directory: original, signal }, toBlobs, rules)).end();

  const look = `find . -mindepth 1 -printf '%p %y %m %n %T@ %U %G %l\\n' | sort; find -type f -exec cksum {} + | sort`;
  const expected = await output(look, { workspace: original });
  assert.match(expected, /^\.\/twin f 2750 2 1\.000000001/m);
  const workspace = newWorkspace();
  await unpack(tree, workspace);
  assert.equal(await output(look, { workspace }), expected);
  assert.ok(statSync(`${workspace}/sparse`).blocks * 512 < 32 * KIB);
  for (const each of [original, workspace]) await output('chmod u+w kept', { workspace: each });
});

conformsInImages("a snapshot's copy has the owners, closed files and removals of its original", async (harness) => {
  const { toBlobs, unpack } = storeFor(harness);
  const { sandbox, output, newWorkspace } = harness;
  const image = await imageOf(harness, { layers: [[{ path: 'opt/old/file' }]] });
  const [original, copy] = [newWorkspace(), newWorkspace()];
  const asRoot = (shell: string, workspace: string) =>
    output({ shell, user: 'root', persist: 'all' }, { image, workspace });
  const owners = sandbox.root?.whySingleUser ? '' : 'chown 1000:7 /opt/old/new; ';
  await asRoot(
    `rm /bin/uname; rm -r /opt/old; mkdir /opt/old; echo x > /opt/old/new; ${owners}chmod 4750 /opt/old/new; chmod 0 /opt/old`,
    original,
  );

  const upper = `-changes/layers/${image.sha256}/upper`;
  const signal = new AbortController().signal;
  const rules = { isLayer: true, onSkip: assert.fail };
  const { tree } = await (
    await snapshotDirectory({ sandbox, directory: original + upper, signal }, toBlobs, rules)
  ).end();
  mkdirSync(copy + upper, { recursive: true });
  await unpack(tree, copy + upper);

  const look = 'stat -c "%n %a %u %g" /opt/old /opt/old/*; ls /bin/uname 2>&1; :';
  assert.match(await asRoot(look, original), /^\/opt\/old 0 0 0\n\/opt\/old\/new 4750 .*\nls: .*No such file/);
  assert.equal(await asRoot(look, copy), await asRoot(look, original));
});
