import { chmodSync, constants, createReadStream, lchownSync, mkdirSync } from 'node:fs';
import { copyFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type BlobFile, canonicalJson, parentsOf } from '@execfleet/protocol';
import type { BlobReader } from '../blobs.ts';
import { PIECE_BYTES, setMode, setTime } from '../local-files.ts';
import { diskBytesOf } from '../trees/format.ts';
import type { Tree } from '../trees/read-tree.ts';
import { saveTree } from '../trees/save-tree.ts';
import { writeUnpackPlan } from '../trees/unpack-plan.ts';
import type { Cached, DiskCache } from './disk-cache.ts';

/**
 * One subject's blobs, read through a worker's cache. Subjects share no entry, so the time that a job takes does not
 * tell one subject what another has. A layer is a directory that holds one input at its path, for an overlay to show.
 */
export class CachedBlobs implements BlobReader {
  readonly #cache: DiskCache;
  readonly #source: BlobReader;
  readonly #subject: string;
  readonly #owner: number | undefined;

  /** `owner` is the id that layers' files are given to, if that is not this process's own. */
  constructor(cache: DiskCache, source: BlobReader, subject: string, owner?: number) {
    this.#cache = cache;
    this.#source = source;
    this.#subject = subject;
    this.#owner = owner;
  }

  async *read(ref: string, onSize?: (bytes: number) => void): AsyncGenerator<Buffer, void> {
    const { path, release } = await this.file(ref, onSize);
    try {
      yield* createReadStream(path, { highWaterMark: PIECE_BYTES });
    } finally {
      release();
    }
  }

  /** The blob as a file that anyone may read, whose bytes have been verified. */
  async file(ref: string, onSize?: (bytes: number) => void): Promise<Cached> {
    const cached = await this.#cache.take(this.#key(ref), async (path, reserve) => {
      const pieces = this.#source.read(ref, reserve);
      await writeFile(path, pieces, { flag: 'wx' });
      chmodSync(path, 0o444);
    });
    try {
      onSize?.(cached.bytes);
      return cached;
    } catch (error) {
      cached.release();
      throw error;
    }
  }

  treeLayer(tree: Tree, path: string): Promise<Cached> {
    return this.#cache.take(this.#key([tree.ref, path]), async (layer, reserve) => {
      reserve(diskBytesOf(tree));
      this.#makeDirectories(layer, path === '.' ? [] : [...parentsOf(path), path]);
      const copy = this.#copy.bind(this);
      await saveTree(this, tree, join(layer, path), { isPrivate: true, owner: this.#owner, copy });
    });
  }

  /** A directory for `readUnpackPlan`. The blobs are cached apart from it, so a workspace's snapshots share most. */
  unpackPlan(tree: Tree): Promise<Cached> {
    return this.#cache.take(this.#key([tree.ref]), async (directory, reserve) => {
      this.#cache.checkFits(diskBytesOf(tree));
      await writeUnpackPlan(this, tree, directory, reserve);
    });
  }

  fileLayer({ blob, executable = false, modifiedAt }: BlobFile, path: string): Promise<Cached> {
    return this.#cache.take(this.#key([blob, path, executable, modifiedAt ?? null]), async (layer, reserve) => {
      const file = join(layer, path);
      this.#makeDirectories(layer, parentsOf(path));
      await this.#copy(blob, reserve, file);
      this.#give(file, executable ? 0o755 : 0o644);
      setTime(file, modifiedAt);
    });
  }

  async #copy(ref: string, onSize: (bytes: number) => void, file: string): Promise<void> {
    const { path, release } = await this.file(ref, onSize);
    await copyFile(path, file, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE).finally(release);
  }

  #makeDirectories(layer: string, paths: string[]): void {
    for (const directory of [layer, ...paths.map((path) => join(layer, path))]) {
      mkdirSync(directory);
      this.#give(directory, 0o755);
    }
  }

  #give(path: string, mode: number): void {
    if (this.#owner !== undefined) lchownSync(path, this.#owner, this.#owner);
    setMode(path, mode);
  }

  #key(what: unknown): string {
    return canonicalJson([this.#subject, what]);
  }
}
