// Folds audit events into one row for each job. Events may arrive in any order, and are untrusted, because anyone with
// write access to Redis can add them.
import { originalOf } from '@execfleet/audit';
import { type AuditEvent, commandLineOf, isPlainObject, type JobSummary } from '@execfleet/protocol';

const COMMAND_CHARACTERS = 120;

const STATE_AFTER = new Map<string, JobSummary['state']>([
  ['job.submitted', 'waiting'],
  ['job.retrying', 'waiting'],
  ['tool.call.dispatched', 'running'],
  ['job.finished', 'finished'],
]);

type Times = 'submittedAt' | 'startedAt' | 'finishedAt';

export interface JobRow extends Omit<JobSummary, Times>, Record<Times, number | null> {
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
    if (!row.seqs.includes(outer.seq)) applyEvent(row, outer);
    return row.seq === outer.seq ? row : undefined;
  }

  forgetBefore(seq: number): void {
    for (const [id, row] of this.#rows) if ((row.seq || Math.max(...row.seqs)) < seq) this.#rows.delete(id);
    this.submitted = this.submitted.filter((row) => row.seq >= seq);
    this.#subjects.clear();
  }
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

  if (kind === 'job.submitted' && row.seq === 0) [row.seq, row.submittedAt] = [outer.seq, ms];
  if (kind === 'tool.call.dispatched') row.startedAt = Math.max(row.startedAt ?? 0, ms ?? 0) || null;
  if (isPlainObject(payload.args) && Array.isArray(payload.args.argv))
    setCommand(
      row,
      textIn(payload.args.kind) ?? '',
      payload.args.argv.map((word) => textIn(word) ?? ''),
    );
  if (kind !== 'job.finished') return;
  row.finishedAt = ms;
  row.outcome = textIn(payload.outcome);
  row.exitCode = numberIn(payload.exitCode);
  row.errorCode = textIn(payload.errorCode);
  const hasFailedStep = isPlainObject(payload.steps) && payload.steps.ok !== payload.steps.count;
  row.ok = row.exitCode === 0 && row.errorCode === null && !hasFailedStep;
  row.wallMs = isPlainObject(payload.usage) ? numberIn(payload.usage.wallMs) : null;
}

export function setCommand(row: JobRow, kind: string, argv: string[]): void {
  row.kind = kind;
  const line = commandLineOf(kind, argv)
    .split('\n')
    .map((part) => part.trim())
    .filter(Boolean)
    .join(' ↵ ');
  // A copy, since a slice would keep the whole text alive.
  row.command = Buffer.from(
    line.length > COMMAND_CHARACTERS ? `${line.slice(0, COMMAND_CHARACTERS).toWellFormed()}…` : line,
  ).toString();
}

export function summaryOf({ seqs: _, stateSeq: __, submittedAt, startedAt, finishedAt, ...rest }: JobRow): JobSummary {
  const iso = (ms: number | null): string | null => (ms === null ? null : new Date(ms).toISOString());
  return { ...rest, submittedAt: iso(submittedAt), startedAt: iso(startedAt), finishedAt: iso(finishedAt) };
}

function textIn(value: unknown): string | null {
  return typeof value === 'string' ? value : null;
}

function numberIn(value: unknown): number | null {
  return typeof value === 'number' ? value : null;
}
