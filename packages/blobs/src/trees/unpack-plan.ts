// A tree that has been checked, in the form from which the launcher's unpack.c makes any number of copies.
import { mkdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseFileTime, toTimespec } from '@execfleet/protocol';
import type { BlobReader } from '../blobs.ts';
import type { TreeEntry } from './format.ts';
import { type FileGroup, listingsOf, type Tree } from './read-tree.ts';

const [RECORDS, DETAILS] = ['records', 'details.json'];
const NEXT_BLOB = 'b 0 0 0 0 0\0\0\0';

export interface UnpackPlan {
  /** The path of a file that says what to make, in the format that unpack.c describes. */
  records: string;
  /** In the order in which the records need them. */
  blobs: Omit<FileGroup, 'files'>[];
  /** The entries to which such a copy is not true: those with owners, set-id bits or closed modes, and an overlay's. */
  rest: TreeEntry[];
}

export async function readUnpackPlan(directory: string): Promise<UnpackPlan> {
  return { ...JSON.parse(await readFile(join(directory, DETAILS), 'utf8')), records: join(directory, RECORDS) };
}

/** Makes the directory, and resolves to the size of its files. */
export async function writeUnpackPlan(reader: BlobReader, tree: Tree, directory: string): Promise<number> {
  const { blobs, rest }: Omit<UnpackPlan, 'records'> = { blobs: [], rest: [] };
  const earlierNameOf = hardLinkFinder();

  async function* records(): AsyncGenerator<string, void> {
    for await (const { entries, groups } of listingsOf(reader, tree)) {
      const hardLinks = new Map<TreeEntry, string>();
      let text = '';
      for (const entry of entries) {
        const earlierName = earlierNameOf(entry);
        if (earlierName) hardLinks.set(entry, earlierName);
        else if (entry.type === 'directory') text += recordOf('d', entry);
        else if (entry.type === 'link') text += recordOf('l', entry, entry.target);
        else if (entry.type === 'file' && entry.bytes === 0) text += recordOf('f', entry);
        if (!isPlain(entry)) rest.push(entry);
      }
      for (const { files, ...blob } of groups) {
        const own = files.filter((file) => !hardLinks.has(file));
        if (own.length === 0) continue;
        blobs.push(blob);
        text += NEXT_BLOB + own.map((file) => recordOf('f', file)).join('');
      }
      yield text + [...hardLinks].map(([entry, earlierName]) => recordOf('h', entry, earlierName)).join('');
    }
  }

  await mkdir(directory);
  await writeFile(join(directory, RECORDS), records());
  const details = JSON.stringify({ blobs, rest });
  await writeFile(join(directory, DETAILS), details);
  return (await stat(join(directory, RECORDS))).size + details.length;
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

function recordOf(type: 'd' | 'f' | 'h' | 'l', entry: TreeEntry, target = ''): string {
  const [seconds, nanoseconds] = toTimespec(parseFileTime(entry.modifiedAt) ?? 0n);
  const [offset, bytes] = entry.type === 'file' ? [entry.pack?.[1] ?? 0, entry.bytes] : [0, 0];
  return `${type} ${openModeOf(entry)} ${seconds} ${nanoseconds} ${offset} ${bytes}\0${entry.path}\0${target}\0`;
}
