import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { ExecfleetError, formatBytes, TRANSFER_BOUNDS } from '@execfleet/protocol';
import { DISK_BLOCK_BYTES } from '../trees/format.ts';

interface Entry {
  path: string;
  bytes: number;
  users: number;
  made: Promise<void>;
}

export interface CacheConfig {
  /** It must be empty, and this process's alone. */
  directory: string;
  maxBytes: number;
  /** Removes a file or a directory, whatever its modes. */
  remove(path: string): Promise<void>;
}

/** A file or directory in the cache, which stays until it is released. */
export interface Cached {
  path: string;
  bytes: number;
  release(): void;
}

/** Files and directories that are made once, and removed when room is needed, the least recently used first. */
export class DiskCache {
  readonly directory: string;
  readonly maxBytes: number;
  readonly #remove: CacheConfig['remove'];
  readonly #entries = new Map<string, Entry>();
  /** In the order in which their last users released them. */
  readonly #unused = new Map<string, Entry>();
  #removals: Promise<unknown> = Promise.resolve();
  #bytes = 0;

  constructor({ directory, maxBytes, remove }: CacheConfig) {
    this.directory = directory;
    this.maxBytes = maxBytes;
    this.#remove = remove;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Callers that want the same key at the same time share one call of `make`, which must `reserve` what it is about to write. */
  async take(key: string, make: (path: string, reserve: (bytes: number) => void) => Promise<void>): Promise<Cached> {
    const entry = this.#entries.get(key) ?? this.#add(key, make);
    entry.users++;
    this.#unused.delete(key);
    await entry.made;
    const release = (): void => {
      if (--entry.users === 0) this.#unused.set(key, entry);
      this.#trim();
    };
    return { path: entry.path, bytes: entry.bytes, release };
  }

  /** What a job could bring inline is never refused, however small the cache. It is evicted once it has been used. */
  checkFits(bytes: number): void {
    if (bytes <= Math.max(this.maxBytes, TRANSFER_BOUNDS.bytes)) return;
    const message = `the job needs ${formatBytes(bytes)} of the worker's blob cache, which holds ${formatBytes(this.maxBytes)}; raise --blob-cache`;
    throw new ExecfleetError('too_large', message, { tooLarge: true });
  }

  /** Counts bytes that others keep in the directory, or with a negative number stops counting them. */
  charge(bytes: number): void {
    this.#bytes += bytes;
    this.#trim();
  }

  /** Resolves once what has been evicted so far is off the disk. */
  async settled(): Promise<void> {
    await this.#removals;
  }

  #add(key: string, make: Parameters<DiskCache['take']>[1]): Entry {
    const entry: Entry = { path: join(this.directory, randomUUID()), bytes: 0, users: 0, made: Promise.resolve() };
    const reserve = (bytes: number): void => {
      this.checkFits(entry.bytes + bytes);
      entry.bytes += bytes;
      this.charge(bytes);
    };
    this.#entries.set(key, entry);
    this.#bytes += DISK_BLOCK_BYTES;
    entry.made = make(entry.path, reserve).catch((error: unknown) => {
      this.#drop(key, entry);
      throw error;
    });
    return entry;
  }

  #trim(): void {
    for (const [key, entry] of this.#unused) {
      if (this.#bytes <= this.maxBytes) return;
      this.#drop(key, entry);
    }
  }

  #drop(key: string, { path, bytes }: Entry): void {
    this.#entries.delete(key);
    this.#unused.delete(key);
    this.#bytes -= bytes + DISK_BLOCK_BYTES;
    this.#removals = this.#removals.then(() => this.#remove(path)).catch(() => {});
  }
}
