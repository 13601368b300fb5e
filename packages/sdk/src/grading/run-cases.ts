// Runs a submission's cases, in further jobs if one has too little time for them all.
import type { JobInput, JudgeInput, Language, Result, StepResult } from '@execfleet/protocol';
import { gradeOf } from './grade-of.ts';
import type { CheckedRequest } from './grade-request.ts';
import type { Grade } from './grading.ts';
import { gradingJob } from './grading-job.ts';

/** Without further jobs, a submission that hangs on many cases could never be graded. */
export async function runCases(
  request: CheckedRequest,
  language: Language,
  judge: JudgeInput | undefined,
  run: (job: JobInput) => Promise<Result>,
): Promise<Grade> {
  const job = gradingJob(request, language, judge);
  const compiles = language.compile ? 1 : 0;
  let toRun = job.steps ?? [];
  /** By name, in the order of the first job's steps. */
  const ended = new Map<string, StepResult>();
  for (;;) {
    const result = await run({ ...job, steps: toRun });
    const steps = result.steps ?? [];
    for (const step of steps) ended.set(step.name, step);
    const left = toRun.filter((_, at) => at < compiles || !isDecided(steps[at]));
    const hasRunOut = result.outcome === 'timed_out' || result.outcome === 'cpu_limit';
    const hasStopped = request.stopOnFailure && steps.some((step) => isDecided(step) && !step.ok);
    const canGoOn = left.length > compiles && left.length < toRun.length && !hasStopped;
    if (!hasRunOut || !canGoOn) return gradeOf(result, [...ended.values()], language);
    toRun = left;
  }
}

function isDecided(step: StepResult | undefined): boolean {
  return step !== undefined && step.outcome !== 'skipped' && step.outcome !== 'cancelled';
}
