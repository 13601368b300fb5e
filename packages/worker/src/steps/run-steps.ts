// A job that has steps: its files go in, its steps run in order, and what it collects comes out.
import { setMaxListeners } from 'node:events';
import {
  ExecfleetError,
  type Job,
  type JobStep,
  nameOfStep,
  type OperationPlan,
  type OutputStream,
  type StepPlan,
  type StepsPlan,
} from '@execfleet/protocol';
import { type Defer, withCleanUp } from '@execfleet/runtime';
import {
  type JobControls,
  OutputCapture,
  type Run,
  type RunHooks,
  runWithoutSandbox,
  SecretMasks,
} from '@execfleet/sandbox';
import type { FinishedRun } from '../blobs/job-outputs.ts';
import type { AllowedJob, WorkerContext } from '../context.ts';
import type { RunningJob } from '../jobs/running-job.ts';
import { CommandRunner } from './command-runner.ts';
import { runStep, type StepToRun } from './run-step.ts';
import { runInOrder, type Task } from './schedule.ts';
import { layerMaker, newSharedDirectory, SharedFiles } from './shared-files.ts';
import { StepInputs } from './step-inputs.ts';
import { memoryOfStep, wantedMemoryOf } from './step-memory.ts';
import { StepProgress } from './step-progress.ts';

const NOT_COLLECTED_AFTER = ['cancelled', 'worker_lost'];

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
    const { allowed, attempt, plan, hooks } = request;
    const { job, sandbox } = allowed;
    const inputs = await StepInputs.load(worker, allowed);
    const shared = needsSharedFiles(job) ? openSharedFiles(worker, request, defer) : undefined;
    const { steps, hasFilesLeft } = stepsToRun(request, shared === undefined);
    const newLayer = worker.stepsDirectory === undefined ? undefined : layerMaker(worker.stepsDirectory);

    const progress = new StepProgress(
      steps.map(({ name }) => name),
      plan.limits,
      attempt.stop.signal,
    );
    const { signal } = progress;
    setMaxListeners(0, signal);
    const runner = new CommandRunner({
      ...{ log: worker.log.child({ jobId: attempt.jobId }), lease: attempt.lease, inputs, shared },
      place: (each, access) =>
        shared?.place(each, access) ?? { sandbox, plan: each, withLayers: (layers) => ({ layers }) },
      hooks: { ...hooks, signal, newLayer, onOutput: undefined, onStart: () => progress.noteStart() },
    });
    hooks.onStart?.(controlsOfAll(runner.running));
    const output = captureOutput(request);
    let last: Run | undefined;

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
          last = run.isolation ? run : last;
          progress.record(at, result, step.onFailure !== 'continue');
        },
      };
    }

    if (hasFilesLeft) {
      const written = await runner.run({ command: job, plan: writePlan(plan), access: 'write' });
      if (written.outcome !== 'exited') progress.fail(written);
    }
    const memoryBytes = Math.min(wantedMemoryOf(allowed, plan), worker.capacity.budgetBytes);
    await runInOrder(steps.map(taskFor), { cpus: plan.limits.cpus, memoryBytes }, () => progress.mayGoOn());
    const ending = progress.end();

    const wantsFiles = shared && plan.collect && last && !NOT_COLLECTED_AFTER.includes(ending.outcome);
    const collected = wantsFiles ? await collect(shared, request) : shared ? undefined : last;
    const { files, skippedFiles } = collected ?? runWithoutSandbox(null);
    return {
      ...{ ...ending, ...output.end(), files, skippedFiles, steps: progress.results },
      error: ending.error ?? (wantsFiles ? (collected?.error ?? null) : null),
      isolation: last?.isolation ?? null,
      diskUsage: shared?.usage,
    };
  });
}

/** A job of one step can mostly do with that step's own scratch space. */
function needsSharedFiles({ steps = [], workspace, collect, ...job }: Job): boolean {
  const [first] = steps;
  if (steps.length > 1 || workspace !== undefined || !first) return true;
  return (hasFiles(job) && hasFiles(first)) || Boolean(first.discard && collect?.length);
}

function hasFiles({ files, references, directories }: Pick<Job, 'files' | 'references' | 'directories'>): boolean {
  return (files ?? references?.files ?? directories) !== undefined;
}

function openSharedFiles(
  worker: WorkerContext,
  { allowed, plan, workspace, hooks }: StepsRequest,
  defer: Defer,
): SharedFiles {
  const { job, sandbox } = allowed;
  if (worker.stepsDirectory === undefined)
    throw new ExecfleetError('sandbox_unavailable', 'this worker has no directory for the files that steps share');
  const directory = workspace ?? newSharedDirectory(worker.stepsDirectory, plan, sandbox, defer);
  const shared = new SharedFiles(directory, sandbox, plan, job.steps?.filter(({ discard }) => discard).length ?? 0);
  shared.usage = workspace === undefined ? { bytes: 0, estimateForMs: 0 } : hooks.diskUsage;
  return shared;
}

/** Where it can, the first step brings the job's files in, which saves a sandbox. */
function stepsToRun(
  { allowed: { job }, plan, secretEnv }: StepsRequest,
  isAlone: boolean,
): { steps: StepToRun[]; hasFilesLeft: boolean } {
  const steps = (job.steps ?? []).map((step, at): StepToRun => {
    const { program, ...judges } = plan.steps[at] as StepPlan;
    const env = job.secrets ? { ...program.env, ...secretEnv } : program.env;
    return { name: nameOfStep(step, at), step, plan: { ...judges, program: { ...program, env } } };
  });
  const first = steps[0] as StepToRun;
  if (isAlone) first.plan.program.collect = plan.collect;
  if (!hasFiles(job)) return { steps, hasFilesLeft: false };
  if (!isAlone && (first.step.discard || hasFiles(first.step))) return { steps, hasFilesLeft: true };

  const references = (first.step.references ?? job.references) && { ...first.step.references, ...job.references };
  first.step = { ...first.step, files: job.files, references } satisfies JobStep;
  Object.assign(first.plan.program, { files: plan.files, directories: plan.directories });
  return { steps, hasFilesLeft: false };
}

/** With `directories`, no link is followed, as for a plain job's files. */
function writePlan({ collect: _, ...plan }: StepsPlan): OperationPlan {
  return {
    ...plan,
    kind: 'operation',
    operation: { kind: 'write' },
    egress: undefined,
    directories: plan.directories ?? [],
  };
}

/** After a timeout too, when the steps' own signal has been aborted. */
async function collect(shared: SharedFiles, { attempt, plan: ofJob, hooks }: StepsRequest): Promise<Run> {
  const { subject, limits, mounts, image, collect: patterns } = ofJob;
  const operation: OperationPlan = {
    ...{ kind: 'operation', operation: { kind: 'download' }, collect: patterns },
    ...{ subject, limits, mounts, image, capabilities: [], requiredCapabilities: [] },
  };
  const { sandbox, plan } = shared.place(operation, 'write');
  const run = await sandbox.run(plan, attempt.lease, { ...hooks, diskUsage: shared.usage });
  if (run.outcome === 'exited' || run.error) return run;
  return {
    ...run,
    error: { code: 'unavailable', message: 'the job was stopped while its files were being collected' },
  };
}

/** The pieces have been masked already. */
function captureOutput({ plan, hooks }: StepsRequest) {
  const capture = (stream: OutputStream): OutputCapture =>
    new OutputCapture(
      plan.limits.outputBytes,
      plan.output,
      new SecretMasks().masker(),
      hooks.onOutput?.bind(null, stream),
    );
  const captures = { stdout: capture('stdout'), stderr: capture('stderr') };
  return {
    write: (stream: OutputStream, piece: Buffer): void => captures[stream].write(piece),
    end: () => ({ stdout: captures.stdout.end(), stderr: captures.stderr.end() }),
  };
}

/** Such a job takes no input, but a client may send it a signal. */
function controlsOfAll(running: ReadonlySet<JobControls>): JobControls {
  const ignore = (): void => {};
  return {
    ...{ write: async () => false, endInput: async () => {}, resize: ignore, holdOutput: ignore, stop: ignore },
    signal(name) {
      for (const controls of running) controls.signal(name);
    },
  };
}
