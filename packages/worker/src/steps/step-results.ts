import {
  type CommandPlan,
  type CommandResult,
  describeEnding,
  type JobError,
  type Judge,
  type StepResult,
} from '@execfleet/protocol';
import { type Run, runWithoutSandbox } from '@execfleet/sandbox';
import { endingOf } from '../jobs/ending.ts';

const FLEETS_ERRORS: JobError['code'][] = ['sandbox_unavailable', 'unavailable', 'not_verified', 'not_found'];

export function commandResult(run: Run, { limits, output }: CommandPlan): CommandResult {
  return { ...endingOf(run, output), usage: run.usage, limits };
}

export function skippedStep(name: string): StepResult {
  const run = runWithoutSandbox(null);
  return { name, ...endingOf(run), outcome: 'skipped', ok: false, exitCode: null, usage: run.usage, limits: null };
}

/** Whether the fleet stopped or failed the command, whose ending then says nothing about the command itself. */
export function wasInterrupted({ outcome, error }: Pick<CommandResult, 'outcome' | 'error'>): boolean {
  if (outcome === 'failed') return error !== null && FLEETS_ERRORS.includes(error.code);
  return outcome === 'cancelled' || outcome === 'worker_lost';
}

/** What becomes of a step's result once its checker or interactor has ended. */
export function judged(
  step: StepResult,
  role: 'checker' | 'interactor',
  result: CommandResult,
  judge: Judge,
): StepResult {
  const withJudge = { ...step, [role]: result, ok: false };
  if (wasInterrupted(step)) return withJudge;
  // The program may have failed only because its judge was gone.
  if (wasInterrupted(result)) return { ...withJudge, outcome: result.outcome, exitCode: null, error: result.error };

  const { accepted = 0, wrong } = judge.exitCodes ?? {};
  const { exitCode } = result;
  if (exitCode === accepted) return { ...withJudge, ok: step.ok, matched: true };
  if (exitCode !== null && (wrong?.includes(exitCode) ?? true)) return { ...withJudge, matched: false };
  // A program that waits for a hung interactor is the first to time out, and is not to blame.
  const hasHung = step.outcome === 'timed_out' && ['timed_out', 'cpu_limit'].includes(result.outcome);
  const hasFailedFirst = step.endedFirst === 'program' && !step.ok;
  if (hasFailedFirst && !hasHung && result.outcome !== 'failed') return { ...withJudge, matched: false };
  const message = `the ${role} gave no verdict: ${describeEnding(result, result.limits) ?? `it exited with ${exitCode}`}`;
  return { ...withJudge, error: { code: 'judge_failed', message, field: role } };
}
