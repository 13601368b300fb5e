import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { GIB, MIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { blobsInMemory } from '../../../../test/support/fixtures/trees.ts';
import { temporaryDirectory } from '../../../../test/support/host/temporary.ts';
import { BlobWriter } from '../blob-writer.ts';
import { CachedBlobs } from './cached-blobs.ts';
import { DiskCache } from './disk-cache.ts';

async function cacheOf(maxBytes: number, count: number) {
  const store = blobsInMemory();
  const writer = new BlobWriter(store, 'own');
  const refs: string[] = [];
  while (refs.length < count) refs.push(await writer.add(randomBytes(MIB)));
  await writer.flush();
  const cache = new DiskCache({
    directory: temporaryDirectory(),
    maxBytes,
    remove: (path) => rm(path, { force: true }),
  });
  return { store, cache, refs, blobs: new CachedBlobs(cache, store, 'a') };
}

test('a blob that many want at once is fetched once for each subject', async () => {
  const { store, cache, refs, blobs } = await cacheOf(GIB, 1);
  const taken = await Promise.all(Array.from({ length: 20 }, () => blobs.file(refs[0])));
  expect([store.reads.length, new Set(taken.map(({ path }) => path)).size]).toEqual([1, 1]);
  await new CachedBlobs(cache, store, 'b').file(refs[0]);
  expect(store.reads).toHaveLength(2);
});

test('the least recently used goes first, and nothing goes while it is in use', async () => {
  const { store, cache, refs, blobs } = await cacheOf(3.5 * MIB, 5);
  const held = await blobs.file(refs[0]);
  for (const at of [1, 2, 1, 3, 1, 4, 1]) (await blobs.file(refs[at])).release();
  await cache.settled();
  expect(store.reads).toEqual(refs);
  expect([existsSync(held.path), readdirSync(cache.directory).length, cache.bytes < 3.5 * MIB]).toEqual([
    true,
    3,
    true,
  ]);
});

test('a fetch that fails leaves nothing, and is tried again by the next job', async () => {
  const { store, cache, refs, blobs } = await cacheOf(GIB, 1);
  const data = store.stored.get(refs[0]);
  store.stored.clear();
  await expect(blobs.file(refs[0])).rejects.toMatchObject({ code: 'not_found' });
  await cache.settled();
  expect([cache.bytes, readdirSync(cache.directory)]).toEqual([0, []]);
  store.stored.set(refs[0], data);
  expect((await blobs.file(refs[0])).bytes).toBe(MIB);
  expect(() => cache.checkFits(2 * GIB)).toThrow('raise --blob-cache');
});
