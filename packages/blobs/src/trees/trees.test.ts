import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chmodSync, lstatSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { canonicalJson, sha256 } from '@execfleet/protocol';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { blobsInMemory, describeTree, writeTree } from '../../../../test/support/fixtures/trees.ts';
import { temporaryDirectory } from '../../../../test/support/host/temporary.ts';
import { BlobWriter } from '../blob-writer.ts';
import { DISK_BLOCK_BYTES, TREE_BOUNDS } from './format.ts';
import { putDirectory } from './put-directory.ts';
import { listingsOf, openTree } from './read-tree.ts';
import { saveTree } from './save-tree.ts';
import { TreeWriter } from './tree-writer.ts';
import { readUnpackPlan, writeUnpackPlan } from './unpack-plan.ts';

const modifiedAt = '2020-01-01T00:00:00.000Z';

async function put(directory: string, blobs = blobsInMemory()) {
  const writer = new BlobWriter(blobs, 'own');
  return { ...(await putDirectory(writer, directory)), blobs, sent: writer.progress.transferredBytes };
}

async function save(
  { blobs, tree }: { blobs: ReturnType<typeof blobsInMemory>; tree: string },
  to = temporaryDirectory(),
) {
  await saveTree(blobs, await openTree(blobs, tree), to);
  return to;
}

async function plan({ blobs, tree }) {
  const directory = join(temporaryDirectory(), 'plan');
  let reserved = 0;
  await writeUnpackPlan(blobs, await openTree(blobs, tree), directory, (bytes) => (reserved += bytes));
  return { ...(await readUnpackPlan(directory)), directory, reserved };
}

/** A tree as any client could write it. */
async function forged(entries: object[], root: object = {}) {
  const blobs = blobsInMemory();
  const writer = new BlobWriter(blobs, 'own');
  const whole = entries.map((entry) => ({ mode: 0o755, modifiedAt, ...entry }));
  const listings = [await writer.add(Buffer.from(canonicalJson(whole)))];
  const tree = await writer.add(
    Buffer.from(canonicalJson({ v: 1, entries: whole.length, bytes: 0, listings, ...root })),
  );
  await writer.flush();
  return { blobs, tree };
}

test('a tree keeps modes, times, empty directories and links, and names what it leaves out', async () => {
  const source = writeTree(temporaryDirectory(), {
    ...{ 'a/small': 'one', 'a/empty': '', 'a/b/': '', 'a.b': 'sorts among them', large: randomBytes(2_000_000) },
    ...{ inside: { link: 'a/small' }, outside: { link: '/etc/passwd' }, broken: { link: '../nowhere' } },
    ...{ 'ünï 🌳\n': 'odd', ['__proto__']: 'odd too' },
  });
  chmodSync(join(source, 'large'), 0o751);
  chmodSync(join(source, 'a/b'), 0o555);
  utimesSync(join(source, 'a'), 0, 1_000_000_000.123_456);
  const expected = describeTree(source);
  execFileSync('mkfifo', [join(source, 'fifo')]);
  writeFileSync(Buffer.from(`${source}/\xff`, 'latin1'), '');

  const stored = await put(source);
  expect(stored.skipped).toEqual({ fifo: 'special', '\ufffd': 'bad_name' });
  expect(describeTree(await save(stored))).toEqual(expected);
});

test('any directory comes back as it was', async () => {
  const name = fc.stringMatching(/^[a-c.\-~é]{1,2}$/).filter((each) => !/^\.\.?$/.test(each));
  const file = fc.tuple(fc.array(name, { maxLength: 3 }), name, fc.constantFrom(0, 1, 32_768, 32_769));
  await fc.assert(
    fc.asyncProperty(fc.array(file, { maxLength: 30 }), async (files) => {
      const entries = files.map(([parents, leaf, bytes]) => [[...parents, `${leaf}f`].join('/'), randomBytes(bytes)]);
      const source = writeTree(temporaryDirectory(), Object.fromEntries(entries));
      expect(describeTree(await save(await put(source)))).toEqual(describeTree(source));
    }),
    { seed: 1, numRuns: 20 },
  );
});

test('sending a tree again sends only what has changed', async () => {
  const files = Array.from({ length: 2000 }, (_, at) => [`d${at % 7}/${at}`, randomBytes(2000)]);
  const source = writeTree(temporaryDirectory(), Object.fromEntries(files));
  const first = await put(source);
  expect(await put(source, first.blobs)).toMatchObject({ tree: first.tree, sent: 0 });
  const before = first.blobs.stored.size;
  writeFileSync(join(source, 'd0/7'), 'changed');
  await put(source, first.blobs);
  // A pack, a listing and the root.
  expect(first.blobs.stored.size - before).toBe(3);
});

test('nothing is written through a link that is on the disk already', async () => {
  const outside = writeTree(temporaryDirectory(), { victim: 'canary' });
  const target = writeTree(temporaryDirectory(), { file: { link: `${outside}/victim` }, sub: { link: outside } });
  await save(await put(writeTree(temporaryDirectory(), { file: 'new' })), target);
  expect(lstatSync(join(target, 'file')).isFile()).toBe(true);
  const through = await put(writeTree(temporaryDirectory(), { 'sub/victim': 'new' }));
  await expect(save(through, target)).rejects.toMatchObject({ code: 'unwritable' });
  expect(readFileSync(`${outside}/victim`, 'utf8')).toBe('canary');
});

const empty = { type: 'file', bytes: 0, sha256: sha256('') };

test.for([
  ['a path that climbs out', [{ ...empty, path: '../out' }]],
  [
    'a directory named ..',
    [
      { type: 'directory', path: '..' },
      { ...empty, path: '../out' },
    ],
  ],
  ['an absolute path', [{ ...empty, path: '/out' }]],
  [
    'a file behind its own link',
    [
      { type: 'link', path: 'a', target: '..' },
      { ...empty, path: 'a/out' },
    ],
  ],
  [
    'one name as a link and a directory',
    [
      { type: 'link', path: 'a', target: '..' },
      { type: 'directory', path: 'a' },
    ],
  ],
  ['a NUL', [{ ...empty, path: 'a\0b' }]],
] as const)('a tree with %s is refused', async ([, entries]) => {
  const around = temporaryDirectory();
  await expect(save(await forged([...entries]), join(around, 'in'))).rejects.toThrow('is not a valid tree');
  expect([readdirSync(around), readdirSync(join(around, 'in'))]).toEqual([['in'], []]);
});

test('a tree cannot be larger than it says, and sets no set-id bit', async () => {
  await expect(save(await forged([{ ...empty, path: 'a' }], { entries: 0 }))).rejects.toThrow('larger than it says');
  const saved = await save(await forged([{ ...empty, path: 'a', mode: 0o6755 }]));
  expect(lstatSync(join(saved, 'a')).mode & 0o7777).toBe(0o755);
});

test('a small file that does not match its digest is neither saved nor unpacked', async () => {
  const pack = `sha256:${sha256('ab')}`;
  const packed = (path, content, offset) => ({
    ...empty,
    path,
    bytes: 1,
    sha256: sha256(content),
    pack: [pack, offset],
  });
  for (const entries of [[packed('a', 'b', 0), packed('b', 'a', 1)], [{ ...empty, path: 'a', sha256: sha256('a') }]]) {
    const made = await forged(entries, { bytes: 2 });
    made.blobs.stored.set(pack, Buffer.from('ab'));
    await expect(save(made)).rejects.toThrow('does not match its digest');
    await expect(plan(made)).rejects.toThrow('does not match its digest');
  }
});

test('a plan names a blob once however many files have it, and reserves all that it writes', async () => {
  const files = ['a', 'b', 'é'].map((path) => ({ type: 'file', path, bytes: 1, sha256: sha256('x') }));
  const { blobs, directory, reserved } = await plan(await forged(files, { bytes: 3 }));
  expect(blobs).toEqual([{ ref: `sha256:${sha256('x')}`, bytes: 1 }]);
  const sizes = readdirSync(directory).map((name) => lstatSync(join(directory, name)).size);
  // The cache itself counts the first file's last block.
  expect(reserved).toBe(sizes.reduce((sum, bytes) => sum + DISK_BLOCK_BYTES + bytes));
});

test('a plan keeps a name with any kind of line break', async () => {
  const path = 'a\n\r\u2028\u2029b';
  expect((await plan(await forged([{ ...empty, path, mode: 0 }]))).rest).toMatchObject([{ path }]);
});

test('entries past the limit are refused as they are written', async () => {
  const blobs = blobsInMemory();
  const writer = new TreeWriter(new BlobWriter(blobs, 'own'));
  const add = (path: string) => writer.add({ type: 'directory', path, mode: 0o755, modifiedAt });
  await add('a'.repeat(TREE_BOUNDS.pathBytes));
  const { tree } = await writer.end();
  expect((await listingsOf(blobs, await openTree(blobs, tree)).next()).value?.entries).toHaveLength(1);
  await expect(add('b'.repeat(TREE_BOUNDS.pathBytes + 1))).rejects.toMatchObject({ code: 'too_large' });
});
