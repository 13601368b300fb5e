import { type Archive, type ArchiveWriter, readUnverifiedCheckpoint, removedFrom } from '@execfleet/audit';
import { MIB } from '@execfleet/protocol';
import type { ArchiveStore, StoreIndex } from './archive-store.ts';

/** Events are copied once this much of them is waiting, or this long after the last copy. */
const DUE = { bytes: MIB, ms: 60_000 };
const PART_CHARACTERS = 4 * MIB;
const PARTS_DELETED_AT_ONCE = 100;

const sizeOf = ({ checkpoint }: StoreIndex): number => readUnverifiedCheckpoint(checkpoint).size;

/** Keeps the store's copy in step with the archive: it adds sealed events, and deletes expired ones. */
export class Copier {
  /** The last event that the store is known to have. */
  copied = 0;

  readonly #store: ArchiveStore;
  readonly #writer: ArchiveWriter;
  readonly #archive: Archive;
  #index: StoreIndex | undefined;
  #copiedAt = -Infinity;
  #deletedThrough = 0;

  constructor(store: ArchiveStore, writer: ArchiveWriter, archive: Archive) {
    this.#store = store;
    this.#writer = writer;
    this.#archive = archive;
  }

  /** Resolves to true if more is waiting. */
  async pass({ isLast = false } = {}): Promise<boolean> {
    const { broken, expired, size } = this.#writer.state;
    if (broken?.isLoss) return false;
    const index = this.#index ?? (await this.#load());
    // After a failure the store may or may not have taken the write, so it is asked again.
    this.#index = undefined;
    const isExpiring = this.#deletedThrough < expired;
    const isDue =
      isLast || performance.now() - this.#copiedAt >= DUE.ms || this.#writer.seqBefore(DUE.bytes) > sizeOf(index);
    const isCopying = isDue && sizeOf(index) < size;
    if (isExpiring) this.#index = await this.#deleteExpired(index, expired);
    else this.#index = isCopying ? await this.#copyPart(await this.#withoutGap(index)) : index;
    this.copied = sizeOf(this.#index);
    return isExpiring || (isCopying && this.copied < size);
  }

  async #load(): Promise<StoreIndex> {
    const index = await this.#store.readIndex();
    if (!index) return this.#emptyIndex();
    const [{ size, root }, state] = [readUnverifiedCheckpoint(index.checkpoint), this.#writer.state];
    if (size > state.size || (size >= state.skipped && !root.equals(this.#writer.rootAt(size))))
      throw this.#store.unusable('has another history of the log');
    for (const first of index.expiredParts) if (first <= state.expired) await this.#store.deletePart(first);
    return index;
  }

  #emptyIndex(): StoreIndex {
    const through = removedFrom(this.#writer.state);
    const [checkpoint, start] = [this.#writer.checkpointAt(through), this.#writer.startAfter(through)];
    return { v: 1, namespace: this.#store.namespace, checkpoint, start, firstPart: through + 1, expiredParts: [] };
  }

  /** If the archive no longer has what comes next, the copy begins again. Older parts may be the only copy, and stay. */
  async #withoutGap(index: StoreIndex): Promise<StoreIndex> {
    if (sizeOf(index) >= removedFrom(this.#writer.state)) return index;
    if (index.firstPart <= sizeOf(index)) await this.#store.setAside(index);
    return this.#emptyIndex();
  }

  async #copyPart(index: StoreIndex): Promise<StoreIndex> {
    const [first, { size }, lines] = [sizeOf(index) + 1, this.#writer.state, [] as string[]];
    for (let characters = 0; first + lines.length <= size && characters < PART_CHARACTERS; ) {
      for (const { json } of (await this.#archive.page(first + lines.length)).entries) {
        lines.push(json);
        characters += json.length;
      }
    }
    await this.#store.writePart(first, lines);
    const next = { ...index, checkpoint: this.#writer.checkpointAt(first + lines.length - 1), expiredParts: [] };
    await this.#store.writeIndex(next);
    if (sizeOf(next) >= size) this.#copiedAt = performance.now();
    return next;
  }

  /** The index names the parts first, so that a crash neither breaks the copy nor leaves them behind. */
  async #deleteExpired(index: StoreIndex, expired: number): Promise<StoreIndex> {
    const through = Math.min(expired, sizeOf(index));
    const isAhead = through > index.start.through && through >= this.#writer.state.skipped;
    const next = {
      ...index,
      ...(isAhead && { start: this.#writer.startAfter(through) }),
      expiredParts: [] as number[],
    };
    while (next.firstPart <= through && next.expiredParts.length < PARTS_DELETED_AT_ONCE) {
      const after = Math.min(next.firstPart + (await this.#store.readPart(next.firstPart)).length, sizeOf(index) + 1);
      if (after > through + 1) break;
      next.expiredParts.push(next.firstPart);
      next.firstPart = after;
    }
    await this.#store.writeIndex(next);
    for (const first of next.expiredParts) await this.#store.deletePart(first);
    if (next.expiredParts.length < PARTS_DELETED_AT_ONCE) this.#deletedThrough = expired;
    return next;
  }
}
