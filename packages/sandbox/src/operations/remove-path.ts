// The `remove` operation, in a session's sandbox.
import { posix } from 'node:path';
import { pathIn, WORKSPACE } from '@execfleet/protocol';
import { type FileTransfer, hasErrno } from '../files/file-transfer.ts';
import { followParents } from '../files/follow-links.ts';

/** Removes a file, a link, or a directory with all that it holds. */
export async function removePath(transfer: FileTransfer, path: string): Promise<void> {
  const real = await followParents(transfer, path, 'write');
  await remove(transfer, real, (await transfer.entry(real)).type === 'directory');
}

async function remove(transfer: FileTransfer, path: string, isDirectory: boolean): Promise<void> {
  if (!isDirectory) return void (await transfer.unlink(path));
  for (let names = await firstNames(transfer, path); names.size > 0; names = await firstNames(transfer, path)) {
    for (const [name, isInnerDirectory] of names) {
      await remove(transfer, pathIn(path, name), isInnerDirectory).catch((error: unknown) =>
        hasErrno(error, 'ENOENT') ? undefined : Promise.reject(error),
      );
    }
  }
  await transfer.removeDirectory(posix.resolve(WORKSPACE, path));
}

/** Bounds the memory that a huge directory takes. */
const NAMES_AT_ONCE = 1000;

/** Each with whether it is a directory. A name that is not UTF-8 cannot be sent back, and so is left out. */
async function firstNames(transfer: FileTransfer, directory: string): Promise<Map<string, boolean>> {
  const names = new Map<string, boolean>();
  await transfer.open(directory);
  for await (const { name, type, hasInvalidName } of transfer.entries())
    if (!hasInvalidName && names.set(name, type === 'directory').size === NAMES_AT_ONCE) break;
  return names;
}
