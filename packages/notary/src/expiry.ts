import { type Archive, type ArchiveWriter, removalIn, removedFrom } from '@execfleet/audit';
import type { Store } from '@execfleet/store';
import type { Copier } from './copy/copier.ts';
import type { Removals } from './removals.ts';
import type { Sealer } from './sealer.ts';

/** An event that has not been sealed after this long is taken for lost, and is written again. */
const SEALED_WITHIN_MS = 30_000;

interface ExpiryOptions {
  store: Store;
  writer: ArchiveWriter;
  archive: Archive;
  removals: Removals;
  retentionMs: number;
  sealer: Pick<Sealer, 'published' | 'holdsLease'>;
  copier: Copier | undefined;
}

interface Announcement {
  through: number;
  /** Where to look for its event next. */
  from: number;
  until: number;
  /** Its event's seq, once that is sealed. */
  seq?: number;
}

/** Returns a pass that removes old events, once the event that records their removal is in place. */
export function expirer({
  store,
  writer,
  archive,
  removals,
  retentionMs,
  sealer,
  copier,
}: ExpiryOptions): () => Promise<void> {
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

  async function findSealed(announcement: Announcement): Promise<number | undefined> {
    for (const last = writer.state.size; announcement.from <= last; await new Promise(setImmediate)) {
      const { entries, next } = await archive.page(announcement.from);
      const found = entries.find(({ json }) => removalIn(json)?.through === announcement.through);
      if (found) return found.seq;
      announcement.from = next;
    }
    return undefined;
  }

  return async () => {
    if (writer.state.broken || !sealer.holdsLease) return;
    if (!announced) return announce();
    announced.seq ??= await findSealed(announced);
    const { seq, through, until } = announced;
    if (seq !== undefined) {
      copier?.hurry(seq);
      // Readers, and the archive's copy, need the event that explains the gap.
      if (Math.min(sealer.published, copier?.copied ?? seq) < seq) return;
      writer.expire(through);
    } else if (performance.now() < until) return;
    announced = undefined;
  };
}
