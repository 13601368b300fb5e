import { setImmediate as nextTurn } from 'node:timers/promises';
import { isExecfleetError } from '@execfleet/protocol';
import type { Checkpoint } from '../checkpoint.ts';
import { Frontier, leafHash } from '../merkle.ts';
import { describeEvents } from '../sequence-check.ts';
import type { Archive } from './archive.ts';
import { damaged } from './files.ts';

export interface ArchiveCheck {
  archive(): Promise<Archive>;
  /** Verifies a checkpoint's signature. */
  open(note: string): Checkpoint;
  first: number;
  head: Checkpoint;
}

/**
 * Checks the archive's copy of the events from `first` to `head`. A reader of the live log gets those from Redis, which
 * will soon trim them, and so would not notice damage to the copy that remains. Throws `not_verified` for damage. An
 * archive that is out of reach or behind is not damaged: `next` is then the first event that was left, and `why` says why.
 */
export async function verifyArchivedCopy({
  first,
  head,
  ...given
}: ArchiveCheck): Promise<{ next: number; why?: string }> {
  try {
    const archive = await given.archive();
    const own = given.open(await archive.checkpoint());
    await compare(archive, first, own.size < head.size ? own : head);
    if (own.size >= head.size) return { next: head.size + 1 };
    return { next: Math.max(first, own.size + 1), why: `the archive is behind Redis, and ends at event ${own.size}` };
  } catch (error) {
    if (!isExecfleetError(error, 'not_found', 'unavailable', 'permission_denied', 'unauthenticated')) throw error;
    return { next: first, why: error.message };
  }
}

async function compare(archive: Archive, first: number, { size, root }: Checkpoint): Promise<void> {
  let tree: Frontier | undefined;
  for (let from = first; from <= size; await nextTurn()) {
    const { entries, next } = await archive.page(from);
    if (next <= from) throw damaged(`it ends before event ${from}, which its checkpoint covers`);
    // The proof for a tree's last leaf is the right edge of the tree before it.
    tree ??= new Frontier(first - 1, (await archive.inclusion(first, first)).reverse());
    for (const { seq, json } of entries) if (seq <= size) tree.add(leafHash(json));
    from = next;
  }
  if (tree && !tree.root().equals(root)) throw damaged(`${describeEvents(first, size)} not as signed`);
}
