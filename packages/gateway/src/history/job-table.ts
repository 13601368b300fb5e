// Folds audit events into one row for each job. Events may arrive in any order, and are untrusted, because anyone with
// write access to Redis can add them.
import { originalOf } from '@execfleet/audit';
import { type AuditEvent, commandLineOf, isPlainObject, type JobRequest, type JobSummary } from '@execfleet/protocol';

import { packFields, shorten, shortenFields, unpackFields } from './fields.ts';

const COMMAND_CHARACTERS = { shown: 120, searched: 4096 };

const STATE_AFTER = new Map<string, JobSummary['state']>([
  ['job.submitted', 'waiting'],
  ['job.retrying', 'waiting'],
  ['tool.call.dispatched', 'running'],
  ['job.finished', 'finished'],
]);

type Times = 'submittedAt' | 'startedAt' | 'finishedAt';

export interface JobRow extends Omit<JobSummary, Times | 'tags' | 'metadata' | 'pool'>, Record<Times, number | null> {
  /** The command on one line, and then a line for each command of its steps. */
  command: string | null;
  /** Both are packed. `metadata` is undefined until it has been read from Redis, as no event has it. */
  tags: string;
  metadata: string | undefined;
  /** The seqs of all the job's events. */
  seqs: number[];
  /** The seq of the event that `state` comes from. */
  stateSeq: number;
}

export class JobTable {
  /** The jobs whose `job.submitted` event has been seen, oldest first. */
  submitted: JobRow[] = [];
  readonly #rows = new Map<string, JobRow>();
  readonly #subjects = new Map<string, string>();
  /** At least as many as the rows' text has. It saves counting them for each request. */
  #characters = 0;
  /** Very many rows can be past the bound even when all are short, and are then not gone through for each request. */
  #afterShortening = 0;

  get(id: string): JobRow | undefined {
    return this.#rows.get(id);
  }

  /**
   * Returns the row if the event is the job's submission, for the caller to add to `submitted`. Adding an event twice
   * is harmless.
   */
  add(outer: AuditEvent): JobRow | undefined {
    const { jobId, kind, payload } = originalOf(outer);
    if (jobId === null || kind === 'job.refused' || typeof payload.subject !== 'string') return undefined;
    let row = this.#rows.get(jobId);
    if (!row) {
      // Intern subject names, so that rows share one copy of each.
      if (!this.#subjects.has(payload.subject)) this.#subjects.set(payload.subject, payload.subject);
      row = emptyRow(jobId, this.#subjects.get(payload.subject) ?? '');
      this.#rows.set(jobId, row);
    }
    if (!row.seqs.includes(outer.seq)) this.#change(row, (each) => applyEvent(each, outer));
    return row.seq === outer.seq ? row : undefined;
  }

  /** Adds what was read from the job's record. */
  complete(row: JobRow, request: JobRequest | undefined, metadata: unknown): void {
    this.#change(row, () => {
      if (request && row.command === null) applyRequest(row, request);
      row.metadata = packFields(metadata);
    });
  }

  /**
   * Keeps the rows' text within so many characters. It shortens the oldest text of the subject that has most, so that
   * one subject's long commands cost no other subject anything.
   */
  shortenTo(characters: number): void {
    if (this.#characters <= Math.max(characters, 1.1 * this.#afterShortening)) return;
    const subjects = new Map<string, { rows: JobRow[]; characters: number }>();
    this.#characters = 0;
    for (const row of this.submitted) {
      const subject = subjects.get(row.subject) ?? { rows: [], characters: 0 };
      subjects.set(row.subject, subject);
      subject.rows.push(row);
      subject.characters += charactersIn(row);
      this.#characters += charactersIn(row);
    }
    for (const row of [...subjects.values()]
      .sort((one, other) => other.characters - one.characters)
      .flatMap(({ rows }) => rows)) {
      // A tenth more goes, so that the next job does not overflow it again.
      if (this.#characters <= 0.9 * characters) break;
      this.#change(row, shortenRow);
    }
    this.#afterShortening = this.#characters;
  }

  #change(row: JobRow, change: (row: JobRow) => void): void {
    const before = charactersIn(row);
    change(row);
    this.#characters += charactersIn(row) - before;
  }

  forgetBefore(seq: number): void {
    for (const [id, row] of this.#rows) if ((row.seq || Math.max(...row.seqs)) < seq) this.#rows.delete(id);
    this.submitted = this.submitted.filter((row) => row.seq >= seq);
    this.#subjects.clear();
  }
}

function charactersIn({ command, tags, metadata }: JobRow): number {
  return (command?.length ?? 0) + tags.length + (metadata?.length ?? 0);
}

function shortenRow(row: JobRow): void {
  const { shown } = COMMAND_CHARACTERS;
  if (row.command && row.command.length > shown) row.command = shorten(row.command, shown);
  row.tags = shortenFields(row.tags, shown);
  row.metadata &&= shortenFields(row.metadata, shown);
}

export function emptyRow(id: string, subject: string): JobRow {
  return {
    id,
    seq: 0,
    subject,
    state: 'waiting',
    kind: null,
    command: null,
    submittedAt: null,
    startedAt: null,
    finishedAt: null,
    outcome: null,
    ok: null,
    exitCode: null,
    errorCode: null,
    wallMs: null,
    tags: '',
    metadata: undefined,
    workspace: undefined,
    session: undefined,
    image: undefined,
    seqs: [],
    stateSeq: 0,
  };
}

export function applyEvent(row: JobRow, outer: AuditEvent): void {
  const { kind, time, payload } = originalOf(outer);
  const ms = Date.parse(time) || null;
  // Unlike push, concat allocates no spare capacity, which adds up over many small arrays.
  row.seqs = row.seqs.concat(outer.seq);
  const state = STATE_AFTER.get(kind);
  if (state && outer.seq > row.stateSeq) [row.state, row.stateSeq] = [state, outer.seq];

  if (kind === 'job.submitted' && row.seq === 0)
    [row.seq, row.submittedAt, row.tags] = [outer.seq, ms, packFields(payload.tags)];
  if (kind === 'tool.call.dispatched') row.startedAt = Math.max(row.startedAt ?? 0, ms ?? 0) || null;
  if (isPlainObject(payload.args)) applyRequest(row, payload.args);
  // A job that names no image may get the policy's default.
  row.image = textIn(payload.image) ?? row.image;
  if (kind !== 'job.finished') return;
  row.finishedAt = ms;
  row.outcome = textIn(payload.outcome);
  row.exitCode = numberIn(payload.exitCode);
  row.errorCode = textIn(payload.errorCode);
  const hasFailedStep = isPlainObject(payload.steps) && payload.steps.ok !== payload.steps.count;
  row.ok = row.exitCode === 0 && row.errorCode === null && !hasFailedStep;
  row.wallMs = isPlainObject(payload.usage) ? numberIn(payload.usage.wallMs) : null;
}

/** `request` is an event's `args`, or the same fields from the job's record. */
export function applyRequest(row: JobRow, request: Record<string, unknown>): void {
  if (!Array.isArray(request.argv)) return;
  const commands: unknown[] = Array.isArray(request.commands) ? request.commands : [];
  row.kind = textIn(request.kind) ?? '';
  row.command = shorten([request, ...commands].map(lineOf).join('\n'), COMMAND_CHARACTERS.searched);
  for (const field of ['workspace', 'session', 'image'] as const) row[field] = textIn(request[field]) ?? row[field];
}

export function summaryOf(row: JobRow): JobSummary {
  const { seqs: _, stateSeq: __, command, tags, metadata, submittedAt, startedAt, finishedAt, ...rest } = row;
  const iso = (ms: number | null): string | null => (ms === null ? null : new Date(ms).toISOString());
  return {
    ...rest,
    command: command && shorten(command.split('\n', 1)[0] ?? '', COMMAND_CHARACTERS.shown),
    ...{ tags: unpackFields(tags), metadata: unpackFields(metadata) },
    ...{ submittedAt: iso(submittedAt), startedAt: iso(startedAt), finishedAt: iso(finishedAt) },
  };
}

function lineOf(command: unknown): string {
  if (!isPlainObject(command) || !Array.isArray(command.argv)) return '';
  const argv = command.argv.map((word) => textIn(word) ?? '');
  return commandLineOf(textIn(command.kind) ?? '', argv)
    .split('\n')
    .map((part) => part.trim())
    .filter(Boolean)
    .join(' ↵ ');
}

function textIn(value: unknown): string | null {
  return typeof value === 'string' ? value : null;
}

function numberIn(value: unknown): number | null {
  return typeof value === 'number' ? value : null;
}
