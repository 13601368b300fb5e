import { setImmediate as nextTurn } from 'node:timers/promises';
import { isExecfleetError } from '@execfleet/protocol';
import type { Checkpoint } from '../checkpoint.ts';
import { Frontier, leafHash } from '../merkle.ts';
import { describeEvents } from '../sequence-check.ts';
import { type Archive, subtreesBefore } from './archive.ts';
import { damaged } from './files.ts';

export interface ArchiveCheck {
  archive(): Promise<Archive>;
  /** The live log's events from a seq on, a batch at a time. */
  live(from: number): AsyncIterable<string[]>;
  /** Verifies a checkpoint's signature. */
  open(note: string): Checkpoint;
  first: number;
  head: Checkpoint;
}

/**
 * Checks the archive's copy of the events from `first` to `head`. A reader of the live log gets those from Redis, which
 * will soon trim them, and so would not notice damage to the copy that remains. Throws `not_verified` for damage. An
 * archive that is out of reach or behind is not damaged: `next` is then the first event left unchecked, with `why`.
 */
export async function verifyArchivedCopy(check: ArchiveCheck): Promise<{ next: number; why?: string }> {
  const { first, head } = check;
  if (first > head.size) return { next: first };
  try {
    const archive = await check.archive();
    const last = Math.min(check.open(await archive.checkpoint()).size, head.size);
    if (first <= last) await compare(archive, last, check);
    if (last === head.size) return { next: last + 1 };
    return { next: Math.max(first, last + 1), why: `the archive is behind Redis, and ends at event ${last}` };
  } catch (error) {
    if (
      !isExecfleetError(error, 'not_found', 'behind_retention', 'unavailable', 'permission_denied', 'unauthenticated')
    )
      throw error;
    return { next: first, why: error.message };
  }
}

/** The archive's events up to `last`, and then the live log's, must add up to the signed root. */
async function compare(archive: Archive, last: number, { first, head, live }: ArchiveCheck): Promise<void> {
  const tree = new Frontier(first - 1, await subtreesBefore(archive, first));
  for (; tree.size < last; await nextTurn()) {
    const { entries } = await archive.page(tree.size + 1);
    if (entries.length === 0) throw damaged(`it ends before event ${tree.size + 1}, which its checkpoint covers`);
    for (const { json } of entries.slice(0, last - tree.size)) tree.add(leafHash(json));
  }
  for await (const events of last < head.size ? live(last + 1) : [])
    for (const event of events.slice(0, head.size - tree.size)) tree.add(leafHash(event));
  if (!tree.root().equals(head.root)) throw damaged(`${describeEvents(first, last)} not as signed`);
}
