// The two stages of `run_code`, compiling and running: their limits, and what is reported of each.
import {
  describeFault,
  ExecfleetError,
  formatBytes,
  type Limits,
  type Result,
  type StepResult,
  signalNumber,
  verdictOf,
} from '@execfleet/protocol';

/** How much longer than its timeout a stage may take on a busy worker. */
const WALL_CLOCK_FACTOR = 3;
/** A program that used less of its time than this was asleep. One that used more was kept waiting for a core. */
const ASLEEP_BELOW = 0.05;

export interface Stage {
  status: 'Finished' | 'TimeLimitExceeded';
  execution_time: number;
  return_code: number | null;
  stdout: string;
  stderr: string;
}

/** The timeout is applied to CPU time, which does not depend on the worker's load. */
export function stageLimits(timeoutS: number, mostWallMs = Infinity): Partial<Limits> {
  const cpuMs = Math.ceil(timeoutS * 1000);
  return { cpuMs, timeoutMs: Math.ceil(Math.min(WALL_CLOCK_FACTOR * cpuMs, mostWallMs)), graceMs: 0 };
}

/** For a job of one step. Throws if the result says nothing about the program. */
export function stageOf(result: Result, timeoutS: number): Stage {
  const [step] = result.steps ?? [];
  if (result.outcome === 'denied' && result.error) throw new ExecfleetError(result.error.code, result.error.message);
  if (!step || verdictOf(step) === 'fleet_error') throw new ExecfleetError('unavailable', describeFault(result, step));

  const { usage, stdout, exitCode, signal } = step;
  if (wasStarved(result))
    throw new ExecfleetError('unavailable', 'the worker was too busy to give the program its time');
  const stage = { execution_time: usage.wallMs / 1000, stdout, stderr: step.stderr + noteOn(step) };
  if (verdictOf(step) === 'time_limit' || (wasAsleep(step) && usage.wallMs > timeoutS * 1000))
    return { status: 'TimeLimitExceeded', return_code: null, ...stage };
  return { status: 'Finished', return_code: exitCode ?? -signalNumber(signal ?? 'SIGKILL'), ...stage };
}

/** True if the clock ended a program that was working, before it had used its CPU time. */
export function wasStarved({ steps: [step] = [] }: Result): boolean {
  return step?.outcome === 'timed_out' && !wasAsleep(step) && step.usage.cpuMs < (step.limits?.cpuMs ?? 0);
}

function wasAsleep({ usage }: StepResult): boolean {
  return usage.cpuMs < ASLEEP_BELOW * usage.wallMs;
}

function noteOn({ outcome, limits }: StepResult): string {
  if (outcome === 'memory_limit')
    return `\nKilled at the limit of ${formatBytes(limits?.memoryBytes ?? 0)} of memory\n`;
  return outcome === 'output_limit' ? '\nKilled for writing more output than the fleet keeps\n' : '';
}
