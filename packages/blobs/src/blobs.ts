import { createHash } from 'node:crypto';
import { ExecfleetError, type Purpose, refOf } from '@execfleet/protocol';

export type Bytes = AsyncIterable<Buffer> | Iterable<Buffer>;

export interface BlobReader {
  /**
   * The pieces are known to be right only once they have ended without an error. `onSize` is called before the first,
   * and may throw to refuse the blob.
   */
  read(ref: string, onSize?: (bytes: number) => void): AsyncIterable<Buffer>;
}

/** One subject's blobs, whether they are reached directly or through a gateway. */
export interface SubjectBlobs extends BlobReader {
  /** Those that the subject does not have. The others are kept as if they had just been written. */
  missing(refs: string[], purpose: Purpose): Promise<string[]>;
  write(ref: string, bytes: number, source: Bytes, purpose: Purpose): Promise<void>;
  /** Lets go of the blobs that had this upload's id as their purpose. */
  release(upload: string): Promise<void>;
  /** Checks a tree whose blobs have all been written, and has it keep them from now on. */
  commitTree(ref: string): Promise<void>;
  /** True once it has been committed. */
  isTree(ref: string): Promise<boolean>;
}

/** Holds the last piece back until the digest is known to match, so that no reader gets all of a wrong blob. */
export async function* verified(
  source: Bytes,
  expected: { ref: string; bytes: number },
  fault: () => Error,
): AsyncGenerator<Buffer, void> {
  const hash = createHash('sha256');
  let [bytes, held]: [number, Buffer | undefined] = [0, undefined];
  for await (const piece of source) {
    if (piece.length === 0) continue;
    bytes += piece.length;
    if (bytes > expected.bytes) throw fault();
    hash.update(piece);
    if (held) yield held;
    held = piece;
  }
  if (bytes !== expected.bytes || refOf(hash.digest('hex')) !== expected.ref) throw fault();
  if (held) yield held;
}

export function damagedBlob(ref: string, problem = 'its bytes do not match its digest'): ExecfleetError {
  return new ExecfleetError('not_verified', `the blob ${ref} is damaged: ${problem}; store it again to repair it`);
}

/** `checkSize` must throw for a blob that is too large to hold in memory. */
export async function readWhole(blobs: BlobReader, ref: string, checkSize?: (bytes: number) => void): Promise<Buffer> {
  const pieces: Buffer[] = [];
  for await (const piece of blobs.read(ref, checkSize)) pieces.push(piece);
  return Buffer.concat(pieces);
}
