// Reads the verdicts off a grading job's result.
import {
  COMPILER_STALLED,
  describeFault,
  type Ending,
  type Language,
  type Result,
  type StepResult,
  type Verdict,
  verdictOf,
} from '@execfleet/protocol';
import type { CaseGrade, Grade } from './grading.ts';

/** `steps` has the cases of earlier jobs too, if `result` is that of the last of several. */
export function gradeOf(result: Result, steps: StepResult[], language: Language): Grade {
  const compile = language.compile ? steps[0] : undefined;
  if (compile && !compile.ok) return { ...compileFailure(result), passed: 0, cases: [], compile, jobId: result.id };

  const cases = steps.slice(compile ? 1 : 0).map((step) => caseGrade(step, language));
  const graded = {
    passed: cases.filter(({ verdict }) => verdict === 'accepted').length,
    cases,
    compile,
    jobId: result.id,
  };
  const withVerdict = (wanted: Verdict) => cases.find(({ verdict }) => verdict === wanted);
  const [fault, judgeError] = [withVerdict('fleet_error'), withVerdict('judge_error')];
  if (judgeError && !fault) return { verdict: 'judge_error', message: judgeError.error?.message, ...graded };
  // A job can also fail between its steps, or before the first.
  if (!fault && !['fleet_error', 'judge_error'].includes(verdictOf(result))) {
    for (const { verdict } of cases) if (verdict !== 'accepted' && verdict !== 'skipped') return { verdict, ...graded };
    if (cases.length > 0 && graded.passed === cases.length) return { verdict: 'accepted', ...graded };
  }
  return { verdict: 'fleet_error', message: describeFault(result, fault), ...graded };
}

/** For a job that is not `ok`, and whose first step compiles. */
export function compileFailure(result: Result): { verdict: 'compile_error' | 'fleet_error'; message: string } {
  const step: Ending | undefined = result.steps?.[0];
  if (!step || step.ok || verdictOf(step) === 'fleet_error')
    return { verdict: 'fleet_error', message: describeFault(result, step) };
  if (step.outcome === 'timed_out') return { verdict: 'fleet_error', message: COMPILER_STALLED };
  const ending = step.outcome === 'exited' ? '' : `the compiler ended as ${step.outcome}`;
  // The job's own streams are the compiler's, which as one step of many keeps only a little of them.
  return { verdict: 'compile_error', message: result.stdout + result.stderr + ending };
}

function caseGrade(step: StepResult, { memoryError }: Language): CaseGrade {
  return { verdict: step.outcome === 'skipped' ? 'skipped' : verdictOf(step, memoryError), ...step };
}
