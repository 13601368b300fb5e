import { randomUUID } from 'node:crypto';
import { inputAt } from '@execfleet/policy';
import { Lease } from '@execfleet/sandbox';
import type { AllowedJob, WorkerContext } from '../context.ts';
import { renewLeases } from '../lifecycle/leases.ts';
import { digestPrograms } from '../steps/steps-audit.ts';
import { dispatchAudit } from './build-result.ts';
import { writesWorkspace } from './execute.ts';
import { openLiveStreams } from './open-live-streams.ts';
import { prepareSandbox } from './prepare-sandbox.ts';
import { reserveRoom } from './reserve-room.ts';
import type { RunningJob, StopReason } from './running-job.ts';

const MOST_RENEWALS_BEFORE_RUN = 3;

/** Has Redis audit the start and grant a lease. Resolves to undefined if the job is not to run here after all. */
export async function startAttempt(context: WorkerContext, job: AllowedJob): Promise<RunningJob | undefined> {
  const { id: worker, store, leaseMs, running, workspaces } = context;
  const { record, plan, claims, rules, copy, located } = job;
  if (!(await reserveRoom(context, job))) return undefined;
  const prepared = prepareSandbox(context, job);
  const brought = 'program' in plan ? inputAt(plan.program.realPath, plan) : undefined;
  const programSha256 =
    brought?.sha256 ??
    located?.programSha256 ??
    (plan.kind === 'steps' ? null : await rules.sandbox.digestProgram(plan));
  const steps = plan.kind === 'steps' ? await digestPrograms(rules.sandbox, plan) : undefined;

  const attempt = { jobId: record.id, attemptId: copy?.workspace.generation ?? randomUUID() };
  const stop = new AbortController();
  const streams = openLiveStreams(context, job, attempt, stop);
  const lease = new Lease(leaseMs);
  // A message to stop the job can overtake the answer to its start, as it comes by another connection.
  let mayBeStopped = false;
  const stopListening = store.onStop((id) => {
    mayBeStopped ||= id === record.id;
  });
  const audit = dispatchAudit(job, programSha256, steps);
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

  if (started.isWatched) streams.live.watch();
  const takesSlot = !job.session && !job.job.openSession;
  const runningJob = {
    ...attempt,
    ...streams,
    lease,
    stop,
    prepared,
    programSha256,
    takesSlot,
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
