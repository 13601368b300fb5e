import { setImmediate as nextTurn } from 'node:timers/promises';
import { ExecfleetError } from '@execfleet/protocol';
import type { Checkpoint } from '../checkpoint.ts';
import { Frontier, leafHash } from '../merkle.ts';
import { describeEvents } from '../sequence-check.ts';
import type { Archive } from './archive.ts';
import { damaged } from './files.ts';

/**
 * Checks the archive's copy of the events from `first` to the checkpoint. A reader of the live log gets those from
 * Redis, which will soon trim them, and so would not notice damage to the copy that remains. Throws `not_verified`.
 */
export async function verifyArchivedCopy(archive: Archive, first: number, { size, root }: Checkpoint): Promise<void> {
  let tree: Frontier | undefined;
  for (let from = first; from <= size; await nextTurn()) {
    const { entries, next } = await archive.page(from);
    if (next <= from)
      throw new ExecfleetError('not_verified', `the archive ends before event ${from}, which is sealed`);
    // The proof for a tree's last leaf is the right edge of the tree before it.
    tree ??= new Frontier(first - 1, (await archive.inclusion(first, first)).reverse());
    for (const { seq, json } of entries) if (seq <= size) tree.add(leafHash(json));
    from = next;
  }
  if (tree && !tree.root().equals(root)) throw damaged(`${describeEvents(first, size)} not as signed`);
}
