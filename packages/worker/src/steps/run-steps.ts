// A job that has steps: its files go in, its steps run in order, and what it collects comes out.
import { setMaxListeners } from 'node:events';
import { ExecfleetError, type OperationPlan, type StepsPlan } from '@execfleet/protocol';
import { type Defer, withCleanUp } from '@execfleet/runtime';
import type { Run, RunHooks } from '@execfleet/sandbox';
import type { FinishedRun } from '../blobs/job-outputs.ts';
import type { AllowedJob, WorkerContext } from '../context.ts';
import type { RunningJob } from '../jobs/running-job.ts';
import { arrangeSteps, type StepToRun } from './arrange-steps.ts';
import { CommandRunner } from './command-runner.ts';
import { joinControls, joinOutput } from './joined-streams.ts';
import { runStep } from './run-step.ts';
import { runInOrder, type Task } from './schedule.ts';
import { layerMaker, newSharedDirectory, SharedFiles } from './shared-files.ts';
import { StepInputs } from './step-inputs.ts';
import { memoryOfStep, wantedMemoryOf } from './step-memory.ts';
import { StepProgress } from './step-progress.ts';

type Collected = Pick<Run, 'files' | 'skippedFiles' | 'error'>;

const NO_FILES: Collected = { files: {}, error: null };

export interface StepsRequest {
  allowed: AllowedJob;
  attempt: RunningJob;
  plan: StepsPlan;
  /** The directory of the job's workspace, if it has one. */
  workspace: string | undefined;
  secretEnv: Record<string, string>;
  /** As for a plain job. `onOutput` gets the output of the steps that are not discarded. */
  hooks: RunHooks;
}

export function runSteps(worker: WorkerContext, request: StepsRequest): Promise<FinishedRun> {
  return withCleanUp(async (defer) => {
    const { allowed, attempt, plan, secretEnv, hooks } = request;
    const { job, sandbox } = allowed;
    const { steps, needsSharedFiles, needsWrite } = arrangeSteps(job, plan, secretEnv);
    const inputs = await StepInputs.load(worker, allowed);
    const shared = needsSharedFiles ? openSharedFiles(worker, request, defer) : undefined;
    const progress = new StepProgress(
      steps.map(({ name }) => name),
      plan.limits,
      attempt.stop.signal,
    );
    const { signal } = progress;
    setMaxListeners(0, signal);
    const newLayer = layerMaker(worker.stepsDirectory);
    const runner = new CommandRunner({
      ...{ log: worker.log.child({ jobId: attempt.jobId }), lease: attempt.lease, sandbox, inputs, shared },
      hooks: { ...hooks, signal, newLayer, onOutput: undefined, onStart: () => progress.noteStart() },
    });
    hooks.onStart?.(joinControls(runner.running));
    const output = joinOutput(plan, hooks);
    let lastInSandbox: Run | undefined;

    function taskFor(toRun: StepToRun, at: number): Task {
      const { name, step } = toRun;
      const own: Partial<RunHooks> = {
        audit: (kind, payload) => hooks.audit(kind, { ...payload, step: name }),
        onOutput: step.discard ? undefined : output.write,
      };
      return {
        isParallel: step.discard === true,
        cpus: toRun.plan.program.limits.cpus,
        memoryBytes: memoryOfStep(allowed, step, toRun.plan),
        async run() {
          const { result, run } = await runStep({ runner, inputs, signal, hooks: own }, toRun);
          if (run.isolation) lastInSandbox = run;
          progress.record(at, result, step.onFailure !== 'continue');
        },
      };
    }

    if (needsWrite) {
      // With `directories`, no link is followed, as for a plain job's files.
      const write = transferPlan(plan, { files: job.files, directories: job.directories ?? [] }, 'write');
      const written = await runner.run({ command: job, plan: write, access: 'write' });
      if (written.outcome !== 'exited') progress.fail(written);
    }
    const memoryBytes = Math.min(wantedMemoryOf(allowed, plan), worker.capacity.budgetBytes);
    await runInOrder(steps.map(taskFor), { cpus: plan.limits.cpus, memoryBytes }, () => progress.mayGoOn());
    const ending = progress.end();

    const { files, skippedFiles, error } = await collectFiles(request, shared, lastInSandbox, ending.outcome);
    return {
      ...{ ...ending, ...output.end(), files, skippedFiles, steps: progress.results },
      error: ending.error ?? error,
      isolation: lastInSandbox?.isolation ?? null,
      diskUsage: shared?.usage,
    };
  });
}

function openSharedFiles(
  worker: WorkerContext,
  { allowed, plan, workspace, hooks }: StepsRequest,
  defer: Defer,
): SharedFiles {
  const { sandbox } = allowed;
  if (worker.stepsDirectory === undefined)
    throw new ExecfleetError('sandbox_unavailable', 'this worker has no directory for the files that steps share');
  const directory = workspace ?? newSharedDirectory(worker.stepsDirectory, plan, sandbox, defer);
  const shared = new SharedFiles(directory, sandbox, plan);
  shared.usage = workspace === undefined ? { bytes: 0, estimateForMs: 0 } : hooks.diskUsage;
  return shared;
}

async function collectFiles(
  { attempt, plan, hooks }: StepsRequest,
  shared: SharedFiles | undefined,
  lastInSandbox: Run | undefined,
  outcome: Run['outcome'],
): Promise<Collected> {
  if (!plan.collect || !lastInSandbox || outcome === 'cancelled' || outcome === 'worker_lost') return NO_FILES;
  // The job's one step has collected them.
  if (!shared) return lastInSandbox;

  // Not through the runner, whose signal has been aborted if the job timed out.
  const placed = shared.place(transferPlan(plan, { collect: plan.collect }, 'download'), 'write');
  const run = await placed.sandbox.run(placed.plan, attempt.lease, { ...hooks, diskUsage: shared.usage });
  if (run.outcome === 'exited' || run.error) return run;
  return {
    ...run,
    error: { code: 'unavailable', message: 'the job was stopped while its files were being collected' },
  };
}

function transferPlan(
  { subject, limits, mounts, image }: StepsPlan,
  files: Pick<OperationPlan, 'files' | 'directories' | 'collect'>,
  kind: 'write' | 'download',
): OperationPlan {
  const bare = { subject, limits, mounts, image, capabilities: [], requiredCapabilities: [] };
  return { ...bare, ...files, kind: 'operation', operation: { kind } };
}
