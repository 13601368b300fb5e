// The unpacked images of one host. Any number of processes may share the directory:
//   images/DIGEST.IDS/   about.json, and files/rootfs. Whoever uses the image holds a shared lock on this directory.
//   sources/HASH.json    which digest a source gave when it was last pulled
//   drafts/NAME/         an image on its way in or out, or a job's layer, locked by the process that uses it
import { randomUUID } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  statSync,
  utimesSync,
} from 'node:fs';
import { join } from 'node:path';
import { errnoOf, sha256 } from '@execfleet/protocol';
import { replaceFile, tryLock } from '@execfleet/runtime';
import { type RootAccess, type RootImage, removeTree } from '@execfleet/sandbox';
import { z } from 'zod';

export interface ImageCacheConfig {
  directory: string;
  maxBytes: number;
}

const aboutSchema = z.object({
  v: z.literal(1),
  sha256: z.string(),
  /** Where it was first pulled from. */
  source: z.string(),
  bytes: z.number(),
  env: z.record(z.string(), z.string()),
});

const sourceSchema = z.object({ sha256: z.string().regex(/^[\da-f]{64}$/), stamp: z.string().optional() });

export interface CachedImage extends z.infer<typeof aboutSchema> {
  directory: string;
  rootfs: string;
  /** When a job last used it, or 0. */
  usedAtMs: number;
}

export interface Draft {
  directory: string;
  /** Removes what is still in the draft, and gives up its lock. */
  discard(): Promise<void>;
}

export class ImageCache {
  readonly directory: string;
  readonly maxBytes: number;
  readonly root: RootAccess;

  constructor({ directory, maxBytes }: ImageCacheConfig, root: RootAccess) {
    for (const part of ['images', 'sources', 'drafts']) {
      mkdirSync(join(directory, part), { recursive: true });
      // An image's files belong to the ids that jobs have, and may be open to everyone.
      chmodSync(join(directory, part), 0o700);
    }
    this.directory = realpathSync(directory);
    this.maxBytes = maxBytes;
    this.root = root;
  }

  list(): CachedImage[] {
    return readdirSync(join(this.directory, 'images')).flatMap(
      (name) => read(join(this.directory, 'images', name)) ?? [],
    );
  }

  withDigest(digest: string): CachedImage | undefined {
    return read(this.#directoryOf(digest));
  }

  /** What the source gave when it was last pulled, unless it has a `stamp` now that it did not have then. */
  find(source: string, stamp?: string): CachedImage | undefined {
    const known = readJson(`${this.sourceFile(source)}.json`, sourceSchema);
    return known && (stamp ?? known.stamp) === known.stamp ? this.withDigest(known.sha256) : undefined;
  }

  /** Without its extension. */
  sourceFile(source: string): string {
    return join(this.directory, 'sources', sha256(source));
  }

  remember(source: string, pulled: z.infer<typeof sourceSchema>): void {
    replaceFile(`${this.sourceFile(source)}.json`, JSON.stringify(pulled));
  }

  /** Keeps every process from removing the image. Returns how to stop, or undefined if it is being removed already. */
  hold({ directory }: CachedImage): (() => void) | undefined {
    const unlock = lockDirectory(directory, { isShared: true });
    if (existsSync(directory)) return unlock;
    unlock?.();
    return undefined;
  }

  markUsed({ directory }: CachedImage): void {
    utimesSync(join(directory, 'about.json'), new Date(), new Date());
  }

  newDraft(): Draft {
    const directory = join(this.directory, 'drafts', randomUUID());
    mkdirSync(directory);
    // Shared, so that the image can be held as soon as it has its place. Another process may be sweeping the draft up.
    const unlock = lockDirectory(directory, { isShared: true });
    if (unlock && existsSync(directory))
      return { directory, discard: () => removeTree(directory, this.root).finally(unlock) };
    unlock?.();
    return this.newDraft();
  }

  /** The image as a sandbox takes it. */
  asRoot({ sha256: digest, env, rootfs }: CachedImage, name: string): RootImage {
    return { name, sha256: digest, env, rootfs, newLayer: () => this.newDraft() };
  }

  /** Gives a draft that holds the whole image its place, in one step. */
  add({ directory }: Draft, about: z.infer<typeof aboutSchema>): void {
    replaceFile(join(directory, 'about.json'), JSON.stringify(about));
    utimesSync(join(directory, 'about.json'), 0, 0);
    const place = this.#directoryOf(about.sha256);
    // A damaged entry would otherwise block this image for good.
    if (existsSync(place) && !read(place)) this.#discard(place);
    try {
      renameSync(directory, place);
    } catch (error) {
      // Another source has just given the same image.
      if (errnoOf(error) !== 'ENOTEMPTY') throw error;
    }
  }

  /**
   * Removes images until the rest take at most `maxBytes`: first those that are not `wanted`, and then those that have
   * been unused for longest. An image that is held stays. Resolves to those that it removed.
   */
  async trim(wanted: string[], maxBytes = this.maxBytes): Promise<CachedImage[]> {
    const rank = ({ directory }: CachedImage): number => Number(wanted.includes(directory));
    const images = this.list().sort((one, other) => rank(one) - rank(other) || one.usedAtMs - other.usedAtMs);
    let excess = images.reduce((sum, { bytes }) => sum + bytes, 0) - maxBytes;
    const removed: CachedImage[] = [];
    for (const image of images) {
      const unlock = excess > 0 ? lockDirectory(image.directory) : undefined;
      if (!unlock) continue;
      if (existsSync(image.directory)) this.#discard(image.directory);
      unlock();
      excess -= image.bytes;
      removed.push(image);
    }
    await this.#sweep();
    return removed;
  }

  #discard(directory: string): void {
    renameSync(directory, join(this.directory, 'drafts', randomUUID()));
  }

  /** Deletes the drafts that nobody holds: removed images, and pulls that were killed. */
  async #sweep(): Promise<void> {
    for (const name of readdirSync(join(this.directory, 'drafts'))) {
      const draft = join(this.directory, 'drafts', name);
      const unlock = lockDirectory(draft);
      if (unlock) await removeTree(draft, this.root).finally(unlock);
    }
  }

  #directoryOf(digest: string): string {
    return join(this.directory, 'images', `${digest}.${this.root.idsName}`);
  }
}

/** Undefined too if the directory has gone. */
function lockDirectory(directory: string, options?: { isShared: boolean }): (() => void) | undefined {
  try {
    return tryLock(directory, 'r', options);
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

function read(directory: string): CachedImage | undefined {
  const file = join(directory, 'about.json');
  const about = readJson(file, aboutSchema);
  const usedAtMs = statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return about && { ...about, directory, rootfs: join(directory, 'files/rootfs'), usedAtMs };
}

function readJson<Schema extends z.ZodType>(file: string, schema: Schema): z.output<Schema> | undefined {
  try {
    return schema.parse(JSON.parse(readFileSync(file, 'utf8')));
  } catch {
    return undefined;
  }
}
