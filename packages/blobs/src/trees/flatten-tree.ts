// Checks a tree and lays it out in three files, from which the launcher's unpack.c can quickly make any number of copies.
import { type FileHandle, mkdir, open, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseFileTime, toTimespec } from '@execfleet/protocol';
import { forEachAtOnce } from '../at-once.ts';
import { type BlobReader, readWhole } from '../blobs.ts';
import { DISK_BLOCK_BYTES, type TreeEntry } from './format.ts';
import { type FileGroup, listingsOf, packedBytesOf, sizeCheck, type Tree } from './read-tree.ts';

export function flatTreeIn(directory: string): Record<'data' | 'entries' | 'rest', string> {
  return {
    /** The blobs. Each starts at a block, so that a file system can share it with the copies. */
    data: join(directory, 'data'),
    /** What to make, in the format that unpack.c describes. */
    entries: join(directory, 'entries'),
    /** The entries to which such a copy is not true: those with owners, set-id bits or closed modes, and an overlay's. */
    rest: join(directory, 'rest.json'),
  };
}

export async function flattenTree(blobs: BlobReader, tree: Tree, directory: string): Promise<void> {
  const paths = flatTreeIn(directory);
  const rest: TreeEntry[] = [];
  const earlierNameOf = hardLinkFinder();
  let dataBytes = 0;

  async function* records(data: FileHandle): AsyncGenerator<string, void> {
    for await (const { entries, groups } of listingsOf(blobs, tree)) {
      const earlierNames = new Map(entries.map((entry) => [entry, earlierNameOf(entry)]));
      const [starts, offsets] = [new Map<FileGroup, number>(), new Map<TreeEntry, number>()];
      for (const group of groups.filter(({ files }) => !files.every((file) => earlierNames.get(file)))) {
        starts.set(group, dataBytes);
        for (const file of group.files) offsets.set(file, dataBytes + (file.pack?.[1] ?? 0));
        dataBytes += Math.ceil(group.bytes / DISK_BLOCK_BYTES) * DISK_BLOCK_BYTES;
      }
      await forEachAtOnce(starts, ([group, start]) => writeAt(data, start, piecesOf(blobs, tree, group)));
      rest.push(...entries.filter((entry) => !isPlain(entry)));
      yield entries.map((entry) => recordOf(entry, offsets.get(entry), earlierNames.get(entry))).join('');
    }
  }

  await mkdir(directory);
  const data = await open(paths.data, 'wx');
  await writeFile(paths.entries, records(data)).finally(() => data.close());
  await writeFile(paths.rest, JSON.stringify(rest));
}

/** Given each entry in order, it answers a hard link with the path at which its file came first. */
function hardLinkFinder(): (entry: TreeEntry) => string | undefined {
  const firstNames = new Map<string, string>();
  return (entry) => {
    if (entry.type !== 'file' || entry.hardLink === undefined) return undefined;
    const key = `${entry.hardLink} ${entry.sha256}`;
    const first = firstNames.get(key);
    if (!first) firstNames.set(key, entry.path);
    return first;
  };
}

function openModeOf({ type, mode }: TreeEntry): number {
  return (mode & 0o777) | (type === 'directory' ? 0o500 : 0o400);
}

function isPlain(entry: TreeEntry): boolean {
  return openModeOf(entry) === entry.mode && !entry.owner && entry.type !== 'whiteout' && !('opaque' in entry);
}

function recordOf(entry: TreeEntry, offset = 0, earlierName?: string): string {
  const [seconds, nanoseconds] = toTimespec(parseFileTime(entry.modifiedAt) ?? 0n);
  const record = (type: string, bytes: number, target = ''): string =>
    `${type} ${openModeOf(entry)} ${seconds} ${nanoseconds} ${offset} ${bytes}\0${entry.path}\0${target}\0`;
  switch (entry.type) {
    case 'file':
      return earlierName ? record('h', 0, earlierName) : record('f', entry.bytes);
    case 'directory':
      return record('d', 0);
    case 'link':
      return record('l', 0, entry.target);
    case 'whiteout':
      return '';
  }
}

async function* piecesOf(blobs: BlobReader, tree: Tree, group: FileGroup): AsyncGenerator<Buffer, void> {
  const check = sizeCheck(tree.ref, group);
  if (!group.files[0]?.pack) return yield* blobs.read(group.ref, check);
  const pack = await readWhole(blobs, group.ref, check);
  for (const file of group.files) packedBytesOf(tree.ref, file, pack);
  yield pack;
}

async function writeAt(file: FileHandle, start: number, pieces: AsyncIterable<Buffer>): Promise<void> {
  let position = start;
  for await (const piece of pieces) {
    // A write that fills the disk is cut short, and only the next one fails.
    for (let done = 0; done < piece.length; )
      done += (await file.write(piece, done, piece.length - done, position + done)).bytesWritten;
    position += piece.length;
  }
}
