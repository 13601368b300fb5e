// The copy of the archive in a blob store: parts that each hold a run of events, and an index that covers them.
import { pipeline, Readable } from 'node:stream';
import { createGunzip, createGzip } from 'node:zlib';
import {
  type ArchiveEntry,
  type ArchiveWriter,
  type Checkpoint,
  LONGEST_EVENT_BYTES,
  logStartSchema,
  readEvent,
  readUnverifiedCheckpoint,
} from '@execfleet/audit';
import { type BlobBackend, openBackend } from '@execfleet/blobs';
import { ExecfleetError, errnoOf, isNewerFormat, MIB, newerFormat, quote } from '@execfleet/protocol';
import getStream from 'get-stream';
import { z } from 'zod';

const INDEX = 'archive.json';
const BATCH_CHARACTERS = MIB / 4;

/** Fixed, so that each event's part is known, and the store is never listed. */
export const PART_EVENTS = 1000;

/** The first seq of the part that an event belongs to. */
export const partOf = (seq: number): number => seq - ((seq - 1) % PART_EVENTS);

const indexSchema = z.object({
  v: z.literal(1),
  namespace: z.string(),
  /** Covers exactly the events in the parts. */
  checkpoint: z.string(),
  /** Stands for the events that have been removed. */
  start: logStartSchema,
  /** The first event that this copy ever had. A copy that begins again after a loss names its parts apart by it. */
  began: z.int().min(1),
  /** How far the removed events have been deleted from the parts. */
  deleted: z.int().min(0),
});

export type StoreIndex = z.infer<typeof indexSchema>;

export async function openArchiveStore(
  location: string,
  namespace: string,
  holdsLease: () => boolean,
): Promise<ArchiveStore> {
  // Every key is made in this file, from numbers.
  return new ArchiveStore(
    await openBackend(location, { creates: true, checkKey: (key) => key }),
    namespace,
    holdsLease,
  );
}

/** Whoever can write to the store can change all of this, so none of it is believed until it matches a checkpoint. */
export class ArchiveStore {
  readonly namespace: string;
  readonly #backend: BlobBackend;
  readonly #holdsLease: () => boolean;

  constructor(backend: BlobBackend, namespace: string, holdsLease: () => boolean) {
    this.#holdsLease = holdsLease;
    this.#backend = backend;
    this.namespace = namespace;
  }

  /** Undefined if the store has no archive. */
  async readIndex(): Promise<StoreIndex | undefined> {
    const pieces = await this.#backend.get(INDEX);
    if (!pieces) return undefined;
    const index = this.#parseIndex(await getStream(pieces, { maxBuffer: MIB }));
    if (index.namespace !== this.namespace) throw this.unusable(`is of the namespace ${quote(index.namespace)}`);
    return index;
  }

  writeIndex(index: StoreIndex, key = INDEX): Promise<void> {
    return this.#forWriting().replace(key, () => [Buffer.from(`${JSON.stringify(index, null, 2)}\n`)]);
  }

  /** Keeps an index whose parts the archive no longer reaches. */
  setAside(index: StoreIndex): Promise<void> {
    return this.writeIndex(index, `archive-${index.began}.json`);
  }

  /** Gives the events from `first` to `last`, which must be of one part. A part can be too large to hold at once. */
  async *readEvents(index: StoreIndex, first: number, last: number): AsyncGenerator<ArchiveEntry[], void> {
    const key = keyOf(index, first);
    const packed = await this.#backend.get(key);
    if (!packed) throw this.unusable(`lacks ${key}`);
    let [next, lines, rest, characters, batch] = [first, 0, '', 0, [] as ArchiveEntry[]];
    try {
      for await (const text of pipeline(Readable.from(packed), createGunzip(), () => {}).setEncoding('utf8')) {
        const whole = `${rest}${text}`.split('\n');
        rest = whole.pop() ?? '';
        lines += whole.length;
        if (rest.length > LONGEST_EVENT_BYTES || lines > PART_EVENTS) break;
        for (const json of whole) {
          const event = readEvent(json);
          if (event?.seq !== next || next > last) continue;
          batch.push({ json, seq: next++, jobId: event.jobId, time: event.time });
          characters += json.length;
        }
        if (characters < BATCH_CHARACTERS) continue;
        yield batch;
        [characters, batch] = [0, []];
      }
    } catch (error) {
      throw errnoOf(error)?.startsWith('Z_') ? this.unusable(`has a damaged ${key}`) : error;
    }
    if (next <= last) throw this.unusable(`has a damaged ${key}`);
    yield batch;
  }

  writePart(index: StoreIndex, part: number, text: () => AsyncIterable<string>): Promise<void> {
    const packed = () => pipeline(Readable.from(text(), { objectMode: false }), createGzip(), () => {});
    return this.#forWriting().replace(keyOf(index, part), packed);
  }

  deletePart(index: StoreIndex, part: number): Promise<void> {
    return this.#forWriting().delete(keyOf(index, part));
  }

  /** Throws unless the archive has grown from the copy, as far as it has the hashes to tell. */
  checkHistory({ size, root }: Checkpoint, writer: ArchiveWriter): void {
    if (size > writer.state.size || (size >= writer.state.skipped && !root.equals(writer.rootAt(size))))
      throw this.unusable('has another history of the log');
  }

  unusable(problem: string): ExecfleetError {
    const remedy = 'restore it, or give --archive-store another place, or none';
    return new ExecfleetError('not_verified', `the archive's copy in ${this.#backend.label} ${problem}; ${remedy}`);
  }

  /** Without the lease, the copy may be another notary's by now. */
  #forWriting(): BlobBackend {
    if (this.#holdsLease()) return this.#backend;
    throw new ExecfleetError('unavailable', 'the notary does not hold its lease in Redis');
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
}

function keyOf({ began }: StoreIndex, seq: number): string {
  return `archive-${began}-${String(partOf(seq)).padStart(16, '0')}.jsonl.gz`;
}
