// An in-memory index of the latest jobs, built from the audit log on demand. It adds no work to a job, and nothing to
// Redis.
import { readEvent } from '@execfleet/audit';
import { type Coverage, isExecfleetError, messageOf } from '@execfleet/protocol';
import { waitAtMost } from '@execfleet/runtime';
import { oldestEventOf, replay, type StreamSources } from '@execfleet/sdk/streams';
import { type JobRow, JobTable } from './job-table.ts';
import { readAuditPage } from './read-audit-page.ts';

/** A job has three events, or more if it uses the network. */
const INDEXED_EVENTS = 750_000;
/** Of the rows' commands, tags and metadata, whose length tenants choose. */
const INDEXED_CHARACTERS = 100_000_000;
/** When the index is further behind than this, rebuilding it from the newest event gives the first page sooner. */
const MAX_CATCH_UP_EVENTS = 100_000;
const BACKFILL_EVENTS = { first: 1000, max: 16_000 };
/** How long a request waits for older events before it is answered with those that have been read. */
const WAIT_MS = 300;
const RETRY_MS = 5000;

export interface IndexView {
  table: JobTable;
  coverage: Coverage;
  /** How long the fleet keeps a result. */
  retentionMs: number;
}

/** The events from `from` to just before `next` are in the table. */
interface IndexedRange {
  table: JobTable;
  from: number;
  next: number;
  since: string | null;
  /** The event before `next`. If the log now has a different event there, Redis has lost writes. */
  lastLine: string | undefined;
  backfill?: Promise<void>;
  failure?: { message: string; at: number };
}

interface Batch {
  submitted: JobRow[];
  since: string | null;
  hasBreak: boolean;
  lastLine?: string;
}

export class JobIndex {
  readonly #scope: string | undefined;
  readonly #ended: AbortSignal;
  readonly #maxEvents: number;
  #range: IndexedRange | undefined;
  #retentionMs = 0;
  #oldestKept = 1;
  #lastCatchUp: Promise<unknown> = Promise.resolve();

  /** With a scope, the index holds only that subject's jobs. */
  constructor(scope: string | undefined, ended: AbortSignal, maxEvents = INDEXED_EVENTS) {
    this.#scope = scope;
    this.#ended = ended;
    this.#maxEvents = maxEvents;
  }

  /** Catches up with new events and waits briefly for older ones. The backfill continues in the background. */
  async view(sources: StreamSources): Promise<IndexView> {
    const caughtUp = this.#lastCatchUp.then(() => this.#catchUp(sources));
    this.#lastCatchUp = caughtUp.catch(() => {});
    const range = await caughtUp;
    // A backfill does this between its batches, when all its rows can be counted.
    if (!range.backfill) range.table.shortenTo(INDEXED_CHARACTERS);
    if (!range.backfill && performance.now() > (range.failure?.at ?? -Infinity) + RETRY_MS) {
      range.backfill = this.#backfill(sources, range).finally(() => {
        range.backfill = undefined;
      });
    }
    if (range.backfill) await waitAtMost(range.backfill, WAIT_MS);

    const floor = this.#oldestWanted(range);
    const progress = range.from <= floor ? 1 : (range.next - range.from) / (range.next - floor);
    const since = range.from === 1 ? null : (range.since ?? new Date().toISOString());
    const coverage = { progress, since, problem: range.failure?.message ?? null };
    return { table: range.table, coverage, retentionMs: this.#retentionMs };
  }

  #oldestWanted({ next }: IndexedRange): number {
    return Math.max(next - this.#maxEvents, this.#oldestKept);
  }

  async #catchUp(sources: StreamSources): Promise<IndexedRange> {
    const { auditEvents, bounds } = await sources.store.status();
    const end = auditEvents + 1;
    this.#retentionMs = bounds.retentionMs;
    const range = this.#range;
    const lineAt = async (seq: number): Promise<string | undefined> =>
      seq > 0
        ? (await readAuditPage(sources, seq).catch(unlessUnreadable))?.find((entry) => entry.seq === seq)?.json
        : undefined;
    const reset = async (): Promise<IndexedRange> => {
      this.#range = { table: new JobTable(), from: end, next: end, since: null, lastLine: await lineAt(end - 1) };
      return this.#range;
    };
    if (!range || end < range.next || end - range.next > MAX_CATCH_UP_EVENTS) return reset();
    // A notary hides other subjects' events, so only a different event, not a missing one, shows that writes were lost.
    if (((await lineAt(range.next - 1)) ?? range.lastLine) !== range.lastLine) return reset();
    const newer = await this.#read(sources, range.table, range.next, end).catch(unlessUnreadable);
    // After a break in the audit log, the events that were read earlier may no longer be in it.
    if (!newer || newer.hasBreak) return reset();
    range.lastLine = newer.lastLine ?? range.lastLine;
    for (const row of newer.submitted) range.table.submitted.push(row);
    range.since ??= newer.since;
    range.next = end;

    const floor = this.#oldestWanted(range);
    if (floor - range.from > this.#maxEvents / 10) {
      range.table.forgetBefore(floor);
      range.from = floor;
      range.since = new Date(range.table.submitted[0]?.submittedAt ?? Date.now()).toISOString();
    }
    return range;
  }

  async #backfill(sources: StreamSources, range: IndexedRange): Promise<void> {
    const isWanted = (): boolean =>
      this.#range === range && !this.#ended.aborted && range.from > this.#oldestWanted(range);
    const readFrom = async (from: number): Promise<void> => {
      const { submitted, since } = await this.#read(sources, range.table, from, range.from);
      range.table.submitted = submitted.concat(range.table.submitted);
      [range.from, range.since] = [from, since ?? range.since];
      range.table.shortenTo(INDEXED_CHARACTERS);
    };
    try {
      if (isWanted()) this.#oldestKept = await oldestEventOf(sources);
      for (let batchSize = BACKFILL_EVENTS.first; isWanted(); batchSize = Math.min(2 * batchSize, BACKFILL_EVENTS.max))
        await readFrom(Math.max(range.from - batchSize, this.#oldestWanted(range)));
      range.failure = undefined;
    } catch (error) {
      range.failure = { message: messageOf(error), at: performance.now() };
      // The archive could not be read, but Redis may still have the newer part of that batch.
      const oldest = ((await sources.store.trimming().catch(() => undefined))?.auditSeq ?? Infinity) + 1;
      const from = Math.max(oldest, (isExecfleetError(error) && error.details.oldest) || 0, this.#oldestWanted(range));
      if (from < range.from) await readFrom(from).catch(() => {});
    }
  }

  /** Adds the events from `from` to just before `end`. */
  async #read(sources: StreamSources, table: JobTable, from: number, end: number): Promise<Batch> {
    const batch: Batch = { submitted: [], since: null, hasBreak: false };
    for await (const { entries, next } of from < end ? replay(sources, 'audit', { from }) : []) {
      for (const { seq, json } of entries) {
        if (seq === end - 1) batch.lastLine = json;
        const event = seq < end && readEvent(json);
        if (!event) continue;
        batch.since ??= event.time;
        batch.hasBreak ||= event.kind === 'audit.break';
        const row = (this.#scope ?? event.payload.subject) === event.payload.subject && table.add(event);
        if (row) batch.submitted.push(row);
      }
      if (next >= end) break;
    }
    return batch;
  }
}

/** Ignores a failed read. The index is then rebuilt, and the backfill reports the cause. */
function unlessUnreadable(error: unknown): undefined {
  if (!isExecfleetError(error)) throw error;
}
