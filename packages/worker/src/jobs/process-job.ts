import { withCleanUp } from '@execfleet/runtime';
import { inSpan } from '@execfleet/telemetry';
import type { Delivery, JobContext, WorkerContext } from '../context.ts';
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
    if (record?.session) {
      // Without the session, the job is left for Redis to end along with that.
      const session = await worker.sessions.find(record.session);
      return session?.busyWith(() => processRecord(worker, delivery, { record, defer, session }));
    }
    if (!record?.workspace || !workspaces) return record && processRecord(worker, delivery, { record, defer });
    const workspace = { ...record.workspace, subject: record.subject };
    const hasWaited = workspaces.locks.isHeld(workspace);
    const unlock = await workspaces.locks.acquire(workspace);
    try {
      // Meanwhile the job may have been cancelled, or its workspace moved away.
      const current = hasWaited || workspaces.isDraining ? await loadJob(worker, { id: delivery.id }) : record;
      if (current) await processRecord(worker, delivery, { record: current, defer });
    } finally {
      // Before the deferred steps, which may wait for a fetch.
      unlock();
    }
  });
}

function processRecord(
  worker: WorkerContext,
  delivery: Delivery,
  known: Pick<JobContext, 'record' | 'defer' | 'session'>,
): Promise<void> {
  return inSpan(startProcessing(worker, known.record), async (span) => {
    const job = await authorizeJob(worker, { ...known, span });
    if (!job.allowed) return storeDenial(worker, job);
    const attempt = await startAttempt(worker, job);
    if (!attempt) return;
    if (job.job.openSession) delivery.freeSlot?.();
    await storeResult(
      worker,
      job,
      attempt,
      await execute(worker, job, attempt),
      attempt.takesSlot ? delivery.next : undefined,
    );
  });
}
