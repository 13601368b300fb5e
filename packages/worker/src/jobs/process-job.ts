import { type Defer, withCleanUp } from '@execfleet/runtime';
import type { JobRecord } from '@execfleet/store';
import { inSpan } from '@execfleet/telemetry';
import type { Delivery, WorkerContext } from '../context.ts';
import { authorizeJob } from './authorize-job.ts';
import { execute } from './execute.ts';
import { loadJob } from './load-job.ts';
import { startAttempt } from './start-attempt.ts';
import { storeDenial, storeResult } from './store-result.ts';
import { startProcessing } from './tracing.ts';

/** One job's way through a worker. A job that is neither started nor finished stays in the outbox, and comes again. */
export function processJob(worker: WorkerContext, delivery: Delivery): Promise<void> {
  return withCleanUp(async (defer) => {
    const { workspaces } = worker;
    const record = await loadJob(worker, delivery);
    if (!record?.workspace || !workspaces) return record && processRecord(worker, delivery, record, defer);
    const workspace = { ...record.workspace, subject: record.subject };
    const hasWaited = workspaces.locks.isHeld(workspace);
    const unlock = await workspaces.locks.acquire(workspace);
    try {
      // Meanwhile the job may have been cancelled, or its workspace moved away.
      const current = hasWaited || workspaces.isDraining ? await loadJob(worker, { id: delivery.id }) : record;
      if (current) await processRecord(worker, delivery, current, defer);
    } finally {
      // Before the deferred steps, which may wait for a fetch.
      unlock();
    }
  });
}

function processRecord(worker: WorkerContext, delivery: Delivery, record: JobRecord, defer: Defer): Promise<void> {
  return inSpan(startProcessing(worker, record), async (span) => {
    const job = await authorizeJob(worker, { record, span, defer });
    if (!job.allowed) return storeDenial(worker, job);
    const attempt = await startAttempt(worker, job);
    if (attempt) await storeResult(worker, job, attempt, await execute(worker, job, attempt), delivery);
  });
}
