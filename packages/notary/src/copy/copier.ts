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
  #checked = { seq: 0, at: -Infinity };

  constructor(store: ArchiveStore, writer: ArchiveWriter, archive: Archive, log: Logger) {
    this.#store = store;
    this.#writer = writer;
    this.#archive = archive;
    this.#log = log;
  }

  /** Resolves to true if more is waiting. */
  async pass({ isLast = false } = {}): Promise<boolean> {
    if (this.#writer.state.broken?.isLoss) return false;
    let index = this.#index ?? (await this.#load());
    // After a failure the store may or may not have taken a write, so it is asked again.
    this.#index = undefined;
    const { expired, size } = this.#writer.state;
    const isDue =
      isLast || performance.now() - this.#copiedAt >= DUE.ms || this.#writer.seqBefore(DUE.bytes) > sizeOf(index);
    const isCopying = (isDue && sizeOf(index) < size) || expired > index.start.through;
    if (isCopying) index = await this.#copy(index);
    if (index.deleted < index.start.through) index = await this.#deleteRemoved(index);
    if (performance.now() - this.#checked.at >= CHECK_EVERY_MS) await this.#checkNextPart(index);
    [this.#index, this.copied] = [index, sizeOf(index)];
    return (isCopying && this.copied < size) || index.deleted < index.start.through;
  }

  async #load(): Promise<StoreIndex> {
    const [index, { state }] = [await this.#store.readIndex(), this.#writer];
    if (!index) return this.#emptyIndex();
    const { size, root } = readUnverifiedCheckpoint(index.checkpoint);
    if (size > state.size || (size >= state.skipped && !root.equals(this.#writer.rootAt(size))))
      throw this.#store.unusable('has another history of the log');
    // Its first events are ones that the archive has lost, so it may be their only copy.
    if (index.start.through < state.skipped) await this.#store.setAside(index);
    else if (index.start.through <= removedFrom(state)) return index;
    return this.#emptyIndex();
  }

  #emptyIndex(): StoreIndex {
    const deleted = removedFrom(this.#writer.state);
    const [checkpoint, start] = [this.#writer.checkpointAt(deleted), this.#writer.startAfter(deleted)];
    return { v: 1, namespace: this.#store.namespace, checkpoint, start, began: deleted + 1, deleted };
  }

  async #copy(index: StoreIndex): Promise<StoreIndex> {
    const { state } = this.#writer;
    const [removed, copied] = [removedFrom(state), sizeOf(index)];
    const first = Math.max(copied, removed) + 1;
    const last = Math.min(first + EVENTS_A_PASS, state.size);
    for (let part = partOf(first); part <= last; part += PART_EVENTS) await this.#writePart(index, part, last);
    // The copy gives up expired events only once it has the event that records that, unless it never had them.
    const start = last === state.size || copied < removed ? this.#writer.startAfter(removed) : index.start;
    const next = { ...index, start, checkpoint: this.#writer.checkpointAt(last) };
    await this.#store.writeIndex(next);
    if (last === state.size) this.#copiedAt = performance.now();
    return next;
  }

  /** Makes a part hold what the archive has of it, up to the event `last`. */
  async #writePart(index: StoreIndex, part: number, last: number): Promise<void> {
    const [lines, end] = [[] as string[], Math.min(part + PART_EVENTS - 1, last)];
    for (let from = Math.max(part, removedFrom(this.#writer.state) + 1); from <= end; ) {
      const { entries, next } = await this.#archive.page(from);
      lines.push(...entries.filter(({ seq }) => seq <= end).map(({ json }) => json));
      from = next;
    }
    await (lines.length > 0 ? this.#store.writePart(index, part, lines) : this.#store.deletePart(index, part));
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
    const [oldest, size] = [removedFrom(this.#writer.state) + 1, sizeOf(index)];
    const first = this.#checked.seq >= size ? oldest : Math.max(this.#checked.seq + 1, oldest);
    const last = Math.min(partOf(first) + PART_EVENTS - 1, size);
    if (first > last) return;
    const entries = await this.#store.readEvents(index, first, last).catch((error: unknown) => {
      if (!isExecfleetError(error, 'not_verified')) throw error;
    });
    if (!entries?.every(({ seq, json }) => this.#writer.has(seq, json))) {
      await this.#writePart(index, partOf(first), size);
      this.#log.warn({ first, last }, "the archive's copy was damaged, and has been mended");
    }
    this.#checked = { seq: last, at: performance.now() };
  }
}
