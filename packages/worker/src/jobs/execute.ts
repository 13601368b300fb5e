import { isExecfleetError, type Plan, quote } from '@execfleet/protocol';
import { outcomeWithoutCommand, runWithoutSandbox } from '@execfleet/sandbox';
import { tokenRevoked } from '@execfleet/store';
import { inSpan, startSpan } from '@execfleet/telemetry';
import { type FinishedRun, JobOutputs } from '../blobs/job-outputs.ts';
import { stageInputs } from '../blobs/stage-inputs.ts';
import { newLayerInCache, transferFault } from '../blobs/worker-blobs.ts';
import type { AllowedJob, RunningJob, StopReason, WorkerContext } from '../context.ts';
import { runSnapshotOperation } from './snapshot-operations.ts';

/** Never rejects: whatever goes wrong is in the run's `error`. */
export async function execute(context: WorkerContext, job: AllowedJob, attempt: RunningJob): Promise<FinishedRun> {
  const run = await inSpan(startSpan('sandbox', {}, job.span.context), () =>
    runJob(context, job, attempt).catch((error: unknown) => {
      if (attempt.stop.signal.aborted) return { ...runWithoutSandbox(null), ...outcomeWithoutCommand('cancelled') };
      if (!isExecfleetError(error))
        context.log.error({ jobId: attempt.jobId, err: error }, "could not move a job's files");
      return runWithoutSandbox(transferFault(error));
    }),
  );
  const reason: StopReason | undefined = attempt.stop.signal.reason;
  if (run.outcome !== 'cancelled' || reason === 'cancelled') return run;
  if (reason === 'revoked') return { ...run, error: tokenRevoked().toJSON() };
  // Nobody cancelled the job: it is the fleet that failed it.
  const message = 'the worker was shut down before the job had finished';
  return { ...run, outcome: 'worker_lost', error: { code: 'unavailable', message } };
}

/** A new workspace takes the id of the attempt that makes it. */
export function generationOf({ record }: AllowedJob, { attemptId }: RunningJob): string {
  return record.workspace?.generation ?? attemptId;
}

async function runJob(context: WorkerContext, allowed: AllowedJob, attempt: RunningJob): Promise<FinishedRun> {
  const { job, record, copy, fault } = allowed;
  if (fault) return runWithoutSandbox(fault);
  await copy?.adopt(attempt, record.workspace?.isLost ? 'lost' : 'moved');
  const kind = job.operation?.kind;
  const run = await (kind === 'snapshot' || kind === 'restore' ? runSnapshotOperation : runInSandbox)(
    context,
    allowed,
    attempt,
  );
  return copy ? { ...run, restoredFrom: copy.snapshot } : run;
}

async function runInSandbox(context: WorkerContext, allowed: AllowedJob, attempt: RunningJob): Promise<FinishedRun> {
  const { workspaces, store, blobs } = context;
  const { job, claims, rules } = allowed;
  let { workspace } = allowed;
  try {
    if (job.operation?.kind === 'delete') {
      if (workspace) await workspaces?.remove(workspace);
      return runWithoutSandbox(null);
    }
    if (job.workspace !== undefined && writesWorkspace(allowed))
      workspace ??= await workspaces?.create({
        subject: claims.sub,
        name: job.workspace,
        generation: generationOf(allowed, attempt),
      });
    if (workspace) workspaces?.open(workspace, Object.values(job.secrets ?? {}));
  } catch (error) {
    context.log.error({ jobId: attempt.jobId, err: error }, 'could not use a workspace');
    return runWithoutSandbox({
      code: 'sandbox_unavailable',
      message: "the worker could not use the workspace's directory; its log says why",
    });
  }

  const outputs = new JobOutputs(context, allowed, attempt);
  const inputs = await stageInputs(context, allowed, attempt.stop.signal);
  allowed.defer(() => inputs.chunks.return?.());
  const directory = job.workspace && (workspace?.directory ?? workspaces?.emptyDirectory);
  const sandbox = directory ? allowed.sandbox.inWorkspace(directory, workspace?.changes) : allowed.sandbox;
  // A file that an earlier job wrote may hold a secret that this job was not given.
  const toMask = workspace?.secrets ?? Object.values(job.secrets ?? {});
  const run = await sandbox.run({ ...withSecrets(allowed), ...inputs.plan }, attempt.lease, {
    signal: attempt.stop.signal,
    audit: (kind, payload) => store.auditJobEvent(attempt, kind, { ...payload, subject: claims.sub }),
    inputs: inputs.chunks,
    onOutput(stream, piece) {
      attempt.live.write(stream, piece);
      outputs.writeOutput(stream, piece);
    },
    secrets: toMask.flatMap((name) => rules.secrets.get(name) ?? []),
    keepFiles: (piece) => outputs.writeFiles(piece),
    toBlobs: outputs.toBlobs,
    diskUsage: workspace?.diskUsage,
    newLayer: blobs?.holdsLayers ? () => newLayerInCache(blobs, allowed.defer) : undefined,
  });
  if (workspace && writesWorkspace(allowed)) workspace.changedAt = performance.now();
  if (workspace) workspace.diskUsage = run.diskUsage;
  else if (job.workspace !== undefined && run.error?.code === 'not_found')
    run.error = { ...run.error, message: `${run.error.message}; there is no workspace ${quote(job.workspace)}` };
  return outputs.end(run);
}

/** Only such a job makes its workspace, so that reading a mistyped name leaves nothing behind. */
export function writesWorkspace({ job, plan }: AllowedJob): boolean {
  if (job.operation) return job.operation.kind === 'write';
  return 'mounts' in plan && plan.mounts.some(({ kind, writable }) => kind === 'workspace' && writable);
}

function withSecrets({ job, plan, rules: { secrets } }: AllowedJob): Plan {
  if (!job.secrets || !('env' in plan)) return plan;
  const values = Object.entries(job.secrets).map(([variable, name]) => [variable, secrets.get(name)]);
  return { ...plan, env: { ...plan.env, ...Object.fromEntries(values) } };
}
