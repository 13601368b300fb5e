// Saves the sandboxes that a job's steps can do without: a step can bring the job's files in, and take them out.
import {
  bytesOf,
  innermost,
  type Job,
  type JobStep,
  nameOfStep,
  type StepPlan,
  type StepsPlan,
  WORKSPACE,
} from '@execfleet/protocol';

export interface StepToRun {
  name: string;
  step: JobStep;
  plan: StepPlan;
}

export interface Arrangement {
  steps: StepToRun[];
  /** False for one step that can do with its own scratch space. That step also collects the job's files. */
  needsSharedFiles: boolean;
  /** The job's files have to be written before the first step. */
  needsWrite: boolean;
}

export function arrangeSteps(job: Job, plan: StepsPlan, secretEnv: Record<string, string>): Arrangement {
  const [first, ...others] = (job.steps ?? []).map((step, at): StepToRun => {
    const planned = plan.steps[at] as StepPlan;
    const toRun = { name: nameOfStep(step, at), step, plan: planned };
    return job.secrets ? withProgram(toRun, { env: { ...planned.program.env, ...secretEnv } }) : toRun;
  }) as [StepToRun, ...StepToRun[]];

  const mayWriteAll = innermost(first.plan.program.mounts, WORKSPACE)?.writable === true;
  const canBringFiles = !hasFiles(job) || (!hasFiles(first.step) && mayWriteAll);
  const isAlone =
    others.length === 0 &&
    job.workspace === undefined &&
    canBringFiles &&
    bytesOf(job) <= first.plan.program.limits.scratchBytes &&
    !(first.step.discard && plan.collect);
  if (isAlone) {
    const only = withProgram(withJobsFiles(first, job), { collect: plan.collect });
    return { steps: [only], needsSharedFiles: false, needsWrite: false };
  }
  if (canBringFiles && !first.step.discard)
    return { steps: [withJobsFiles(first, job), ...others], needsSharedFiles: true, needsWrite: false };
  return { steps: [first, ...others], needsSharedFiles: true, needsWrite: hasFiles(job) };
}

function hasFiles({ files, references, directories }: Pick<Job, 'files' | 'references' | 'directories'>): boolean {
  return (files ?? references?.files ?? directories) !== undefined;
}

function withJobsFiles(toRun: StepToRun, job: Job): StepToRun {
  if (!hasFiles(job)) return toRun;
  const { files, directories } = job;
  // Only the step can have a stdin, and only the job has files here.
  const references = (toRun.step.references ?? job.references) && { ...toRun.step.references, ...job.references };
  return withProgram({ ...toRun, step: { ...toRun.step, files, references } }, { files, directories });
}

function withProgram(toRun: StepToRun, changes: Partial<StepPlan['program']>): StepToRun {
  return { ...toRun, plan: { ...toRun.plan, program: { ...toRun.plan.program, ...changes } } };
}
