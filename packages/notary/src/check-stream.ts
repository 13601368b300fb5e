// Checks the audit stream in Redis, which is untrusted. A check returns the problem that it found, or undefined.
import { type ArchiveEntry, type ArchiveWriter, readEvent } from '@execfleet/audit';
import type { AuditStreamState, RawEntry, Store } from '@execfleet/store';

export const PAGE_EVENTS = 350;
const SCRUBBED_PER_PASS = 100;

export function findStreamProblem({ last, length, trimmed }: AuditStreamState, size: number): string | undefined {
  if (last < size) return `the stream has been rolled back: it ends at event ${last}, but ${size} have been sealed`;
  if (length < 0) return 'the stream has been replaced by a key of another type';
  if (trimmed >= Math.max(size, 1))
    return `the stream has been trimmed through event ${trimmed}, but only ${size} have been sealed`;
  const expected = last - trimmed;
  if (length === expected) return undefined;
  return `the stream has been ${length < expected ? 'trimmed' : 'added to'}: it should have the ${expected} events from ${trimmed + 1} to ${last}, but has ${length}`;
}

interface StagingOptions {
  deadline?: number;
  trimmed?: number;
  /** Not needed for events that must add up to a signed root. */
  isForged?(json: string): boolean;
}

/**
 * Stages events up to `last`, or until the deadline. Pages overlap by one event, to detect a stream that has changed,
 * unless that event is among the first `trimmed`.
 */
export async function stageNewEvents(
  store: Store,
  writer: ArchiveWriter,
  last: number,
  { deadline = Infinity, trimmed = 0, isForged }: StagingOptions,
): Promise<string | undefined> {
  function pageAfter(seq: number): Promise<RawEntry[]> {
    const overlap = Number(seq > trimmed);
    const page = store.readRaw('audit', String(seq + 1 - overlap), Math.min(PAGE_EVENTS, last - seq) + overlap);
    page.catch(() => {});
    return page;
  }

  for (let nextPage = last > 0 ? pageAfter(writer.size) : undefined; nextPage; ) {
    const { size } = writer;
    const [page, end] = [await nextPage, Math.min(size + PAGE_EVENTS, last)];
    nextPage = end < last && performance.now() < deadline ? pageAfter(end) : undefined;
    if (size > trimmed && !isSealed(writer, size, page.shift())) return changed(size);
    const entries: ArchiveEntry[] = [];
    for (let seq = size + 1; seq <= end; seq++) {
      const entry = parseEntry(page[entries.length], seq);
      if (!entry) return `the stream has been altered: event ${seq} is missing or malformed`;
      if (isForged?.(entry.json)) return `the stream has been added to: event ${seq} poses as the notary's own`;
      entries.push(entry);
    }
    await writer.stage(entries);
  }
  return undefined;
}

/**
 * Returns a check that compares a few sealed events in Redis with the archive on each call, cycling through them all.
 * Readers are served the copies in Redis, so a change to those must be detected.
 */
export function createScrubber(
  store: Store,
  writer: ArchiveWriter,
): (stream: AuditStreamState) => Promise<string | undefined> {
  let from = 0;
  return async ({ trimmed }) => {
    if (from <= trimmed || from > writer.state.size) from = trimmed + 1;
    const count = Math.min(SCRUBBED_PER_PASS, writer.state.size - from + 1);
    const page = count > 0 ? await store.readRaw('audit', String(from), count) : [];
    for (let at = 0; at < count; at++) if (!isSealed(writer, from + at, page[at])) return changed(from + at);
    from += count;
    return undefined;
  };
}

export function parseEntry(entry: RawEntry | undefined, seq: number): ArchiveEntry | undefined {
  const json = textOf(entry, seq);
  const event = json === undefined ? undefined : readEvent(json);
  return json !== undefined && event?.seq === seq ? { json, seq, jobId: event.jobId, time: event.time } : undefined;
}

export function isSealed(writer: ArchiveWriter, seq: number, entry: RawEntry | undefined): boolean {
  return writer.has(seq, textOf(entry, seq) ?? '');
}

function textOf(entry: RawEntry | undefined, seq: number): string | undefined {
  const isWellFormed = entry?.id === `${seq}-0` && entry.fields.length === 2 && entry.fields[0] === 'event';
  return isWellFormed ? entry.fields[1] : undefined;
}

function changed(seq: number): string {
  return `the stream has been altered or rolled back: event ${seq} is not the one that was sealed`;
}
