import { EXEC_TOOL } from '@execfleet/policy';
import { type JobError, sha256 } from '@execfleet/protocol';
import type { JobRecord } from '@execfleet/store';
import type { Delivery, WorkerContext } from '../context.ts';

const NO_RECORD: JobError = { code: 'invalid_args', message: 'the queue delivered an entry that has no job record' };

/** Resolves to the job's record if this worker may start it. A delivery can be stale, repeated or forged. */
export async function loadJob(
  { store, id: worker }: WorkerContext,
  { id, record: delivered, isInSession }: Delivery,
): Promise<JobRecord | undefined> {
  const record = delivered ?? (await store.load(id, worker));
  // Without a record there can be no result, so the audit event is the only trace.
  const denial = { tool: EXEC_TOOL, error: NO_RECORD, worker };
  if (!record) await store.auditEvent('tool.call.denied', denial, { nonce: sha256(id), jobId: id });
  else if (record.overdue) await store.finishOverdue(record);
  else if (record.state === 'waiting' && record.releasedTo && (record.session || !isInSession)) return record;
  return undefined;
}
