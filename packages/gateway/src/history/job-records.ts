// The audit trail never has a job's metadata, and has its command only once a worker has read it. Redis has both.
import { shellFor } from '@execfleet/policy';
import { type JobRequest, type Metadata, readStoredJob, requestOf } from '@execfleet/protocol';
import type { GatewayContext } from '../context.ts';
import type { Turns } from '../limits/fair-scheduler.ts';
import type { JobRow, JobTable } from './job-table.ts';

const AT_ONCE = 500;
/** For a gateway that has not been given the policy. */
const USUAL = { shell: '/bin/sh', python: 'python3' };

/** Completes the rows in their order, until the deadline. Resolves to how many are done. */
export async function readRecords(
  context: GatewayContext,
  table: JobTable,
  rows: JobRow[],
  turns: Turns,
  deadline = Infinity,
): Promise<number> {
  let done = 0;
  while (done < rows.length && (done === 0 || performance.now() < deadline)) {
    const some = rows.slice(done, done + AT_ONCE);
    const records = await context.store.details(some.map(({ id }) => id));
    await turns.next();
    for (const [at, record] of records.entries()) {
      if (turns.isOver()) await turns.next();
      const row = some[at] as JobRow;
      const { request, metadata } = record.subject === row.subject ? readRecord(context, record) : {};
      table.complete(row, request, metadata);
    }
    done += records.length;
  }
  return done;
}

/** Reads what `store.details` gave. Only an unfinished job has a `request`. */
export function readRecord(
  { policy }: GatewayContext,
  { job: json, metadata }: { job: string; metadata: string },
): { request?: JobRequest; metadata?: Metadata } {
  if (metadata) return { metadata: JSON.parse(metadata) };
  const job = json ? readStoredJob(json) : undefined;
  if (!job) return {};
  const interpreters = policy ? { shell: shellFor(job, policy), python: policy.python } : USUAL;
  return { request: requestOf(job, interpreters), metadata: job.metadata };
}
