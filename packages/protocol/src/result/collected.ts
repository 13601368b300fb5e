// A result is stored, signed and audited without its files' bytes. Their digests stand for them.
import { digestOf, sha256 } from '../encoding/canonical.ts';
import type { Result, StoredResult } from './result.ts';

export function resultDigest(result: StoredResult): string {
  const files = Object.entries(result.files).map(([path, { base64: _, ...file }]) => [path, file]);
  return digestOf({ ...result, files: Object.fromEntries(files) });
}

/** The path of a file whose bytes are not those of its digest. */
export function alteredFileIn({ files }: StoredResult): string | undefined {
  return Object.entries(files).find(([, { base64, sha256: digest }]) => {
    if (base64 === undefined) return false;
    const data = Buffer.from(base64, 'base64');
    return sha256(data) !== digest || data.toString('base64') !== base64;
  })?.[0];
}

export function hasAllContents(result: StoredResult): result is Result {
  return Object.values(result.files).every(({ base64, blob }) => (base64 ?? blob) !== undefined);
}
