import { type Archive, type ArchiveWriter, removalIn, removedFrom } from '@execfleet/audit';
import type { Store } from '@execfleet/store';
import type { Removals } from './removals.ts';

/** An event that has not been sealed after this long is taken for lost, and is written again. */
const SEALED_WITHIN_MS = 30_000;

interface ExpiryOptions {
  store: Store;
  writer: ArchiveWriter;
  archive: Archive;
  removals: Removals;
  retentionMs: number;
}

interface Announcement {
  through: number;
  /** Where to look for its event next. */
  from: number;
  until: number;
}

/** Returns a pass that removes old events, once the event that records their removal has been sealed. */
export function expirer({ store, writer, archive, removals, retentionMs }: ExpiryOptions): () => Promise<void> {
  let announced: Announcement | undefined;

  async function announce(): Promise<void> {
    const [through, from] = [writer.seqOfSegmentBefore(Date.now() - retentionMs), writer.state.size + 1];
    if (through <= removedFrom(writer.state)) return;
    await store.auditEvent('audit.expired', {
      ...removals.signed('retention', writer.startAfter(through)),
      retentionMs,
    });
    announced = { through, from, until: performance.now() + SEALED_WITHIN_MS };
  }

  async function isSealed(announcement: Announcement): Promise<boolean> {
    for (const last = writer.state.size; announcement.from <= last; await new Promise(setImmediate)) {
      const { entries, next } = await archive.page(announcement.from);
      if (entries.some(({ json }) => removalIn(json)?.through === announcement.through)) return true;
      announcement.from = next;
    }
    return false;
  }

  return async () => {
    if (writer.state.broken) return;
    if (!announced) return announce();
    if (await isSealed(announced)) writer.expire(announced.through);
    else if (performance.now() < announced.until) return;
    announced = undefined;
  };
}
