// Takes an image from its source into the cache: fetch, unpack, and then one rename.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { ExecfleetError, formatRoughBytes, messageOf, printable } from '@execfleet/protocol';
import { startPeriodicTask, tryLock } from '@execfleet/runtime';
import { removeTree } from '@execfleet/sandbox';
import type { CachedImage, Draft, ImageCache } from './cache.ts';
import { fetchImage, tooLarge } from './fetch.ts';
import { filesUnder } from './files-under.ts';
import { readLayout } from './layout.ts';
import { missingPrograms, runProgram } from './programs.ts';
import { stampOf } from './stamp.ts';
import { unpackImage } from './unpack.ts';

const POLL_MS = 500;
/** A registry that has sent nothing for this long is given up. */
const STALLED_MS = 300_000;

export interface PullOptions {
  signal: AbortSignal;
  onProgress(text: string): void;
}

/** Asks the source for its image, and unpacks that unless the cache has it. The caller must release the image. */
export async function pullImage(
  cache: ImageCache,
  source: string,
  options: PullOptions,
): Promise<{ image: CachedImage; release(): void }> {
  let unlock: (() => void) | undefined;
  let draft: Draft | undefined;
  try {
    unlock = await lockSource(cache, source, options);
    draft = cache.newDraft();
    const stamp = await stampOf(source);
    const sha256 = await fillDraft(cache, draft, source, stamp, options);
    const image = cache.withDigest(sha256);
    const release = image && cache.hold(image);
    if (!image || !release) throw new Error('another process has just removed it from the cache');
    cache.remember(source, { sha256, stamp });
    return { image, release };
  } catch (error) {
    options.signal.throwIfAborted();
    throw new ExecfleetError('sandbox_unavailable', printable(`cannot pull ${source}: ${messageOf(error)}`), {
      field: 'image',
    });
  } finally {
    await Promise.resolve(draft?.discard()).finally(unlock);
  }
}

async function lockSource(cache: ImageCache, source: string, { signal, onProgress }: PullOptions): Promise<() => void> {
  for (let tries = 0; ; tries++) {
    const unlock = tryLock(`${cache.sourceFile(source)}.lock`);
    if (unlock) return unlock;
    if (tries === 0) onProgress('waiting for another process that is pulling it');
    await delay(POLL_MS, undefined, { signal });
  }
}

/** Resolves to the image's digest, once the cache has that. */
async function fillDraft(
  cache: ImageCache,
  draft: Draft,
  source: string,
  stamp: string | undefined,
  options: PullOptions,
): Promise<string> {
  const unchanged = stamp && cache.find(source, stamp);
  if (unchanged) return unchanged.sha256;
  const missing = missingPrograms();
  if (missing) throw new Error(missing);

  const fetched = join(draft.directory, 'fetched');
  const layout = join(fetched, 'layout');
  const sha256 = await fetchWithinBound(cache, source, fetched, options);
  if (stamp !== (await stampOf(source))) throw new Error('it changed while it was being read');
  if (cache.withDigest(sha256)) return sha256;

  const { env, layers } = await readLayout(layout);
  const { signal } = options;
  await runProgram(['chmod', '-R', 'a+rX', layout], signal);
  const place = { layout, layers, directory: join(draft.directory, 'files'), maxBytes: cache.maxBytes };
  const bytes = await unpackImage(cache.root, { ...place, ...options });
  await removeTree(fetched);
  // Or after a loss of power the image could have its place, and files that are empty.
  await runProgram(['sync', '--file-system', draft.directory], signal);
  cache.add(draft, { v: 1, sha256, source, bytes, env });
  return sha256;
}

/** A manifest may understate its sizes, and an archive may be compressed, so what arrives is measured too. */
async function fetchWithinBound(
  cache: ImageCache,
  source: string,
  fetched: string,
  { signal, onProgress }: PullOptions,
): Promise<string> {
  const { maxBytes } = cache;
  const [layout, temporary] = [join(fetched, 'layout'), join(fetched, 'temporary')];
  mkdirSync(temporary, { recursive: true });
  const stopping = new AbortController();
  let [expected, last] = ['', { bytes: 0, at: performance.now() }];

  async function measure(): Promise<void> {
    const [bytes, unpackedArchive] = [await bytesUnder(layout), await bytesUnder(temporary)];
    if (Math.max(bytes, unpackedArchive) > maxBytes) stopping.abort(tooLarge(maxBytes));
    if (performance.now() - last.at > STALLED_MS) stopping.abort(new Error('its source has stopped sending'));
    if (bytes + unpackedArchive === last.bytes) return;
    last = { bytes: bytes + unpackedArchive, at: performance.now() };
    if (bytes > 0) onProgress(`fetched ${formatRoughBytes(bytes)}${expected}`);
  }
  function isWanted(sha256: string, bytes: number): boolean {
    if (bytes > 0) expected = ` of ${formatRoughBytes(bytes)}`;
    return !cache.withDigest(sha256);
  }

  onProgress('fetching');
  const measuring = startPeriodicTask(POLL_MS, measure, (error) => stopping.abort(error));
  const either = AbortSignal.any([signal, stopping.signal]);
  return fetchImage(source, { layout, temporary, maxBytes, signal: either, isWanted }).finally(measuring.stop);
}

async function bytesUnder(directory: string): Promise<number> {
  let bytes = 0;
  // An empty file takes an inode, and an archive can hold millions.
  for await (const [, stats] of filesUnder(directory)) bytes += Math.max(Number(stats.size), 4096);
  return bytes;
}
