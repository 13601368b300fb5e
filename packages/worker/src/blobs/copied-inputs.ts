import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import {
  type CachedBlobs,
  forEachAtOnce,
  isExecutable,
  listingsOf,
  mayFit,
  PIECE_BYTES,
  sizeCheck,
  sizeOfAll,
  type Tree,
} from '@execfleet/blobs';
import {
  type Content,
  contentsOf,
  ExecfleetError,
  formatBytes,
  type InputFile,
  KIB,
  type PlannedEntry,
  pathIn,
  quote,
  refOf,
  type SandboxPlan,
} from '@execfleet/protocol';
import { chunkReader } from '@execfleet/runtime';
import type { HoldInCache } from './worker-blobs.ts';

/** The bytes are in the blob `ref`, which is a pack if there is an `offset`. Without a `ref` they are in Redis. */
type Source = Content & { ref?: string; offset?: number };

/** The inputs that are written into a sandbox. Of two at one path, the one that is added later counts. */
export class CopiedInputs {
  stdin: Source | undefined;
  readonly #blobs: CachedBlobs;
  readonly #plan: SandboxPlan;
  readonly #files = new Map<string, InputFile & Source & { mode?: number }>();
  readonly #entries = new Map<string, PlannedEntry>();
  readonly #tops: string[] = [];
  readonly #sizeChecks = new Map<string, (bytes: number) => void>();
  readonly #trees: Tree[] = [];

  constructor(blobs: CachedBlobs, plan: SandboxPlan) {
    this.#blobs = blobs;
    this.#plan = plan;
  }

  addFile(path: string, file: InputFile & Source & { mode?: number }): void {
    const isInTree = this.#entries.delete(path) || this.#files.has(path);
    this.#files.set(path, isInTree ? { mode: file.executable ? 0o755 : 0o644, ...file, force: true } : file);
  }

  async addTree(top: string, tree: Tree, signal: AbortSignal): Promise<void> {
    this.#checkRoom(top, tree);
    this.#tops.push(top);
    for await (const { entries, groups } of listingsOf(this.#blobs, tree)) {
      signal.throwIfAborted();
      for (const group of groups) this.#sizeChecks.set(group.ref, sizeCheck(tree.ref, group));
      for (const entry of entries) {
        const path = pathIn(top, entry.path);
        const facts = { mode: entry.mode & 0o777, modifiedAt: entry.modifiedAt };
        if (entry.type === 'file') {
          const { bytes, sha256, masked, pack: [ref, offset] = [refOf(sha256)] } = entry;
          const executable = isExecutable(entry.mode);
          this.addFile(path, { ...facts, bytes, sha256, masked, executable, force: true, ref, offset });
        } else if (entry.type !== 'whiteout') {
          this.#files.delete(path);
          this.#entries.set(path, { ...facts, path, target: entry.type === 'link' ? entry.target : undefined });
        }
      }
    }
  }

  /** Resolves once every blob is in the cache, to the plan's fields and the bytes that go with them. */
  async fetch(
    hold: HoldInCache,
    inRedis: AsyncIterator<Buffer>,
  ): Promise<{ plan: Partial<SandboxPlan>; chunks: AsyncIterator<Buffer> }> {
    const inputs = { stdin: this.stdin, files: this.#files.size > 0 ? Object.fromEntries(this.#files) : undefined };
    const sources: Source[] = contentsOf(inputs).filter(({ bytes }) => bytes > 0);
    const paths = new Map<string, string>();
    await forEachAtOnce(new Set(sources.flatMap(({ ref }) => ref ?? [])), async (ref) =>
      paths.set(ref, await hold(() => this.#blobs.file(ref, this.#sizeChecks.get(ref)))),
    );

    const treeEntries = [...this.#entries.values()];
    const inTrees = treeEntries.flatMap(({ path, target }) => (target === undefined ? [path] : []));
    const given = this.#plan.directories;
    const directories = this.#tops.length > 0 ? [...(given ?? []), ...this.#tops, ...inTrees] : given;
    return { plan: { ...inputs, directories, treeEntries }, chunks: concatenate(sources, paths, inRedis) };
  }

  /** From the root alone, so that trees which cannot fit cost no memory. */
  #checkRoom(top: string, tree: Tree): void {
    const { quotaBytes, limits } = this.#plan;
    const { bytes, entries } = tree;
    this.#trees.push(tree);
    const room = quotaBytes ?? limits.scratchBytes;
    // Scratch space has one entry for each KiB.
    if (mayFit(sizeOfAll(this.#trees), room, quotaBytes === undefined ? KIB : undefined)) return;
    const limit = quotaBytes === undefined ? 'limits.scratchBytes' : "the workspace's quota";
    const message = `the tree at ${quote(top)} has ${formatBytes(bytes)} in ${entries} entries, and ${limit} is ${formatBytes(room)}`;
    throw new ExecfleetError('too_large', message, { field: 'files', tooLarge: true });
  }
}

async function* concatenate(
  sources: Source[],
  paths: Map<string, string>,
  inRedis: AsyncIterator<Buffer>,
): AsyncGenerator<Buffer, void> {
  const readInRedis = chunkReader(inRedis);
  let pack = { ref: '', data: Buffer.alloc(0) };
  for (const { ref, offset, bytes } of sources) {
    if (ref === undefined) {
      let left = bytes;
      for await (const piece of readInRedis(bytes)) {
        left -= piece.length;
        yield piece;
      }
      // The next blob's bytes must not take the place of those that are missing.
      if (left > 0) return;
    } else if (offset === undefined) yield* createReadStream(paths.get(ref) ?? '', { highWaterMark: PIECE_BYTES });
    else {
      if (pack.ref !== ref) pack = { ref, data: await readFile(paths.get(ref) ?? '') };
      yield pack.data.subarray(offset, offset + bytes);
    }
  }
}
