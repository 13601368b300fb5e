// The `watch` operation: reports changes in a directory of a session, until the job is stopped or the directory has gone.
import { posix } from 'node:path';
import { contains, ExecfleetError, type FileChange, isExecfleetError, pathIn, quote } from '@execfleet/protocol';
import { hasErrno } from '../files/file-transfer.ts';
import { followLinks } from '../files/follow-links.ts';
import type { TransferContext } from '../files/outputs/collect.ts';
import { walk } from '../files/outputs/walk.ts';

/** From inotify(7). */
const IN = {
  ...{ modify: 0x2, attrib: 0x4, movedFrom: 0x40, movedTo: 0x80, create: 0x100, delete: 0x200 },
  ...{ overflow: 0x4000, ignored: 0x8000, onlyDirectory: 0x100_0000, isDirectory: 0x4000_0000 },
};
const RECORD_BYTES = 16;
const MAX_DIRECTORIES = 20_000;

const CHANGES: [mask: number, change: FileChange['change']][] = [
  [IN.create | IN.movedTo, 'create'],
  [IN.modify, 'write'],
  [IN.delete, 'remove'],
  [IN.movedFrom, 'rename'],
  [IN.attrib, 'chmod'],
];
const MASK = CHANGES.reduce((all, [mask]) => all | mask, IN.onlyDirectory);

export async function watchPath(
  context: TransferContext,
  path: string,
  recursive: boolean,
  write: (line: Buffer) => void,
): Promise<void> {
  const { transfer, masks } = context;
  const root = await followLinks(transfer, path, 'read');
  const directories = new Map<number, string>();

  function report(change: FileChange['change'], changed: string): void {
    const line: FileChange = { change, name: masks.inText(posix.relative(root, changed)) };
    write(Buffer.from(`${JSON.stringify(line)}\n`));
  }

  async function add(directory: string, isNew: boolean): Promise<void> {
    if (directories.size >= MAX_DIRECTORIES) throw tooMany(path);
    const number = await transfer
      .watch(directory, MASK)
      .catch((error: unknown) => Promise.reject(hasErrno(error, 'ENOSPC', 'EMFILE') ? tooMany(path) : error));
    directories.set(number, directory);
    if (!recursive) return;
    for await (const entry of walk(context, directory, 1)) {
      // It may have been made before its directory was watched.
      if (isNew) report('create', entry.path);
      if (entry.type === 'directory' && !entry.fault) await addIfStillThere(entry.path, isNew);
    }
  }

  const addIfStillThere = (directory: string, isNew: boolean): Promise<void> =>
    add(directory, isNew).catch((error: unknown) =>
      isExecfleetError(error, 'not_found', 'not_a_directory', 'unreadable') ? undefined : Promise.reject(error),
    );

  await add(root, false);
  report('ready', root);
  while (directories.size > 0) {
    for (const { number, mask, name } of recordsIn(await transfer.changes())) {
      if (mask & IN.overflow) throw new ExecfleetError('too_large', 'changes came faster than they could be reported');
      if (mask & IN.ignored) directories.delete(number);
      const [directory, change] = [directories.get(number), CHANGES.find(([bits]) => mask & bits)?.[1]];
      if (directory === undefined || !change || !name) continue;
      const changed = pathIn(directory, name);
      report(change, changed);
      if (!recursive || !(mask & IN.isDirectory)) continue;
      if (change === 'create') await addIfStillThere(changed, (mask & IN.create) !== 0);
      if (change !== 'rename') continue;
      for (const [each, moved] of directories) if (contains(changed, moved)) directories.delete(each);
    }
  }
}

function* recordsIn(bytes: Buffer): Generator<{ number: number; mask: number; name: string }, void> {
  for (let at = 0, end = 0; at < bytes.length; at = end) {
    end = at + RECORD_BYTES + bytes.readUInt32LE(at + 12);
    const name = bytes.toString('utf8', at + RECORD_BYTES, end).replace(/\0+$/, '');
    yield { number: bytes.readInt32LE(at), mask: bytes.readUInt32LE(at + 4), name };
  }
}

function tooMany(path: string): ExecfleetError {
  const problem = `it has over ${MAX_DIRECTORIES} directories, or the host allows no more inotify watches`;
  return new ExecfleetError('too_large', `cannot watch ${quote(path)}: ${problem}`, { path });
}
