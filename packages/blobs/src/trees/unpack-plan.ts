// A tree that has been checked, in the form from which the launcher's unpack.c makes any number of copies.
import { appendFile, mkdir, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseFileTime, toTimespec } from '@execfleet/protocol';
import { forEachAtOnce } from '../at-once.ts';
import { type BlobReader, readWhole } from '../blobs.ts';
import { DISK_BLOCK_BYTES, type TreeEntry } from './format.ts';
import { bytesInPack, type FileGroup, type Listing, listingsOf, sizeCheck, type Tree } from './read-tree.ts';

const RECORDS = 'records';

export interface UnpackPlan {
  /** The path of a file that says what to make, in the format that unpack.c describes. */
  records: string;
  /** Each once, in the order in which the records first need them. */
  blobs: Omit<FileGroup, 'files'>[];
  /** The entries to which such a copy is not true: those with owners, set-id bits or closed modes, and an overlay's. */
  rest: TreeEntry[];
}

/** What one listing adds to a plan. Each is a file of its own, named by its number, so that no tree has to be parsed in one turn. */
type Details = Omit<UnpackPlan, 'records'>;

export async function readUnpackPlan(directory: string): Promise<UnpackPlan> {
  const plan: UnpackPlan = { records: join(directory, RECORDS), blobs: [], rest: [] };
  const listings = (await readdir(directory)).filter((name) => name !== RECORDS).length;
  for (let number = 0; number < listings; number++) {
    const { blobs, rest }: Details = JSON.parse(await readFile(join(directory, String(number)), 'utf8'));
    plan.blobs.push(...blobs);
    plan.rest.push(...rest);
  }
  return plan;
}

/** Makes the directory. `reserve` is told of each piece of its files before that is written. */
export async function writeUnpackPlan(
  reader: BlobReader,
  tree: Tree,
  directory: string,
  reserve: (bytes: number) => void,
): Promise<void> {
  function append(name: string, text: string): Promise<void> {
    reserve(Buffer.byteLength(text));
    return appendFile(join(directory, name), text);
  }

  const planListing = listingPlanner();
  await mkdir(directory);
  await append(RECORDS, '');
  let number = 0;
  for await (const listing of listingsOf(reader, tree)) {
    // A root with a workspace is a worker's, which takes the digests from the very bytes that it packs.
    if (!tree.workspace) await checkSmallFiles(reader, tree, listing);
    const { records, ...details } = planListing(listing);
    await append(RECORDS, records);
    // A client's tree can have thousands of listings, and each file takes a block however short it is.
    reserve(DISK_BLOCK_BYTES);
    await append(String(number++), JSON.stringify(details));
  }
}

/** Takes a tree's listings in order. */
function listingPlanner(): (listing: Listing) => Details & { records: string } {
  const blobNumbers = new Map<string, number>();
  const earlierNameOf = hardLinkFinder();
  return ({ entries, groups }) => {
    const hardLinks = new Map<TreeEntry, string>();
    const blobs: Details['blobs'] = [];
    let records = '';
    for (const entry of entries) {
      const earlierName = earlierNameOf(entry);
      if (earlierName) hardLinks.set(entry, earlierName);
      else if (entry.type === 'directory') records += recordOf('d', entry);
      else if (entry.type === 'link') records += recordOf('l', entry, entry.target);
      else if (entry.type === 'file' && entry.bytes === 0) records += recordOf('f', entry);
    }
    for (const { files, ...blob } of groups) {
      const [key, own] = [`${blob.ref} ${blob.bytes}`, files.filter((file) => !hardLinks.has(file))];
      if (own.length === 0) continue;
      if (!blobNumbers.has(key)) {
        blobNumbers.set(key, blobNumbers.size);
        blobs.push(blob);
      }
      records += `b 0 0 0 ${blobNumbers.get(key)} 0\0\0\0${own.map((file) => recordOf('f', file)).join('')}`;
    }
    for (const [entry, earlierName] of hardLinks) records += recordOf('h', entry, earlierName);
    return { records, blobs, rest: entries.filter((entry) => !isPlain(entry)) };
  };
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
