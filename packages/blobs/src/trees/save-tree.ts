// Writes a tree into a local directory: a user's, or one in a worker's cache.
import { lchownSync, lstatSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { pacer } from '@execfleet/runtime';
import { forEachAtOnce } from '../at-once.ts';
import { type BlobReader, readWhole } from '../blobs.ts';
import {
  ensureDirectory,
  isExecutable,
  localPath,
  modeWith,
  replaceEntry,
  setMode,
  setTime,
  wrongFileType,
} from '../local-files.ts';
import type { TreeEntry, TreeFile } from './format.ts';
import { bytesInPack, type FileGroup, listingsOf, sizeCheck, type Tree } from './read-tree.ts';

export interface SaveOptions {
  /** The directory is empty, and nobody looks at it until it is complete. */
  isPrivate?: boolean;
  /** The user and group to give everything to. */
  owner?: number;
  /** Writes a blob to a new file, if there is a quicker way than to read it. */
  copy?(ref: string, checkSize: (bytes: number) => void, file: string): Promise<void>;
}

export interface SavedTree {
  files: number;
  bytes: number;
  /** Files in which a secret was overwritten. None of them replaces a local file. */
  masked: string[];
}

/** Removes nothing. A file that is replaced keeps its mode. Set-id bits are never set. */
export async function saveTree(
  blobs: BlobReader,
  tree: Tree,
  directory: string,
  { isPrivate, owner, copy = copyFrom(blobs) }: SaveOptions = {},
): Promise<SavedTree> {
  const saved: SavedTree = { files: 0, bytes: 0, masked: [] };
  const [links, directories] = [[] as Extract<TreeEntry, { type: 'link' }>[], [] as TreeEntry[]];
  const pace = pacer();

  function finish(local: string, { type, modifiedAt }: TreeEntry, mode: number): void {
    if (owner !== undefined) lchownSync(local, owner, owner);
    if (type !== 'link') setMode(local, mode & 0o777);
    setTime(local, modifiedAt);
  }

  async function place(entry: TreeEntry, make: (local: string) => unknown): Promise<boolean> {
    if (pace.isDue()) await pace.pause();
    const local = localPath(directory, entry.path);
    const old = isPrivate ? undefined : lstatSync(local, { throwIfNoEntry: false });
    if (old && !old.isFile() && !old.isSymbolicLink()) throw wrongFileType(local, 'a regular file or a link');
    if (old && entry.type === 'file' && entry.masked) return false;
    const write = async (fresh: string): Promise<void> => {
      await make(fresh);
      finish(fresh, entry, old?.isFile() ? modeWith(old.mode, isExecutable(entry.mode)) : entry.mode);
    };
    await (isPrivate ? write(local) : replaceEntry(local, write));
    return true;
  }

  async function saveFile(file: TreeFile, make: (local: string) => unknown): Promise<void> {
    if (file.masked) saved.masked.push(file.path);
    if (!(await place(file, make))) return;
    saved.files++;
    saved.bytes += file.bytes;
  }

  const saveSmall = (file: TreeFile, pack?: Buffer): Promise<void> =>
    saveFile(file, (local) => writeFileSync(local, bytesInPack(tree.ref, file, pack), { flag: 'wx', mode: 0o600 }));

  async function saveGroup(group: FileGroup): Promise<void> {
    const check = sizeCheck(tree.ref, group);
    let pack: Buffer | undefined;
    for (const file of group.files) {
      if (!file.pack) return saveFile(file, (local) => copy(group.ref, check, local));
      pack ??= await readWhole(blobs, group.ref, check);
      await saveSmall(file, pack);
    }
  }

  mkdirSync(directory, { recursive: true });
  for await (const { entries, groups } of listingsOf(blobs, tree)) {
    for (const entry of entries) {
      if (entry.type === 'link') links.push(entry);
      if (entry.type === 'file' && entry.bytes === 0) await saveSmall(entry);
      if (entry.type !== 'directory') continue;
      if (pace.isDue()) await pace.pause();
      const local = localPath(directory, entry.path);
      const old = ensureDirectory(local);
      if (old && (old.mode & 0o700) !== 0o700) setMode(local, old.mode | 0o700);
      directories.push(old ? { ...entry, mode: old.mode } : entry);
    }
    await forEachAtOnce(groups, saveGroup);
  }
  // Links come last, so that nothing is written through one, even where a file system ignores the case of names.
  for (const entry of links) await place(entry, (local) => symlinkSync(entry.target, local));
  for (const entry of directories.reverse()) {
    if (pace.isDue()) await pace.pause();
    finish(localPath(directory, entry.path), entry, entry.mode);
  }
  return saved;
}

function copyFrom(blobs: BlobReader): NonNullable<SaveOptions['copy']> {
  return (ref, checkSize, file) => writeFile(file, blobs.read(ref, checkSize), { flag: 'wx', mode: 0o600 });
}
