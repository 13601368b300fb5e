import { TreeTotals } from '@execfleet/blobs';
import { byName, isExecfleetError, pathIn } from '@execfleet/protocol';
import type { FileEntry } from '../file-transfer.ts';
import type { TransferContext } from './collect.ts';
import type { Match } from './search.ts';

/**
 * All that is below a directory, in a tree's order and within a tree's limits. Unlike `search`, it holds only the
 * directories that it is in. The caller may use the transfer between two entries.
 */
export async function* walk(
  { transfer, masks }: Pick<TransferContext, 'transfer' | 'masks'>,
  under: string,
  depth = Infinity,
): AsyncGenerator<Match, void> {
  const totals = new TreeTotals();

  /** The last name comes first. */
  async function read(directory: string): Promise<(FileEntry & Match)[]> {
    const found: (FileEntry & Match)[] = [];
    await transfer.open(directory);
    for await (const entry of transfer.entries()) {
      const written = pathIn(directory, entry.name);
      const path = masks.inText(written);
      totals.add({ path });
      found.push({ ...entry, path, fault: entry.hasInvalidName || path !== written ? 'bad_name' : undefined });
    }
    return found.sort(byName).reverse();
  }

  const open = [await read(under)];
  while (open.length > 0) {
    const entry = open.at(-1)?.pop();
    if (!entry) open.pop();
    else if (entry.type !== 'directory' || entry.fault || open.length >= depth) yield entry;
    else {
      const inside = await read(entry.path).catch((error: unknown) =>
        isExecfleetError(error, 'unreadable', 'not_found') ? undefined : Promise.reject(error),
      );
      if (inside) open.push(inside);
      yield inside ? entry : { ...entry, fault: 'unreadable' };
    }
  }
}
