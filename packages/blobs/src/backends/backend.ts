import type { Bytes } from '../blobs.ts';

/**
 * Where blobs' bytes are kept. Each key is written once, and is read only after `put` has succeeded. Redis knows which
 * keys there are and whose they are, so a back end is never listed. Its faults are `unavailable`.
 */
export interface BlobBackend {
  /** The same in every process that uses this store. */
  id: string;
  /** For messages. It has no credentials. */
  label: string;
  /** If the store is a directory. */
  directory?: string;
  /** Resolves once the bytes would survive a crash. An error of `source` is passed on as it is. */
  put(key: string, content: { ref: string; bytes: number }, source: Bytes): Promise<void>;
  /**
   * For the few keys that are written more than once. A reader gets the old bytes or the new, and never a part.
   * `source` may be called twice, and must give the same bytes.
   */
  replace(key: string, source: () => Bytes): Promise<void>;
  /** Resolves to undefined if there is no such key. The pieces must be read, or their iteration ended. */
  get(key: string): Promise<AsyncIterable<Buffer> | undefined>;
  /** A key that is not there is no error. */
  delete(key: string): Promise<void>;
}

/** Throws unless the key is one that this user of the store may touch. */
export type KeyCheck = (key: string) => string;

/** A blob's digest, and an id for this upload of it. A late deletion therefore never removes a newer upload. */
export function checkedKey(key: string): string {
  if (/^[\da-f]{64}\.[\da-f]{16}$/.test(key)) return key;
  throw new Error('Redis holds a key that no blob could have');
}
