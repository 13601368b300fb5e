// What every back end of the blob store must do.
import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { type BlobBackend, withRetries } from '@execfleet/blobs';
import { refOf, sha256 } from '@execfleet/protocol';
import { expect } from 'vitest';

export interface BackendUnderTest {
  open(): Promise<BlobBackend>;
  /** Resolves to a function that brings the store back. */
  takeAway(): Promise<() => Promise<unknown>>;
}

function blobOf(data: Buffer) {
  const key = `${sha256(data)}.${randomBytes(8).toString('hex')}`;
  return { data, key, content: { ref: refOf(sha256(data)), bytes: data.length } };
}

async function read(backend: BlobBackend, key: string) {
  const pieces = await backend.get(key);
  return pieces && buffer(pieces);
}

export async function checkBackend({ open, takeAway }: BackendUnderTest) {
  const [backend, another] = [await open(), await open()];
  expect(another.id).toBe(backend.id);

  const blobs = [0, 1, 300_000, 20_000_000].map((bytes) => blobOf(randomBytes(bytes)));
  const inPieces = (data: Buffer) => [data.subarray(0, 1000), data.subarray(1000)].filter(({ length }) => length > 0);
  // A store may answer a write with 500, and a back end leaves it to the writer to try again.
  await Promise.all(
    blobs.map(({ key, content, data }) => withRetries(() => backend.put(key, content, inPieces(data)))),
  );
  for (const { key, data } of blobs) expect((await read(another, key))?.equals(data)).toBe(true);

  const [, small, , large] = blobs;
  for await (const _ of (await backend.get(large.key)) ?? []) break;
  await backend.delete(large.key);
  await backend.delete(large.key);
  expect(await backend.get(large.key)).toBeUndefined();

  const broken = new Error('the source broke');
  async function* breaking() {
    yield large.data.subarray(0, 100_000);
    throw broken;
  }
  await expect(backend.put(blobOf(large.data).key, large.content, breaking())).rejects.toBe(broken);
  await expect(backend.get('../elsewhere')).rejects.toThrow('no blob could have');

  // A store that is away has not lost its blobs, and has not deleted them either.
  const bringBack = await takeAway();
  const away = { code: 'unavailable', message: expect.stringContaining(backend.label) };
  await expect(backend.get(small.key)).rejects.toMatchObject(away);
  await expect(backend.delete(small.key)).rejects.toMatchObject(away);
  await expect(backend.put(blobOf(small.data).key, small.content, [small.data])).rejects.toMatchObject(away);
  await bringBack();
  expect(await read(backend, small.key)).toEqual(small.data);
}
