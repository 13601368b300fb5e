import { originalOf, readEvent } from '@execfleet/audit';
import {
  type AuditEvent,
  isExecfleetError,
  type JobHistory,
  type JobSummary,
  jobRequestSchema,
  limitsSchema,
  type StoredResult,
} from '@execfleet/protocol';
import type { StreamSources } from '@execfleet/sdk/streams';
import { noSuchJob, type Reservation } from '@execfleet/store';
import { type GatewayContext, sourcesFor } from '../context.ts';
import { type Caller, scopeOf } from '../http/auth.ts';
import type { Turns } from '../limits/fair-scheduler.ts';
import { readJobStatus } from '../responses/job-status.ts';
import type { JobIndex } from './job-index.ts';
import { readRecord } from './job-records.ts';
import { applyEvent, applyRequest, emptyRow, type JobRow, summaryOf } from './job-table.ts';
import { readAuditPage } from './read-audit-page.ts';

/**
 * Everything known about a job. Its record in Redis takes precedence, and the audit log is used once that has expired.
 */
export async function historyOf(
  context: GatewayContext,
  index: JobIndex,
  caller: Caller,
  id: string,
  reservation: Reservation,
  turns: Turns,
): Promise<JobHistory> {
  const [sources, scope] = [sourcesFor(context, caller), scopeOf(caller)];
  const kept = await context.store.peek(id).catch((error: unknown) => {
    if (!isExecfleetError(error, 'not_found')) throw error;
  });
  const isHidden = (subject: unknown): boolean => scope !== undefined && subject !== scope;
  if (kept && isHidden(kept.subject)) throw noSuchJob(id);
  const status = kept && (await readJobStatus(context.store, kept, reservation));

  const indexed = (await index.view(sources)).table.get(id);
  const events = (await eventsOf(sources, id, indexed)).filter(({ payload }) => !isHidden(payload.subject));
  const subject = status?.subject ?? events.find(({ kind }) => kind === 'job.submitted')?.payload.subject;
  if (typeof subject !== 'string') throw noSuchJob(id);

  const row = emptyRow(id, subject);
  for (const event of events) applyEvent(row, event);
  const result = status?.state === 'finished' ? status.result : undefined;
  const unfinished = status && !result ? await readUnfinished(context, id, turns) : {};
  if (unfinished.request && row.command === null) applyRequest(row, unfinished.request);
  const pool = status?.state === 'waiting' ? (await context.store.poolsOf([id])).get(id) : undefined;
  const authorized = events.map(originalOf).findLast(({ payload }) => payload.args)?.payload;
  const job = { ...summaryOf(row), ...(result && outcomeOf(result)) };
  return {
    // The record's state wins. Newer events may show that the job has ended, but its result has not been read yet.
    job: {
      ...job,
      state: status?.state ?? job.state,
      command: job.command ?? (indexed ? summaryOf(indexed).command : null),
      pool,
    },
    isKept: status !== undefined,
    request: jobRequestSchema.safeParse(authorized?.args).data ?? unfinished.request ?? null,
    limits: result?.provenance.limits ?? limitsSchema.safeParse(authorized?.limits).data ?? null,
    metadata: result?.metadata ?? unfinished.metadata ?? {},
    events,
    result: result ? withoutOutput(result) : null,
    now: new Date().toISOString(),
  };
}

async function readUnfinished(
  context: GatewayContext,
  id: string,
  turns: Turns,
): Promise<ReturnType<typeof readRecord>> {
  const [record] = await context.store.details([id]);
  await turns.next();
  return record ? readRecord(context, record) : {};
}

function outcomeOf({ outcome, ok, exitCode, error, usage }: StoredResult): Partial<JobSummary> {
  return { outcome, ok, exitCode, errorCode: error?.code ?? null, wallMs: usage.wallMs };
}

function withoutOutput({ stdout: _, stderr: __, entries: ___, ...rest }: StoredResult): JobHistory['result'] {
  return rest;
}

/** The job's events, as far as they can be read. A job that is too old for the index is looked up in the archive. */
async function eventsOf(sources: StreamSources, id: string, row: JobRow | undefined): Promise<AuditEvent[]> {
  const found = new Map<number, AuditEvent>();
  function keep(json: string): void {
    const event = readEvent(json);
    if (event?.jobId === id) found.set(event.seq, event);
  }
  const unlessMissing = (error: unknown): undefined => {
    if (!isExecfleetError(error, 'not_found', 'behind_retention', 'unavailable')) throw error;
  };

  if (!row?.seq) {
    const receipt = await sources
      .archive()
      .then((archive) => archive.receipt(id))
      .catch(unlessMissing);
    for (const { event } of receipt?.events ?? []) keep(event);
  }
  for (const seq of row?.seqs.toSorted((one, other) => one - other) ?? []) {
    if (found.has(seq)) continue;
    for (const entry of (await readAuditPage(sources, seq).catch(unlessMissing)) ?? [])
      if (row?.seqs.includes(entry.seq)) keep(entry.json);
  }
  return [...found.values()].sort((one, other) => one.seq - other.seq);
}
