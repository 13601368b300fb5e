import { isExecfleetError, type Plan, quote, sessionLost, takesInput, WORKSPACE } from '@execfleet/protocol';
import { outcomeWithoutCommand, type Run, type RunHooks, runWithoutSandbox } from '@execfleet/sandbox';
import { tokenRevoked } from '@execfleet/store';
import { inSpan, startSpan } from '@execfleet/telemetry';
import { type FinishedRun, JobOutputs } from '../blobs/job-outputs.ts';
import { inlineInputsOf, stageInputs } from '../blobs/stage-inputs.ts';
import { newLayerInCache, transferFault } from '../blobs/worker-blobs.ts';
import type { AllowedJob, WorkerContext } from '../context.ts';
import { holdSession } from '../sessions/hold-session.ts';
import { asLogin } from '../sessions/login.ts';
import type { Session } from '../sessions/session.ts';
import { runSteps } from '../steps/run-steps.ts';
import { injectedValue, secretsFor, valuesToMask } from './job-secrets.ts';
import type { RunningJob, StopReason } from './running-job.ts';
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
  const input = takesInput(job.job) ? await attempt.input.end() : void attempt.input.end();
  return { ...run, input, ...(run.outcome === 'cancelled' && endingAfterStop(attempt)) };
}

/** The sandbox knows only that it was stopped, and not why. */
function endingAfterStop({ stop, input }: RunningJob): Partial<FinishedRun> {
  const reason: StopReason = stop.signal.reason;
  if (input.fault) return { outcome: 'failed', error: input.fault };
  switch (reason) {
    case 'cancelled':
      return {};
    case 'revoked':
      return { error: tokenRevoked().toJSON() };
    case 'closed':
      return { ...outcomeWithoutCommand('exited'), endedBy: 'close' };
    case 'idle':
    case 'lifetime':
      return { outcome: 'timed_out', endedBy: reason };
    default:
      // Nobody cancelled the job: it is the fleet that failed it.
      return {
        outcome: 'worker_lost',
        error: { code: 'unavailable', message: 'the worker was shut down before the job had finished' },
      };
  }
}

/** A new workspace takes the id of the attempt that makes it. */
export function generationOf({ record }: AllowedJob, { attemptId }: RunningJob): string {
  return record.workspace?.generation ?? attemptId;
}

async function runJob(context: WorkerContext, allowed: AllowedJob, attempt: RunningJob): Promise<FinishedRun> {
  const { job, record, copy, fault, session } = allowed;
  if (fault) return runWithoutSandbox(fault);
  await copy?.adopt(attempt, record.workspace?.isLost ? 'lost' : 'moved');
  const kind = job.operation?.kind;
  if (job.session !== undefined && session) return runInSession(context, allowed, attempt, session);
  const operate = kind === 'snapshot' || kind === 'restore' ? runSnapshotOperation : runInSandbox;
  const work = (): Promise<FinishedRun> => operate(context, allowed, attempt);
  const run = await (session && (kind === 'snapshot' || kind === 'write') ? session.inTurn(work) : work());
  return copy ? { ...run, restoredFrom: copy.snapshot } : run;
}

async function runInSession(
  context: WorkerContext,
  allowed: AllowedJob,
  attempt: RunningJob,
  session: Session,
): Promise<FinishedRun> {
  const { operation } = allowed.job;
  const { open, secretEnv, toMask } = session.opened;
  if (operation?.kind === 'extend') {
    if (!session.isOpen) throw sessionLost(session.opened.attempt.jobId);
    return session.extend(operation).then(() => runWithoutSandbox(null));
  }
  if (operation?.network) {
    if (!session.isOpen) throw sessionLost(session.opened.attempt.jobId);
    session.opened.network.set(operation.network);
    return runWithoutSandbox(null);
  }
  return runWithStreams(context, allowed, attempt, secretEnv, (plan, hooks) => {
    if (plan.kind === 'http' || plan.kind === 'openSession') throw new Error(`no ${plan.kind} job runs in a session`);
    const run = (each: typeof plan): Promise<Run> =>
      open.run(allowed.job.login && each.kind === 'shell' ? asLogin(each) : each, attempt.lease, {
        ...hooks,
        secrets: toMask,
      });
    if (allowed.job.context === undefined || plan.kind === 'operation') return run(plan);
    const runUnseen = (each: typeof plan): Promise<Run> =>
      open.run(each, attempt.lease, { signal: hooks.signal, audit: hooks.audit });
    if (plan.kind === 'python') return session.pythons.run(allowed.job, plan, run, runUnseen);
    return session.shells.run(allowed.job, plan, attempt.lease, run);
  });
}

async function runInSandbox(context: WorkerContext, allowed: AllowedJob, attempt: RunningJob): Promise<FinishedRun> {
  const { workspaces, blobs } = context;
  const { job, claims, rules } = allowed;
  const { env: secretEnv, revealed } = secretsFor(job, rules);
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
    if (workspace) workspaces?.open(workspace, revealed);
  } catch (error) {
    context.log.error({ jobId: attempt.jobId, err: error }, 'could not use a workspace');
    return runWithoutSandbox({
      code: 'sandbox_unavailable',
      message: "the worker could not use the workspace's directory; its log says why",
    });
  }

  const directory = job.workspace && (workspace?.directory ?? workspaces?.emptyDirectory);
  const sandbox = directory ? allowed.sandbox.inWorkspace(directory, workspace?.changes) : allowed.sandbox;
  // A file that an earlier job wrote may hold a secret that this job was not given.
  const toMask = valuesToMask(workspace?.secrets ?? revealed, rules);
  const holder = job.openSession && holdSession(context, allowed, attempt, { sandbox, secretEnv, toMask });
  const { plan } = allowed;
  const own: Partial<RunHooks> = {
    secrets: toMask,
    injectedValue: (name) => injectedValue(name, rules, context.rules),
    upstreamProxy: context.upstreamProxy,
    // Beside a session, the files change all the time.
    diskUsage: allowed.session ? undefined : workspace?.diskUsage,
    newLayer: blobs?.holdsLayers ? () => newLayerInCache(blobs, allowed.defer) : undefined,
    onOpen: holder?.onOpen,
    network: holder?.network,
  };
  const run = await (plan.kind === 'steps'
    ? withOutputs(context, allowed, attempt, (hooks) =>
        runSteps(context, { allowed, attempt, plan, workspace: directory, secretEnv, hooks: { ...hooks, ...own } }),
      )
    : runWithStreams(context, allowed, attempt, secretEnv, (staged, hooks) =>
        sandbox.run(staged, attempt.lease, { ...hooks, ...own, prepared: attempt.prepared }),
      )
  ).finally(holder?.end);
  if (workspace && writesWorkspace(allowed)) workspace.changedAt = performance.now();
  // An operation beside the session may have written after the session's last measurement.
  if (workspace) workspace.diskUsage = holder ? undefined : run.diskUsage;
  else if (job.workspace !== undefined && run.error?.code === 'not_found')
    run.error = { ...run.error, message: `${run.error.message}; there is no workspace ${quote(job.workspace)}` };
  return run;
}

/** Fetches the job's inputs, and stores what it gives out, around `run`. */
function runWithStreams(
  context: WorkerContext,
  allowed: AllowedJob,
  attempt: RunningJob,
  secretEnv: Record<string, string>,
  run: (plan: Plan, hooks: RunHooks) => Promise<Run>,
): Promise<FinishedRun> {
  return withOutputs(context, allowed, attempt, async (hooks) => {
    const { plan } = allowed;
    if (plan.kind === 'steps') throw new Error('each step has inputs of its own');
    if (plan.kind === 'http') return run(plan, hooks);
    const inline = inlineInputsOf(context, allowed);
    const inputs = await stageInputs(context, { ...allowed, plan }, attempt.stop.signal, inline);
    allowed.defer(() => inputs.chunks.return?.());
    const withSecrets = 'env' in plan ? { ...plan, env: { ...plan.env, ...secretEnv } } : plan;
    return run({ ...withSecrets, ...inputs.plan }, { ...hooks, inputs: inputs.chunks });
  });
}

async function withOutputs(
  context: WorkerContext,
  allowed: AllowedJob,
  attempt: RunningJob,
  run: (hooks: RunHooks) => Promise<FinishedRun>,
): Promise<FinishedRun> {
  const outputs = new JobOutputs(context, allowed, attempt);
  const ran = await run({
    signal: attempt.stop.signal,
    audit: (kind, payload) => context.store.auditJobEvent(attempt, kind, { ...payload, subject: allowed.claims.sub }),
    onStart: attempt.onStart,
    onOutput(stream, piece) {
      attempt.live.write(stream, piece);
      outputs.writeOutput(stream, piece);
    },
    keepFiles: (piece) => outputs.writeFiles(piece),
    toBlobs: outputs.toBlobs,
  });
  return outputs.end(ran);
}

/** Only such a job makes its workspace, so that reading a mistyped name leaves nothing behind. */
export function writesWorkspace({ job, plan }: AllowedJob): boolean {
  if (job.operation) return job.operation.kind === 'write';
  return (
    'mounts' in plan &&
    plan.mounts.some(
      ({ area, kind, writable }) =>
        writable && (kind === 'workspace' || (job.workspace !== undefined && area === WORKSPACE)),
    )
  );
}
