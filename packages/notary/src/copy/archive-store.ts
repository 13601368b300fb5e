// The copy of the archive in a blob store: parts that each hold a run of events, and an index that covers them.
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { type ArchiveEntry, logStartSchema, readEvent, readUnverifiedCheckpoint } from '@execfleet/audit';
import { type BlobBackend, openBackend } from '@execfleet/blobs';
import { ExecfleetError, isNewerFormat, MIB, newerFormat, quote } from '@execfleet/protocol';
import { getStreamAsBuffer } from 'get-stream';
import { z } from 'zod';

const INDEX = 'archive.json';
const LARGEST_OBJECT_BYTES = 64 * MIB;

const seq = z.int().min(1);

const indexSchema = z.object({
  v: z.literal(1),
  namespace: z.string(),
  /** Covers exactly the events in the parts. */
  checkpoint: z.string(),
  /** Stands for the events that have been removed. */
  start: logStartSchema,
  /** A part is named after its first event, so each one leads to the next, and the store is never listed. */
  firstPart: seq,
  /** Parts that may not have been deleted yet. */
  expiredParts: z.array(seq),
});

export type StoreIndex = z.infer<typeof indexSchema>;

export async function openArchiveStore(location: string, namespace: string): Promise<ArchiveStore> {
  // Every key is made in this file, from numbers.
  return new ArchiveStore(await openBackend(location, { creates: true, checkKey: (key) => key }), namespace);
}

/** Whoever can write to the store can change all of this, so none of it is believed until it matches a checkpoint. */
export class ArchiveStore {
  readonly namespace: string;
  readonly #backend: BlobBackend;

  constructor(backend: BlobBackend, namespace: string) {
    this.#backend = backend;
    this.namespace = namespace;
  }

  /** Undefined if the store has no archive. */
  async readIndex(): Promise<StoreIndex | undefined> {
    const text = await this.#read(INDEX);
    if (text === undefined) return undefined;
    const index = this.#parseIndex(String(text));
    if (index.namespace !== this.namespace) throw this.unusable(`is of the namespace ${quote(index.namespace)}`);
    return index;
  }

  writeIndex(index: StoreIndex, key = INDEX): Promise<void> {
    return this.#backend.replace(key, Buffer.from(`${JSON.stringify(index, null, 2)}\n`));
  }

  /** Keeps an index whose parts the archive no longer reaches. */
  setAside(index: StoreIndex): Promise<void> {
    return this.writeIndex(index, `archive-${digitsOf(index.firstPart)}.json`);
  }

  async readPart(first: number): Promise<ArchiveEntry[]> {
    const packed = await this.#read(keyOf(first));
    if (!packed) throw this.unusable(`lacks ${keyOf(first)}`);
    const text = await promisify(gunzip)(packed, { maxOutputLength: LARGEST_OBJECT_BYTES }).catch(() => '');
    return text
      .toString()
      .replace(/\n$/, '')
      .split('\n')
      .map((json, at) => {
        const event = readEvent(json);
        if (event?.seq !== first + at) throw this.unusable(`has a damaged ${keyOf(first)}`);
        return { json, seq: event.seq, jobId: event.jobId, time: event.time };
      });
  }

  async writePart(first: number, lines: string[]): Promise<void> {
    await this.#backend.replace(keyOf(first), await promisify(gzip)(`${lines.join('\n')}\n`));
  }

  deletePart(first: number): Promise<void> {
    return this.#backend.delete(keyOf(first));
  }

  unusable(problem: string): ExecfleetError {
    const remedy = 'restore it, or give --archive-store another place';
    return new ExecfleetError('not_verified', `the archive's copy in ${this.#backend.label} ${problem}; ${remedy}`);
  }

  #parseIndex(text: string): StoreIndex {
    let written: unknown;
    try {
      written = JSON.parse(text);
      const index = indexSchema.parse(written);
      readUnverifiedCheckpoint(index.checkpoint);
      return index;
    } catch {
      throw isNewerFormat(written)
        ? newerFormat(`${INDEX} in ${this.#backend.label}`)
        : this.unusable(`has a damaged ${INDEX}`);
    }
  }

  async #read(key: string): Promise<Buffer | undefined> {
    const pieces = await this.#backend.get(key);
    return pieces && getStreamAsBuffer(pieces, { maxBuffer: LARGEST_OBJECT_BYTES });
  }
}

const digitsOf = (first: number): string => String(first).padStart(16, '0');
const keyOf = (first: number): string => `archive-${digitsOf(first)}.jsonl.gz`;
