import { ExecfleetError, quote } from '@execfleet/protocol';
import { outcomeWithoutCommand, runWithoutSandbox } from '@execfleet/sandbox';
import type { FinishedRun } from '../blobs/job-outputs.ts';
import type { AllowedJob, WorkerContext } from '../context.ts';
import { copySnapshot } from '../workspaces/restore-snapshot.ts';
import { takeSnapshot } from '../workspaces/take-snapshot.ts';
import type { RunningJob } from './running-job.ts';

/** Runs a `snapshot` or a `restore`. One that runs out of time has changed nothing. */
export async function runSnapshotOperation(
  worker: WorkerContext,
  allowed: AllowedJob,
  attempt: RunningJob,
): Promise<FinishedRun> {
  const [began, timeout] = [performance.now(), AbortSignal.timeout(allowed.plan.limits.timeoutMs)];
  const signal = AbortSignal.any([attempt.stop.signal, timeout]);
  const operate = allowed.job.operation?.kind === 'snapshot' ? snapshot : restore;
  const done = await operate(worker, allowed, attempt, signal).catch((error: unknown) =>
    timeout.aborted ? outcomeWithoutCommand('timed_out') : Promise.reject(error),
  );
  const run = runWithoutSandbox(null);
  return { ...run, ...done, usage: { ...run.usage, wallMs: Math.round(performance.now() - began) } };
}

async function snapshot(
  worker: WorkerContext,
  { job, workspace, session }: AllowedJob,
  attempt: RunningJob,
  signal: AbortSignal,
): Promise<Partial<FinishedRun>> {
  if (!workspace) throw new ExecfleetError('not_found', `there is no workspace ${quote(job.workspace ?? '')}`);
  const take = (check?: () => Promise<void>) =>
    takeSnapshot(worker, workspace, { reason: 'asked', attempt, tags: job.tags }, signal, check);
  const taken = await (session ? session.opened.open.whilePaused(take) : take());
  if (!taken) throw new ExecfleetError('unavailable', 'the job has ended already');
  return { ...taken, diskUsage: workspace.diskUsage };
}

async function restore(
  worker: WorkerContext,
  { job, claims, workspace: old, defer }: AllowedJob,
  attempt: RunningJob,
  signal: AbortSignal,
): Promise<Partial<FinishedRun>> {
  const { workspaces } = worker;
  const [name, id] = [job.workspace, job.operation?.snapshot];
  if (!workspaces || !name || !id)
    throw new ExecfleetError('invalid_args', 'a restore needs a workspace and a snapshot');
  const identity = { subject: claims.sub, name, generation: attempt.attemptId };
  const copy = await copySnapshot(worker, workspaces, identity, id, { signal, defer });
  signal.throwIfAborted();
  await copy.adopt(attempt, 'asked');
  // The caller need not wait for the old files to go.
  if (old) void workspaces.remove(old);
  return { restoredFrom: id };
}
