import { createHash, randomUUID } from 'node:crypto';
import { BLOB_BOUNDS, ExecfleetError, formatBytes, MIB, type Purpose, refOf, sha256 } from '@execfleet/protocol';
import { forEachAtOnce } from './at-once.ts';
import type { Bytes, SubjectBlobs } from './blobs.ts';
import { withRetries } from './retries.ts';

/** A blob up to this size waits in memory with others, so that one question finds all that are missing. */
const QUEUED_BLOB_BYTES = MIB;
const QUEUE_BYTES = 8 * MIB;

export interface Progress {
  /** When sending, how much has been read so far. When receiving, how much there is. */
  bytes: number;
  /** How much has had to be sent, or has been received. */
  transferredBytes: number;
}

/** Stores many blobs, and sends only those that the subject does not have. */
export class BlobWriter {
  readonly blobs: SubjectBlobs;
  readonly progress: Progress = { bytes: 0, transferredBytes: 0 };
  readonly #purpose: Purpose;
  readonly #onProgress: ((progress: Progress) => void) | undefined;
  readonly #queue = new Map<string, Buffer>();
  #queuedBytes = 0;

  /** Parts are held until `release`, by when a tree, a job or a workspace must have taken them over. */
  constructor(blobs: SubjectBlobs, purpose: 'own' | 'inline' | 'part', onProgress?: (progress: Progress) => void) {
    this.blobs = blobs;
    this.#purpose = purpose === 'part' ? randomUUID() : purpose;
    this.#onProgress = onProgress;
  }

  /** Resolves to the blob's reference. The blob is stored by the time that `flush` has resolved. */
  async add(data: Buffer, ref = refOf(sha256(data))): Promise<string> {
    this.#count('bytes', data.length);
    return this.#enqueue(ref, data);
  }

  /** `read` is called a second time if the blob is large and has to be sent. */
  async addFrom(read: () => Bytes): Promise<{ ref: string; bytes: number }> {
    const hash = createHash('sha256');
    const start: Buffer[] = [];
    let bytes = 0;
    for await (const piece of read()) {
      hash.update(piece);
      bytes += piece.length;
      this.#count('bytes', piece.length);
      if (bytes <= QUEUED_BLOB_BYTES) start.push(piece);
      checkBlobSize(bytes);
    }
    const ref = refOf(hash.digest('hex'));
    if (bytes <= QUEUED_BLOB_BYTES) await this.#enqueue(ref, Buffer.concat(start));
    else if ((await this.blobs.missing([ref], this.#purpose)).length > 0) await this.#send(ref, bytes, read);
    return { ref, bytes };
  }

  async flush(): Promise<void> {
    const queued = new Map(this.#queue);
    this.#queue.clear();
    this.#queuedBytes = 0;
    const missing = new Set(queued.size > 0 ? await this.blobs.missing([...queued.keys()], this.#purpose) : []);
    const toSend = [...queued].filter(([ref]) => missing.has(ref));
    await forEachAtOnce(toSend, ([ref, data]) => this.#send(ref, data.length, () => [data]));
  }

  /** Never rejects, since the parts of an upload that is left idle are let go anyway. */
  async release(): Promise<void> {
    await this.blobs.release(this.#purpose).catch(() => {});
  }

  async #enqueue(ref: string, data: Buffer): Promise<string> {
    this.#queue.set(ref, data);
    this.#queuedBytes += data.length;
    if (this.#queuedBytes >= QUEUE_BYTES || this.#queue.size >= BLOB_BOUNDS.atOnce) await this.flush();
    return ref;
  }

  #send(ref: string, bytes: number, read: () => Bytes): Promise<void> {
    return withRetries(() => this.blobs.write(ref, bytes, this.#counted(read), this.#purpose));
  }

  async *#counted(read: () => Bytes): AsyncGenerator<Buffer, void> {
    for await (const piece of read()) {
      yield piece;
      this.#count('transferredBytes', piece.length);
    }
  }

  #count(what: keyof Progress, bytes: number): void {
    this.progress[what] += bytes;
    this.#onProgress?.({ ...this.progress });
  }
}

export function checkBlobSize(bytes: number): void {
  if (bytes <= BLOB_BOUNDS.blobBytes) return;
  const message = `a blob, or a file in a tree, may have at most ${formatBytes(BLOB_BOUNDS.blobBytes)}; split it`;
  throw new ExecfleetError('too_large', message, { tooLarge: true });
}
