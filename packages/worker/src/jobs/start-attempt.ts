import { randomUUID } from 'node:crypto';
import { inputAt } from '@execfleet/policy';
import { messageOf } from '@execfleet/protocol';
import { Lease } from '@execfleet/sandbox';
import { inputMemoryOf } from '../blobs/stage-inputs.ts';
import type { AllowedJob, RunningJob, StopReason, WorkerContext } from '../context.ts';
import { renewLeases } from '../lifecycle/leases.ts';
import { dispatchAudit } from './build-result.ts';
import { writesWorkspace } from './execute.ts';
import { LiveOutput } from './live-output.ts';
import { loadJob } from './load-job.ts';

const MOST_RENEWALS_BEFORE_RUN = 3;
const RECHECK_MS = 1000;

/** Has Redis audit the start and grant a lease. Resolves to undefined if the job is not to run here after all. */
export async function startAttempt(context: WorkerContext, job: AllowedJob): Promise<RunningJob | undefined> {
  const { id: worker, store, leaseMs, running, log, workspaces } = context;
  const { record, plan, claims, rules, copy, located } = job;
  if (!(await reserveMemory(context, job))) return undefined;
  const brought = 'program' in plan ? inputAt(plan.program.realPath, plan) : undefined;
  const programSha256 = brought?.sha256 ?? located?.programSha256 ?? (await rules.sandbox.digestProgram(plan));

  const attempt = { jobId: record.id, attemptId: copy?.workspace.generation ?? randomUUID() };
  const lease = new Lease(leaseMs);
  // A message to stop the job can overtake the answer to its start, as it comes by another connection.
  let mayBeStopped = false;
  const stopListening = store.onStop((id) => {
    mayBeStopped ||= id === record.id;
  });
  const audit = dispatchAudit(job, programSha256);
  const place = {
    node: workspaces?.node,
    generation: record.workspace?.generation,
    restoreFrom: record.workspace?.restoreFrom,
    makesWorkspace: writesWorkspace(job) && !record.workspace?.restoreFrom && !job.fault,
  };
  const started = await store
    .start(attempt, { number: record.attempts + 1, worker, leaseMs, claims, audit, ...place })
    .finally(stopListening);
  if (!started) return undefined;

  const live = new LiveOutput((chunks, kept) =>
    store
      .appendOutput(attempt, chunks, kept)
      .catch((error: unknown) => log.warn({ jobId: record.id, reason: messageOf(error) }, 'could not pass output on')),
  );
  if (started.isWatched) live.watch();
  const runningJob = {
    ...attempt,
    lease,
    stop: new AbortController(),
    live,
    programSha256,
    startedAt: started.startedAt,
  };
  running.set(record.id, runningJob);
  // The lease has been running since before the start, which Redis may have been slow to confirm.
  for (let renewals = 0; (lease.isHalfExpired || mayBeStopped) && renewals < MOST_RENEWALS_BEFORE_RUN; renewals++) {
    mayBeStopped = false;
    await renewLeases(context, [runningJob]).catch(() => {});
  }
  if (context.givingUp.aborted) runningJob.stop.abort('shutdown' satisfies StopReason);
  return runningJob;
}

/** False if, before there was memory, the job went elsewhere, the worker began to drain, or its rules changed. */
async function reserveMemory(context: WorkerContext, allowed: AllowedJob): Promise<boolean> {
  const { record, plan, rules } = allowed;
  const { store, capacity, draining } = context;
  const { id, releasedTo = '' } = record;
  // The job's inputs are in memory too, outside its cgroup.
  const bytes = Math.min(plan.limits.memoryBytes + inputMemoryOf(allowed), capacity.budgetBytes);
  for (let isFirstTry = true; draining.aborted || !capacity.reserve(id, bytes); isFirstTry = false) {
    // Another worker of the pool may have memory sooner.
    if (isFirstTry || draining.aborted) await store.enqueue([[id, releasedTo]]);
    if (draining.aborted) return false;
    await capacity.whenFree(id, bytes, RECHECK_MS);
    if (!(await loadJob(context, { id })) || context.rules !== rules) return false;
  }
  return true;
}
