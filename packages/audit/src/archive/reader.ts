import { readdirSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Entry, ExecfleetError, KIB, quote, type Receipt } from '@execfleet/protocol';
import { pacer } from '@execfleet/runtime';
import { readEvent } from '../event-line.ts';
import { leafHash } from '../merkle.ts';
import { consistencyRanges, inclusionRanges } from '../proofs.ts';
import type { Archive } from './archive.ts';
import { blockAt, findBlock, readBlock } from './blocks.ts';
import { readCosigned } from './cosigned-file.ts';
import { archiveFiles, damaged, segmentStarts } from './files.ts';
import { findTagged } from './job-index.ts';
import { type ArchiveState, readState, removedFrom } from './state.ts';
import { readLeaves, readRoots } from './tree-file.ts';

const PAGE_EVENTS = 500;
const PAGE_BYTES = 256 * KIB;
const LEAVES_AT_ONCE = 10_000;

export interface LocalArchive extends Archive {
  /** The files of events, in order. */
  segments(): string[];
}

export function hasArchive(directory: string): boolean {
  return readState(archiveFiles(directory)) !== undefined;
}

/** The reader takes no lock and sees only sealed events, so it is safe to use while a notary is running. */
export function readArchive(directory: string): LocalArchive {
  const files = archiveFiles(directory);

  function current(): ArchiveState {
    const state = readState(files);
    if (state) return state;
    throw new ExecfleetError('not_found', `there is no archive in ${directory}; name the notary's with --notary-dir`);
  }

  const cosigned = () => readCosigned(files, () => current().checkpoint);

  function checkSizes(smaller: number, larger: number, least: number): void {
    const { size, skipped } = current();
    if (smaller > 0 && smaller < skipped + least)
      throw new ExecfleetError(
        'not_found',
        `the archive began after event ${skipped}, and has no proof for ${smaller}`,
      );
    if (least <= smaller && smaller <= larger && larger <= size) return;
    throw new ExecfleetError(
      'not_found',
      `the archive has ${size} events, and so no proof from ${smaller} to ${larger}`,
    );
  }

  /** Checks each event against its leaf hash, so that damage does not reach a reader that does not verify. */
  function eventsIn(block: number): Entry[] {
    const entries = readBlock(files, block);
    const start = (entries[0]?.seq ?? 1) - 1;
    const leaves = readLeaves(files.tree, { start, end: start + entries.length });
    const altered = entries.find(({ json }, at) => !leaves[at]?.equals(leafHash(json)));
    if (altered) throw damaged(`event ${altered.seq} does not match its hash`);
    return entries;
  }

  return {
    checkpoint: async () => current().checkpoint,
    cosigned: async () => cosigned().map(({ note }) => note),
    segments() {
      const gone = removedFrom(current());
      return segmentStarts(readdirSync(files.segments))
        .filter((first) => first > gone)
        .map(files.segment);
    },

    async page(from) {
      const state = current();
      if (from <= removedFrom(state)) throw removed(state, `seq ${from}`);
      const { blocks } = state;
      const entries: Entry[] = [];
      for (let block = findBlock(files, blocks, 'lastSeq', from); block < blocks; block++) {
        const more = eventsIn(block).filter(({ seq }) => seq >= from);
        entries.push(...more);
        if (entries.length >= PAGE_EVENTS || entries.reduce((sum, { json }) => sum + json.length, 0) > PAGE_BYTES)
          break;
      }
      return { entries, next: from + entries.length };
    },

    async seqAt(time) {
      const state = current();
      const { blocks, size } = state;
      const block = findBlock(files, blocks, 'latestMs', Date.parse(time));
      if (block < blocks && blockAt(files, block).lastSeq <= removedFrom(state)) throw removed(state, time);
      const entries = block < blocks ? eventsIn(block) : [];
      return entries.find(({ json }) => (readEvent(json)?.time ?? '') >= time)?.seq ?? entries[0]?.seq ?? size + 1;
    },

    leaves: async (from) =>
      readLeaves(files.tree, { start: from - 1, end: Math.min(from - 1 + LEAVES_AT_ONCE, current().size) }),

    async inclusion(seq, size) {
      checkSizes(seq, size, 1);
      return readRoots(files.tree, inclusionRanges(seq - 1, size));
    },

    async consistency(earlier, later) {
      checkSizes(earlier, later, 0);
      return readRoots(files.tree, consistencyRanges(earlier, later));
    },

    async receipt(jobId) {
      const state = current();
      const { size, blocks, checkpoint } = state;
      const tagged = new Set(await findTagged(files.jobs, size, jobId));
      const entries: Entry[] = [];
      let lastSeq = 0;
      for (const wanted of tagged) {
        if (wanted <= Math.max(lastSeq, removedFrom(state))) continue;
        // Blocks are read synchronously and a job may span thousands, so yield to the event loop between them.
        if (lastSeq > 0) await nextTurn();
        for (const { seq, json } of eventsIn(findBlock(files, blocks, 'lastSeq', wanted))) {
          lastSeq = seq;
          if (tagged.has(seq) && readEvent(json)?.jobId === jobId) entries.push({ seq, json });
        }
      }
      const last = entries.at(-1);
      if (!last) throw noSealedJob(jobId);
      const [head = { note: checkpoint, size }] = cosigned()
        .filter((each) => each.size >= last.seq)
        .sort((one, other) => other.signatures - one.signatures);
      const [events, pace] = [[] as Receipt['events'], pacer()];
      for (const { seq, json } of entries) {
        if (pace.isDue()) await pace.pause();
        const proof = readRoots(files.tree, inclusionRanges(seq - 1, head.size));
        events.push({ event: json, proof: proof.map((hash) => hash.toString('base64')) });
      }
      return { v: 1, jobId, checkpoint: head.note, events };
    },
  };
}

function removed(state: ArchiveState, wanted: string): ExecfleetError {
  const oldest = removedFrom(state) + 1;
  const message = `the archive no longer reaches back to ${wanted}, and goes on at seq ${oldest}`;
  return new ExecfleetError('behind_retention', message, { oldest });
}

export function noSealedJob(jobId: string): ExecfleetError {
  return new ExecfleetError('not_found', `the archive has no event of job ${quote(jobId)}`);
}
