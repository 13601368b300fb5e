// The `stat` operation: all that is known of a path, and of what lies below it.
import { posix } from 'node:path';
import { type DirectoryEntry, isExecfleetError, TRANSFER_BOUNDS, WORKSPACE } from '@execfleet/protocol';
import { fileError } from '../files/file-transfer.ts';
import { followLinks, followParents } from '../files/follow-links.ts';
import type { TransferContext } from '../files/outputs/collect.ts';
import { asEntry, type Match, searchTooLarge } from '../files/outputs/search.ts';
import { walk } from '../files/outputs/walk.ts';

/** The path itself comes first. With a depth it must be a directory, or a link to one. */
export async function statPaths(context: TransferContext, path: string, depth: number): Promise<DirectoryEntry[]> {
  const { transfer } = context;
  const own = await followParents(transfer, path, 'read');
  const first = await describe(context, { ...(await transfer.entry(own)), path: own }, path);
  if (depth === 0) return [first];
  if ((first.targetType ?? first.type) !== 'directory') throw fileError('read', path, 'ENOTDIR');

  const entries = [first];
  const real = first.target ?? own;
  let pathBytes = 0;
  for await (const found of walk(context, real, depth)) {
    pathBytes += Buffer.byteLength(found.path);
    if (entries.length > TRANSFER_BOUNDS.files || pathBytes > TRANSFER_BOUNDS.pathBytes)
      throw searchTooLarge(`has more than ${TRANSFER_BOUNDS.files} entries, or very long paths`);
    entries.push(await describe(context, found, posix.join(path, posix.relative(real, found.path))));
  }
  return entries;
}

async function describe({ transfer, masks }: TransferContext, found: Match, path: string): Promise<DirectoryEntry> {
  const { mode, uid, gid } = found;
  const entry = { ...asEntry({ ...found, path }), mode: mode & 0o7777, uid, gid };
  if (found.type !== 'link') return entry;
  try {
    const real = await followLinks(transfer, found.path, 'read');
    const { type } = await transfer.entry(real);
    return { ...entry, target: masks.inText(posix.resolve(WORKSPACE, real)), targetType: type };
  } catch (error) {
    if (isExecfleetError(error, 'not_found', 'not_a_directory', 'unreadable')) return entry;
    throw error;
  }
}
