// The times that a job's files get. Each keeps its own, unless that would mislead a build tool such as `make`.

import { isExecfleetError, NS_PER_MS, parseFileTime, pathIn } from '@execfleet/protocol';
import { pacer } from '@execfleet/runtime';
import type { FileTransfer } from '../file-transfer.ts';
import type { IncomingFile } from './overwrite.ts';

/** The gap between two adjusted times that were different before the adjustment. */
const STEP_NS = 1000n;

/** File systems take the time from a clock that moves once in each of the kernel's ticks. */
const MAX_TICK_NS = 10n * NS_PER_MS;

const MAX_SEARCHED_ENTRIES = 20_000;

const clock = (): bigint => BigInt(Date.now() + 1) * NS_PER_MS;

/**
 * The modification time for each file that came with one, by path. `findNewest` gives the time of the newest other file
 * in the workspace, which may have been built from a file that is now replaced.
 */
export async function timesFor(
  incoming: IncomingFile[],
  findNewest: () => Promise<bigint>,
  now = clock(),
): Promise<Map<string, bigint>> {
  const byTime = new Map<bigint, IncomingFile[]>();
  const pace = pacer();
  for (const incomingFile of incoming) {
    const given = incomingFile.modifiedAt === undefined ? undefined : parseFileTime(incomingFile.modifiedAt);
    if (given !== undefined && !byTime.get(given)?.push(incomingFile)) byTime.set(given, [incomingFile]);
    if (pace.isDue()) await pace.pause();
  }
  // Early enough that the command's output is newer than every adjusted time.
  const present = now - MAX_TICK_NS - NS_PER_MS - BigInt(byTime.size) * STEP_NS;
  let newest: bigint | undefined;
  const isSentAgain = incoming.some(({ old }) => old);

  async function leastTimeFor({ old }: IncomingFile, given: bigint): Promise<bigint> {
    // A time in the future is moved to the present. Otherwise everything built from the file would be out of date at
    // once.
    const own = given > now ? present : given;
    // In a new tree, files keep their times. A file added to an existing tree must look like a change to it.
    if (!old && !isSentAgain) return own;
    if (old?.isSame && given > now && old.modifiedNs <= now) return old.modifiedNs;
    if (old?.isSame && (old.modifiedNs <= own || old.modifiedNs > now)) return own;
    newest ??= await findNewest();
    if (old ? own > newest : own >= newest) return own;
    // Going back would hide a change that an earlier job delivered, and that nothing has been built from yet.
    return old?.isSame ? old.modifiedNs : later(present, newest + STEP_NS);
  }

  const times = new Map<string, bigint>();
  let previous = -1n;
  for (const [given, files] of [...byTime].sort(([one], [other]) => (one < other ? -1 : 1))) {
    let time = 0n;
    for (const file of files) time = later(time, await leastTimeFor(file, given));
    // The files keep their order, or a stale program that came with its source could overtake it.
    previous = time > previous ? time : previous + STEP_NS;
    for (const { path } of files) times.set(path, previous);
    if (pace.isDue()) await pace.pause();
  }
  return times;
}

/** A workspace that is too large to search is taken to have a file of this very moment. */
export async function newestOtherFileTime(transfer: FileTransfer, incoming: IncomingFile[]): Promise<bigint> {
  const [sent, now] = [new Set(incoming.map(({ path }) => path)), clock()];
  const directories = ['.'];
  const pace = pacer();
  let [newest, left] = [-1n, MAX_SEARCHED_ENTRIES + sent.size];
  try {
    for (const directory of directories) {
      await transfer.open(directory);
      for await (const { name, type, modifiedNs } of transfer.entries()) {
        if (--left < 0) return now;
        const path = pathIn(directory, name);
        if (type === 'directory') directories.push(path);
        else if (!sent.has(path) && modifiedNs <= now) newest = later(newest, modifiedNs);
        if (pace.isDue()) await pace.pause();
      }
    }
  } catch (error) {
    if (!isExecfleetError(error, 'unreadable', 'not_found')) throw error;
    return now;
  }
  return newest;
}

function later(one: bigint, other: bigint): bigint {
  return one > other ? one : other;
}
