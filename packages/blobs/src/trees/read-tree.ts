// Anyone may write a tree, so each reader checks it: no path leaves the tree, or leads through one of its links.
import { ExecfleetError, isNewerFormat, newerFormat, quote, refOf, sha256 } from '@execfleet/protocol';
import type { z } from 'zod';
import { type BlobReader, readWhole } from '../blobs.ts';
import {
  listingSchema,
  rootSchema,
  TREE_BOUNDS,
  type TreeEntry,
  type TreeFile,
  type TreeRoot,
  TreeTotals,
} from './format.ts';

export interface Tree extends TreeRoot {
  ref: string;
}

/** One blob, and the files whose bytes it holds, in their order. */
export interface FileGroup {
  ref: string;
  bytes: number;
  files: TreeFile[];
}

export interface Listing {
  ref: string;
  entries: TreeEntry[];
  /** An empty file is in none of these. */
  groups: FileGroup[];
}

export async function readRoot(blobs: BlobReader, ref: string): Promise<Tree> {
  return { ...(await readJson(blobs, ref, ref, rootSchema)), ref };
}

/** Reads a tree as files for a job or a user. A snapshot's files are not masked, so one with secrets is refused. */
export async function openTree(blobs: BlobReader, ref: string): Promise<Tree> {
  const tree = await readRoot(blobs, ref);
  if (!tree.workspace?.secrets.length) return tree;
  const message = `the snapshot ${ref} may hold secrets, so it can only be restored; download the workspace instead`;
  throw new ExecfleetError('unreadable', message);
}

export async function* listingsOf(blobs: BlobReader, tree: Tree): AsyncGenerator<Listing, void> {
  const totals = new TreeTotals();
  const open = [{ prefix: '', lastName: '' }];
  function checkPlace({ path, type }: TreeEntry): void {
    const at = path.lastIndexOf('/') + 1;
    const [prefix, name] = [path.slice(0, at), path.slice(at)];
    while (open.length > 0 && open.at(-1)?.prefix !== prefix) open.pop();
    const parent = open.at(-1);
    if (!parent || name <= parent.lastName || /^\.\.?$|\0/.test(name) || !name.isWellFormed())
      throw notATree(tree.ref, `${quote(path)} is out of place`);
    parent.lastName = name;
    if (type === 'directory') open.push({ prefix: `${path}/`, lastName: '' });
  }

  for (const ref of tree.listings) {
    const entries = await readJson(blobs, tree.ref, ref, listingSchema);
    for (const entry of entries) {
      checkPlace(entry);
      totals.add(entry);
      if (entry.type === 'link' && entry.target.includes('\0')) throw notATree(tree.ref, 'a link has a NUL');
    }
    if (entries.length === 0) throw notATree(tree.ref, 'it has an empty listing');
    if (totals.entries > tree.entries || totals.bytes > tree.bytes)
      throw notATree(tree.ref, 'it is larger than it says');
    yield { ref, entries, groups: groupsOf(tree.ref, entries) };
  }
}

/** For `onSize`. A blob that is larger than its files could make a small tree cost any amount of reading. */
export function sizeCheck(tree: string, group: Omit<FileGroup, 'files'>): (bytes: number) => void {
  return (bytes) => {
    if (bytes !== group.bytes) throw notATree(tree, `the blob ${group.ref} is not the size of its files`);
  };
}

/** For a small file or an empty one. Throws unless the bytes match the file's own digest. */
export function bytesInPack(tree: string, file: TreeFile, pack: Buffer = Buffer.alloc(0)): Buffer {
  const start = file.pack?.[1] ?? 0;
  const data = pack.subarray(start, start + file.bytes);
  if (sha256(data) !== file.sha256) throw notATree(tree, `${quote(file.path)} does not match its digest`);
  return data;
}

export function notATree(ref: string, problem: string): ExecfleetError {
  return new ExecfleetError('invalid_args', `${ref} is not a valid tree: ${problem}`);
}

function groupsOf(tree: string, entries: TreeEntry[]): FileGroup[] {
  const groups: FileGroup[] = [];
  let pack: FileGroup | undefined;
  for (const file of entries) {
    if (file.type !== 'file' || file.bytes === 0) continue;
    if (!file.pack) {
      groups.push({ ref: refOf(file.sha256), bytes: file.bytes, files: [file] });
      continue;
    }
    const [ref, offset] = file.pack;
    if (offset === 0) {
      pack = { ref, bytes: 0, files: [] };
      groups.push(pack);
    }
    if (pack?.ref !== ref || pack.bytes !== offset || offset + file.bytes > TREE_BOUNDS.partBytes)
      throw notATree(tree, `${quote(file.path)} is out of place in its pack`);
    pack.files.push(file);
    pack.bytes += file.bytes;
  }
  return groups;
}

async function readJson<Schema extends z.ZodType>(
  blobs: BlobReader,
  tree: string,
  ref: string,
  schema: Schema,
): Promise<z.output<Schema>> {
  const data = await readWhole(blobs, ref, (bytes) => {
    if (bytes > TREE_BOUNDS.partBytes) throw notATree(tree, 'it is a large file');
  });
  let json: unknown;
  try {
    json = JSON.parse(data.toString());
    return schema.parse(json);
  } catch {
    throw isNewerFormat(json) ? newerFormat(`the tree ${tree}`) : notATree(tree, 'it does not have the format of one');
  }
}
