import {
  type DirectoryEntry,
  ExecfleetError,
  formatBytes,
  formatFileTime,
  type GlobState,
  isExecfleetError,
  isMatch,
  MIB,
  pathIn,
  stepGlobs,
  TRANSFER_BOUNDS,
} from '@execfleet/protocol';
import { pacer } from '@execfleet/runtime';
import type { SecretMasks } from '../../output/secret-masks.ts';
import type { FileInfo, FileTransfer } from '../file-transfer.ts';

const MAX_SEARCH_MS = 30_000;
const MAX_DIRECTORIES = 100_000;
/** Bounds the memory for the directories still to be searched: their paths and their glob states. */
const MAX_PENDING_BYTES = 64 * MIB;
const POSITION_BYTES = 8;
/** A glob state can have 65,000 positions, and each can take 16,000 comparisons, so they are matched in batches. */
const POSITIONS_AT_ONCE = 64;

export interface Match extends FileInfo {
  path: string;
  /** `bad_name` is one that is not UTF-8, or holds a secret. `unreadable` is a directory that could not be entered. */
  fault?: 'bad_name' | 'unreadable';
}

export interface Search {
  /** A directory. */
  under: string;
  globs: GlobState;
  recursive: boolean;
  masks: SecretMasks;
}

/** What matches, in the order of its paths. Throws `too_large` if that is more than a result may list. */
export async function search(transfer: FileTransfer, { under, globs, recursive, masks }: Search): Promise<Match[]> {
  const matches: Match[] = [];
  const toEnter: { entry: Match | undefined; state: GlobState }[] = [{ entry: undefined, state: globs }];
  const began = performance.now();
  const pace = pacer();
  let [pathBytes, heldBytes] = [0, 0];

  async function step(state: GlobState, name: string): Promise<GlobState> {
    const next = new Set<GlobState[number]>();
    for (let at = 0; at < state.length; at += POSITIONS_AT_ONCE) {
      if (pace.isDue()) await pace.pause();
      if (performance.now() - began > MAX_SEARCH_MS)
        throw searchTooLarge(`takes more than ${MAX_SEARCH_MS / 1000} s to find`);
      for (const position of stepGlobs(state.slice(at, at + POSITIONS_AT_ONCE), name)) next.add(position);
    }
    // Most directories leave the patterns as they were, and then share one state.
    return next.size === state.length && state.every((position) => next.has(position)) ? state : [...next];
  }

  function keep(match: Match): void {
    pathBytes += Buffer.byteLength(match.path);
    if (matches.push(match) > TRANSFER_BOUNDS.files)
      throw searchTooLarge(`has more than ${TRANSFER_BOUNDS.files} entries`);
    if (pathBytes > TRANSFER_BOUNDS.pathBytes)
      throw searchTooLarge(`has more than ${formatBytes(TRANSFER_BOUNDS.pathBytes)} of paths`);
  }

  async function scan(directory: string, state: GlobState): Promise<void> {
    await transfer.open(directory);
    for await (const { name, hasInvalidName, ...info } of transfer.entries()) {
      const next = await step(state, name);
      if (next.length === 0) continue;
      const written = pathIn(directory, name);
      const entry: Match = { path: masks.inText(written), ...info };
      if (hasInvalidName || entry.path !== written) entry.fault = 'bad_name';
      if (isMatch(next)) keep(entry);
      if (entry.type !== 'directory' || entry.fault || !recursive) continue;
      heldBytes += written.length + (next === state ? 0 : next.length * POSITION_BYTES);
      if (heldBytes > MAX_PENDING_BYTES)
        throw searchTooLarge('lies among too many long paths, or has too many partial matches');
      if (toEnter.push({ entry, state: next }) > MAX_DIRECTORIES)
        throw searchTooLarge(`lies among over ${MAX_DIRECTORIES} directories`);
    }
  }

  for (const { entry, state } of toEnter) {
    await scan(entry?.path ?? under, state).catch((error: unknown) => {
      if (!entry || !isExecfleetError(error, 'unreadable', 'not_found')) throw error;
      entry.fault = 'unreadable';
      if (!isMatch(state)) keep(entry);
    });
  }
  return matches.sort((one, other) => (one.path < other.path ? -1 : 1));
}

export function searchTooLarge(problem: string): ExecfleetError {
  return new ExecfleetError('too_large', `what was asked for ${problem}; ask for a part of it, or pack it with tar`, {
    tooLarge: true,
  });
}

export function asEntry({ path, type, bytes, executable, modifiedNs }: Match): DirectoryEntry {
  return { path, type, bytes, executable, modifiedAt: new Date(formatFileTime(modifiedNs)).toISOString() };
}
