import { existsSync, mkdirSync, mkdtempSync, statfsSync } from 'node:fs';
import { rm, rmdir } from 'node:fs/promises';
import { join } from 'node:path';
import { type Cached, CachedBlobs, DiskCache } from '@execfleet/blobs';
import { ExecfleetError, errnoOf, isExecfleetError, type JobError, messageOf, noBlobStore } from '@execfleet/protocol';
import { type Defer, pacer, unlessAborted } from '@execfleet/runtime';
import { type DiskLayer, removeTree, type Sandbox } from '@execfleet/sandbox';
import type { Store } from '@execfleet/store';

/** An overlay's changes cannot be kept on an overlay or on NFS, and gain nothing from another tmpfs. */
const UNFIT_FOR_LAYERS = { overlay: 0x794c7630, nfs: 0x6969, tmpfs: 0x01021994 };

/** A worker's way to the blob store. */
export interface WorkerBlobs {
  cache: DiskCache;
  /** Whether the cache's file system can hold a job's changes to its inputs. */
  holdsLayers: boolean;
  of(subject: string): CachedBlobs;
}

/** The cache lasts as long as the worker, since nothing vouches for files that it finds there. */
export async function openWorkerBlobs(
  store: Store,
  { isolation }: Sandbox,
  { nodeDirectory, maxBytes }: { nodeDirectory: string; maxBytes: number },
  defer: Defer,
): Promise<WorkerBlobs> {
  await store.requireOneStore();
  const directory = join(nodeDirectory, 'cache');
  if (existsSync(directory)) await removeTree(directory);
  mkdirSync(directory, 0o700);
  const remove = (path: string): Promise<void> => rm(path, { force: true }).catch(() => removeTree(path));
  const cache = new DiskCache({ directory, maxBytes, remove });
  // Most temporary fleets leave it empty, and need not start a process to remove it.
  defer(() => cache.settled().then(() => rmdir(directory).catch(() => removeTree(directory))));
  const owner = process.geteuid?.() === 0 ? isolation.uid : undefined;
  return {
    cache,
    holdsLayers: holdsLayers(directory),
    of: (subject) => new CachedBlobs(cache, store.blobs(subject), subject, owner),
  };
}

export function holdsLayers(directory: string): boolean {
  return !Object.values(UNFIT_FOR_LAYERS).includes(statfsSync(directory).type);
}

export function requireBlobs({ blobs }: { blobs: WorkerBlobs | undefined }): WorkerBlobs {
  if (blobs) return blobs;
  throw noBlobStore('the worker');
}

/** Resolves to the path of an entry, which stays in the cache until the job has ended. */
export type HoldInCache = (take: () => Promise<Cached>) => Promise<string>;

/**
 * A fetch goes on when its job is stopped, since other jobs may be waiting for it too. The job gets its result at once,
 * but keeps its slot until then, or cancels could start any number of fetches.
 */
export function holdInCache(defer: Defer, signal: AbortSignal): HoldInCache {
  const held: Promise<Cached | undefined>[] = [];
  async function releaseAll(): Promise<void> {
    const pace = pacer();
    for (const taken of held.toReversed()) {
      (await taken)?.release();
      if (pace.isDue()) await pace.pause();
    }
  }
  return async (take) => {
    signal.throwIfAborted();
    const taking = take();
    if (held.push(taking.catch(() => undefined)) === 1) defer(releaseAll);
    return (await unlessAborted(taking, signal)).path;
  };
}

/** It is removed once the job has its result. */
export function newLayerInCache({ cache }: WorkerBlobs, defer: Defer): DiskLayer {
  const directory = mkdtempSync(join(cache.directory, 'layer-'));
  defer(() => removeTree(directory));
  return { directory };
}

/** Whatever has gone wrong in moving a job's bytes, as the error of its result. */
export function transferFault(error: unknown): JobError {
  if (isExecfleetError(error)) return error.toJSON();
  const isFull = ['ENOSPC', 'EDQUOT'].includes(errnoOf(error) ?? '');
  // A system error's message has the worker's own paths in it.
  const reason = isFull ? "the worker's disk is full" : (errnoOf(error) ?? messageOf(error));
  return new ExecfleetError('unavailable', `the job's files could not be moved: ${reason}`).toJSON();
}
