import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { openBackend } from '@execfleet/blobs';
import { refOf, sha256 } from '@execfleet/protocol';
import { blobStoreOf, type Settings } from '@execfleet/sdk/settings';
import { type Finding, failed, ok } from './findings.ts';

/** Writes a few bytes, reads them back and deletes them. */
export async function checkBlobStore(settings: Settings): Promise<Finding[]> {
  const location = blobStoreOf(settings);
  if (location === undefined) return [ok('blob store', 'none is configured, so there are no blobs or snapshots')];
  const backend = await openBackend(location);
  const data = randomBytes(16);
  const key = `${sha256(data)}.${randomBytes(8).toString('hex')}`;
  await backend.put(key, { ref: refOf(sha256(data)), bytes: data.length }, [data]);
  const pieces = await backend.get(key);
  const isSame = pieces && data.equals(await buffer(pieces));
  await backend.delete(key);
  return [
    isSame ? ok('blob store', backend.label) : failed('blob store', `${backend.label} lost what was written to it`),
  ];
}
