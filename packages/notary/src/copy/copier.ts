import { type Archive, type ArchiveWriter, readUnverifiedCheckpoint, removedFrom } from '@execfleet/audit';
import { isExecfleetError, MIB } from '@execfleet/protocol';
import type { Logger } from 'pino';
import { type ArchiveStore, PART_EVENTS, partOf, type StoreIndex } from './archive-store.ts';

/** Events are copied once this much of them is waiting, or this long after the last copy. */
const DUE = { bytes: MIB, ms: 60_000 };
const EVENTS_A_PASS = 20 * PART_EVENTS;
const CHECK_EVERY_MS = 10_000;

const sizeOf = ({ checkpoint }: StoreIndex): number => readUnverifiedCheckpoint(checkpoint).size;

/** Keeps the store's copy in step with the archive: it adds sealed events, deletes expired ones, and mends damage. */
export class Copier {
  /** The last event that the store is known to have. */
  copied = 0;

  readonly #store: ArchiveStore;
  readonly #writer: ArchiveWriter;
  readonly #archive: Archive;
  readonly #log: Logger;
  #index: StoreIndex | undefined;
  #copiedAt = -Infinity;
  #wanted = 0;
  #checked = { seq: 0, at: -Infinity };

  constructor(store: ArchiveStore, writer: ArchiveWriter, archive: Archive, log: Logger) {
    this.#store = store;
    this.#writer = writer;
    this.#archive = archive;
    this.#log = log;
  }

  /** Has the next pass copy the events up to that one, although they are not due. */
  hurry(seq: number): void {
    this.#wanted = seq;
  }

  /** Resolves to true if more is waiting. */
  async pass({ isLast = false } = {}): Promise<boolean> {
    if (this.#writer.state.broken?.isLoss) return false;
    let index = this.#index ?? (await this.#load());
    // After a failure the store may or may not have taken a write, so it is asked again.
    this.#index = undefined;
    const { expired, size } = this.#writer.state;
    // The index first, since it must never promise an event that a part has given up.
    if (expired > index.start.through) index = await this.#save(index, Math.max(sizeOf(index), expired), expired);
    const dueThrough = Math.max(this.#wanted, this.#writer.seqBefore(DUE.bytes));
    const isDue = isLast || performance.now() - this.#copiedAt >= DUE.ms || dueThrough > sizeOf(index);
    const isCopying = isDue && sizeOf(index) < size;
    if (isCopying) index = await this.#copy(index);
    if (index.deleted < index.start.through) index = await this.#deleteRemoved(index);
    if (performance.now() - this.#checked.at >= CHECK_EVERY_MS) await this.#checkNextPart(index);
    [this.#index, this.copied] = [index, sizeOf(index)];
    return (isCopying && this.copied < size) || index.deleted < index.start.through;
  }

  async #load(): Promise<StoreIndex> {
    const [index, { state }] = [await this.#store.readIndex(), this.#writer];
    if (!index) return this.#emptyIndex();
    this.#store.checkHistory(readUnverifiedCheckpoint(index.checkpoint), this.#writer);
    // The start is not signed, and would have the parts before it deleted.
    if (index.start.through > Math.min(removedFrom(state), sizeOf(index))) {
      this.#log.warn("the archive's copy begins later than the archive, so it is written again");
      return { ...this.#emptyIndex(), began: index.began };
    }
    if (index.start.through >= state.skipped) return index;
    // Its first events are ones that the archive has lost, so it may be their only copy.
    await this.#store.setAside(index);
    return this.#emptyIndex();
  }

  #emptyIndex(): StoreIndex {
    const deleted = removedFrom(this.#writer.state);
    const [checkpoint, start] = [this.#writer.checkpointAt(deleted), this.#writer.startAfter(deleted)];
    return { v: 1, namespace: this.#store.namespace, checkpoint, start, began: deleted + 1, deleted };
  }

  async #save(index: StoreIndex, size: number, through = index.start.through): Promise<StoreIndex> {
    const next = { ...index, checkpoint: this.#writer.checkpointAt(size), start: this.#writer.startAfter(through) };
    await this.#store.writeIndex(next);
    return next;
  }

  async #copy(index: StoreIndex): Promise<StoreIndex> {
    const [first, { size }] = [sizeOf(index) + 1, this.#writer.state];
    const last = Math.min(first + EVENTS_A_PASS, size);
    for (let part = partOf(first); part <= last; part += PART_EVENTS) await this.#writePart(index, part, last);
    const next = await this.#save(index, last);
    if (last === size) this.#copiedAt = performance.now();
    return next;
  }

  /** Makes a part hold its events from the index's start, up to the event `last`. */
  #writePart(index: StoreIndex, part: number, last: number): Promise<void> {
    const [first, end] = [Math.max(part, index.start.through + 1), Math.min(part + PART_EVENTS - 1, last)];
    if (first > end) return this.#store.deletePart(index, part);
    return this.#store.writePart(index, part, () => this.#textOf(first, end));
  }

  async *#textOf(first: number, last: number): AsyncGenerator<string, void> {
    for (let from = first; from <= last; ) {
      const { entries, next } = await this.#archive.page(from);
      yield entries.map(({ seq, json }) => (seq <= last ? `${json}\n` : '')).join('');
      from = next;
    }
  }

  async #deleteRemoved(index: StoreIndex): Promise<StoreIndex> {
    const next = { ...index, deleted: Math.min(index.start.through, index.deleted + EVENTS_A_PASS) };
    for (let part = partOf(index.deleted + 1); part <= next.deleted; part += PART_EVENTS)
      await this.#writePart(index, part, sizeOf(index));
    await this.#store.writeIndex(next);
    return next;
  }

  /** Nothing else would notice a lost part before it was needed. */
  async #checkNextPart(index: StoreIndex): Promise<void> {
    const [oldest, size] = [index.start.through + 1, sizeOf(index)];
    const first = this.#checked.seq >= size ? oldest : Math.max(this.#checked.seq + 1, oldest);
    const last = Math.min(partOf(first) + PART_EVENTS - 1, size);
    if (first > last) return;
    if (!(await this.#isSound(index, first, last))) {
      await this.#writePart(index, partOf(first), size);
      this.#log.warn({ first, last }, "the archive's copy was damaged, and has been mended");
    }
    this.#checked = { seq: last, at: performance.now() };
  }

  async #isSound(index: StoreIndex, first: number, last: number): Promise<boolean> {
    try {
      for await (const entries of this.#store.readEvents(index, first, last))
        if (!entries.every(({ seq, json }) => this.#writer.has(seq, json))) return false;
      return true;
    } catch (error) {
      if (isExecfleetError(error, 'not_verified')) return false;
      throw error;
    }
  }
}
