// A tree that has been checked, in the form from which the launcher's unpack.c makes any number of copies.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseFileTime, toTimespec } from '@execfleet/protocol';
import { forEachAtOnce } from '../at-once.ts';
import { type BlobReader, readWhole } from '../blobs.ts';
import type { TreeEntry } from './format.ts';
import { bytesInPack, type FileGroup, type Listing, listingsOf, sizeCheck, type Tree } from './read-tree.ts';

const [RECORDS, DETAILS] = ['records', 'details.json'];

export interface UnpackPlan {
  /** The path of a file that says what to make, in the format that unpack.c describes. */
  records: string;
  /** Each once, in the order in which the records first need them. */
  blobs: Omit<FileGroup, 'files'>[];
  /** The entries to which such a copy is not true: those with owners, set-id bits or closed modes, and an overlay's. */
  rest: TreeEntry[];
}

export async function readUnpackPlan(directory: string): Promise<UnpackPlan> {
  return { ...JSON.parse(await readFile(join(directory, DETAILS), 'utf8')), records: join(directory, RECORDS) };
}

/** Makes the directory. `reserve` is told of each piece of its files before that is written. */
export async function writeUnpackPlan(
  reader: BlobReader,
  tree: Tree,
  directory: string,
  reserve: (bytes: number) => void,
): Promise<void> {
  const { blobs, rest }: Omit<UnpackPlan, 'records'> = { blobs: [], rest: [] };
  const blobNumbers = new Map<string, number>();
  const earlierNameOf = hardLinkFinder();

  function numberOf({ ref, bytes }: FileGroup): number {
    const number = blobNumbers.get(`${ref} ${bytes}`) ?? blobs.push({ ref, bytes }) - 1;
    blobNumbers.set(`${ref} ${bytes}`, number);
    return number;
  }

  function recordsOf({ entries, groups }: Listing): string {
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
    for (const group of groups) {
      const records = group.files.flatMap((file) => (hardLinks.has(file) ? [] : recordOf('f', file)));
      if (records.length > 0) text += `b 0 0 0 ${numberOf(group)} 0\0\0\0${records.join('')}`;
    }
    return text + [...hardLinks].map(([entry, earlierName]) => recordOf('h', entry, earlierName)).join('');
  }

  function reserved(text: string): string {
    reserve(Buffer.byteLength(text));
    return text;
  }

  async function* records(): AsyncGenerator<string, void> {
    for await (const listing of listingsOf(reader, tree)) {
      // Only a worker can make a snapshot, and it takes the digests from the very bytes that it packs.
      if (!tree.workspace) await checkSmallFiles(reader, tree, listing);
      yield reserved(recordsOf(listing));
    }
  }

  await mkdir(directory);
  await writeFile(join(directory, RECORDS), records());
  await writeFile(join(directory, DETAILS), reserved(JSON.stringify({ blobs, rest })));
}

async function checkSmallFiles(reader: BlobReader, { ref }: Tree, { entries, groups }: Listing): Promise<void> {
  for (const entry of entries) if (entry.type === 'file' && entry.bytes === 0) bytesInPack(ref, entry);
  const packs = groups.filter(({ files }) => files[0]?.pack);
  await forEachAtOnce(packs, async (group) => {
    const pack = await readWhole(reader, group.ref, sizeCheck(ref, group));
    for (const file of group.files) bytesInPack(ref, file, pack);
  });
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
