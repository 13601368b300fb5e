import { ExecfleetError, messageOf, type Plan, quote } from '@execfleet/protocol';
import { type Run, runWithoutSandbox } from '@execfleet/sandbox';
import { tokenRevoked } from '@execfleet/store';
import { inSpan, startSpan } from '@execfleet/telemetry';
import type { AllowedJob, RunningJob, StopReason, WorkerContext } from '../context.ts';

/** Never rejects: whatever goes wrong is in the run's `error`. */
export async function execute(context: WorkerContext, job: AllowedJob, attempt: RunningJob): Promise<Run> {
  const run = await inSpan(startSpan('sandbox', {}, job.span.context), () => runInSandbox(context, job, attempt));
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

async function runInSandbox(context: WorkerContext, allowed: AllowedJob, attempt: RunningJob): Promise<Run> {
  const { workspaces, store } = context;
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

  const files = store.filesWriter(attempt);
  const directory = job.workspace && (workspace?.directory ?? workspaces?.emptyDirectory);
  const sandbox = directory ? allowed.sandbox.inWorkspace(directory, workspace?.changes) : allowed.sandbox;
  // A file that an earlier job wrote may hold a secret that this job was not given.
  const toMask = workspace?.secrets ?? Object.values(job.secrets ?? {});
  const run = await sandbox.run(withSecrets(allowed), attempt.lease, {
    signal: attempt.stop.signal,
    audit: (kind, payload) => store.auditJobEvent(attempt, kind, { ...payload, subject: claims.sub }),
    inputs: store.inputs(attempt.jobId),
    onOutput: (stream, piece) => attempt.live.write(stream, piece),
    secrets: toMask.flatMap((name) => rules.secrets.get(name) ?? []),
    keepFiles: files.write,
    workspaceBytes: workspace?.usedBytes,
  });
  if (workspace) workspace.usedBytes = run.workspaceBytes;
  else if (job.workspace !== undefined && run.error?.code === 'not_found')
    run.error = { ...run.error, message: `${run.error.message}; there is no workspace ${quote(job.workspace)}` };
  return files.end().then(
    () => run,
    (error: unknown) => ({ ...run, files: {}, error: run.error ?? asJobError(error) }),
  );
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

function asJobError(error: unknown): Run['error'] {
  return (error instanceof ExecfleetError ? error : new ExecfleetError('unavailable', messageOf(error))).toJSON();
}
