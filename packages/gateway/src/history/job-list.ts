import { type Coverage, ExecfleetError, type JobList } from '@execfleet/protocol';
import type { GatewayContext } from '../context.ts';
import type { Turns } from '../limits/fair-scheduler.ts';
import type { JobListQuery } from '../routes/queries.ts';
import { filterOf } from './job-filter.ts';
import type { IndexView } from './job-index.ts';
import { readRecords } from './job-records.ts';
import { emptyRow, type JobRow, summaryOf } from './job-table.ts';

/** How long a search reads records before it is answered from those that it has. The next request goes on from there. */
const READING_MS = 500;
const ROWS_BETWEEN_CLOCKS = 64;

const WITH_A_TAG = ['tag', 'subject', 'state', 'outcome', 'ok', 'before', 'limit'];

/** Newest first. `scope` is the one subject that the caller may see, whatever it asks for. */
export async function listJobs(
  context: GatewayContext,
  { table, coverage, retentionMs }: IndexView,
  query: JobListQuery,
  scope: string | undefined,
  turns: Turns,
): Promise<JobList> {
  const { pool, before = Infinity, limit } = query;
  const filter = filterOf(query, scope);
  const keptSince = Date.now() - retentionMs;
  const [candidates, unread]: [JobRow[], JobRow[]] = [[], []];
  for (const row of table.submitted.toReversed()) {
    if (!filter.isCandidate(row)) continue;
    candidates.push(row);
    if ((row.finishedAt ?? Infinity) < keptSince) row.metadata = '';
    if (filter.needsRecord(row)) unread.push(row);
  }
  const read = await readRecords(context, table, unread, turns, performance.now() + READING_MS);
  const poolsOf = (rows: JobRow[]): Promise<Map<string, string>> =>
    context.store.poolsOf(rows.filter(({ state }) => state === 'waiting').map(({ id }) => id));
  const inPools = pool === undefined ? undefined : await poolsOf(candidates);

  const found: JobRow[] = [];
  for (let at = 0; at < candidates.length; at++) {
    if (at % ROWS_BETWEEN_CLOCKS === 0 && turns.isOver()) await turns.next();
    const row = candidates[at] as JobRow;
    if (inPools?.get(row.id) === pool && filter.matches(row)) found.push(row);
  }
  const start = found.findIndex(({ seq }) => seq < before);
  const page = start < 0 ? [] : found.slice(start, start + limit);

  const incomplete = page.filter(({ metadata }) => metadata === undefined);
  const [pools] = await Promise.all([inPools ?? poolsOf(page), readRecords(context, table, incomplete, turns)]);
  return {
    jobs: page.map((row) => ({ ...summaryOf(row), pool: pools.get(row.id) })),
    total: found.length,
    next: page.at(-1) === found.at(-1) ? null : (page.at(-1)?.seq ?? null),
    coverage: narrowed(coverage, unread, read),
    now: new Date().toISOString(),
  };
}

/** A tag's jobs come from its index in Redis. The audit trail adds their commands, once workers have read them. */
export async function listTaggedJobs(
  { store }: GatewayContext,
  { table, coverage }: IndexView,
  subject: string,
  query: JobListQuery & { tag: string },
): Promise<JobList> {
  const other = Object.keys(query).find((name) => !WITH_A_TAG.includes(name));
  if (other)
    throw new ExecfleetError('invalid_args', `tag cannot be used with ${other}; use hasTag instead`, { field: 'tag' });
  const page = await store.listTagged(subject, query);
  const jobs = page.jobs.map((job) => ({
    ...summaryOf({ ...(table.get(job.id) ?? emptyRow(job.id, subject)), metadata: undefined }),
    ...job,
  }));
  return { ...page, jobs, coverage, now: new Date().toISOString() };
}

/** The coverage of an answer for which only the first `read` of the `wanted` records were read. */
function narrowed(coverage: Coverage, wanted: JobRow[], read: number): Coverage {
  if (read === wanted.length) return coverage;
  const since = new Date(wanted[read]?.submittedAt ?? Date.now()).toISOString();
  return { progress: (coverage.progress * read) / wanted.length, since, problem: null };
}
