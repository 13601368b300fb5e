import { argvOf } from '@execfleet/policy';
import {
  auditedArgv,
  ExecfleetError,
  isExecfleetError,
  type JobList,
  type JobRequest,
  kindOf,
  type Metadata,
  parseStoredJob,
  readJobJson,
} from '@execfleet/protocol';
import type { GatewayContext } from '../context.ts';
import type { JobListQuery } from '../routes/queries.ts';
import type { IndexView } from './job-index.ts';
import { emptyRow, type JobRow, setCommand, summaryOf } from './job-table.ts';

/** Newest first. `scope` is the one subject that the caller may see, whatever it asks for. */
export async function listJobs(
  context: GatewayContext,
  { table, coverage }: IndexView,
  { id = '', subject, state, outcome, ok, since, until, before = Infinity, limit }: JobListQuery,
  scope: string | undefined,
  waitForTurn: () => Promise<void>,
): Promise<JobList> {
  const [from, to] = [since ? Date.parse(since) : 0, until ? Date.parse(until) : Infinity];
  const matches = (row: JobRow): boolean =>
    (scope ?? row.subject) === row.subject &&
    (subject ?? row.subject) === row.subject &&
    row.id.startsWith(id) &&
    (state ?? row.state) === row.state &&
    (outcome ?? row.outcome) === row.outcome &&
    (ok ?? row.ok) === row.ok &&
    (row.submittedAt ?? 0) >= from &&
    (row.submittedAt ?? 0) < to;

  const page: JobRow[] = [];
  let [total, hasMore] = [0, false];
  for (let at = table.submitted.length - 1; at >= 0; at--) {
    const row = table.submitted[at] as JobRow;
    if (!matches(row)) continue;
    total++;
    if (row.seq >= before) continue;
    if (page.length < limit) page.push(row);
    else hasMore = true;
  }

  // One at a time, since a job can be megabytes long.
  for (const row of page) {
    if (row.command !== null || row.state === 'finished') continue;
    const { request } = await readUnfinished(context, row.id, waitForTurn);
    if (request) setCommand(row, request.kind, request.argv);
  }
  const next = hasMore ? (page.at(-1)?.seq ?? null) : null;
  return { jobs: page.map(summaryOf), total, next, coverage, now: new Date().toISOString() };
}

/** A tag's jobs come from its index in Redis. The audit trail adds their commands, once workers have read them. */
export async function listTaggedJobs(
  { store }: GatewayContext,
  { table, coverage }: IndexView,
  subject: string,
  query: JobListQuery & { tag: string },
): Promise<JobList> {
  if ((query.id ?? query.since ?? query.until) !== undefined)
    throw new ExecfleetError('invalid_args', 'tag cannot be used with id, since or until', { field: 'tag' });
  const page = await store.listTagged(subject, query);
  const jobs = page.jobs.map((job) => ({ ...summaryOf(table.get(job.id) ?? emptyRow(job.id, subject)), ...job }));
  return { ...page, jobs, coverage, now: new Date().toISOString() };
}

/**
 * Reads the command from the job's record, because the audit log has none until a worker has authorized the job. It
 * reveals no more than the audit log will.
 */
export async function readUnfinished(
  { store, policy }: GatewayContext,
  id: string,
  waitForTurn: () => Promise<void>,
): Promise<{ request?: JobRequest; metadata?: Metadata }> {
  try {
    const json = (await store.load(id))?.job ?? '';
    await waitForTurn();
    const job = parseStoredJob(readJobJson(json));
    const { argv, truncated } = auditedArgv(argvOf(job, policy ?? { python: 'python3', shell: '/bin/sh' }));
    const { cwd = null, env = {}, workspace, metadata } = job;
    return { request: { kind: kindOf(job), argv, truncated, cwd, env: Object.keys(env), workspace }, metadata };
  } catch (error) {
    if (isExecfleetError(error)) return {};
    throw error;
  }
}
