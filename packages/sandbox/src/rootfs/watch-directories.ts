import { NS_PER_MS } from '@execfleet/protocol';
import { CACHE_TTL_MS } from '@execfleet/runtime';
import { tryStat } from './host-files.ts';

/** What was read just after a change may have come from a cache, and the next change may get the same time. */
const SETTLED_MS = 2 * CACHE_TTL_MS;

/**
 * Returns a function that says whether an entry of one of these directories may have been added, removed or replaced
 * since now. It looks at most once a second.
 */
export function watchDirectories(directories: string[]): () => boolean {
  const look = () => directories.map(tryStat);
  const first = look();
  const settledNs = BigInt(Date.now() - SETTLED_MS) * NS_PER_MS;
  const wasSettled = first.every((found) => (found?.ctimeNs ?? 0n) < settledNs);
  let lookedAt = performance.now();
  return () => {
    if (performance.now() - lookedAt < CACHE_TTL_MS) return false;
    const isSame =
      wasSettled && look().every((found, at) => found?.ino === first[at]?.ino && found?.ctimeNs === first[at]?.ctimeNs);
    if (isSame) lookedAt = performance.now();
    return !isSame;
  };
}
