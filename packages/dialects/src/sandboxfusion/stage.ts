// The two stages of `run_code`, compiling and running: their limits, and what is reported of each.
import {
  COMPILER_STALLED,
  describeFault,
  ExecfleetError,
  formatBytes,
  type Limits,
  type Result,
  type StepResult,
  signalNumber,
  verdictOf,
  wasAsleep,
} from '@execfleet/protocol';

/** How much longer than its timeout a stage may take on a busy worker. */
const WALL_CLOCK_FACTOR = 3;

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

/** The timeout counts CPU time alone, or one slow read of the worker's disk would be remembered as the source's fault. */
export function compileStageOf(result: Result): Stage {
  const step = onlyStepOf(result);
  if (step.outcome === 'timed_out') throw new ExecfleetError('unavailable', COMPILER_STALLED);
  return stageOf(step, verdictOf(step) === 'time_limit');
}

export function runStageOf(result: Result, timeoutS: number): Stage {
  const step = onlyStepOf(result);
  if (wasStarved(step)) throw new ExecfleetError('unavailable', 'the worker was too busy to give the program its time');
  return stageOf(step, verdictOf(step) === 'time_limit' || endedLate(step, timeoutS));
}

/** If the worker, and not the program, may be why the run took too long: the timeout for one more run. */
export function secondTimeoutOf(
  { steps: [step] = [] }: Result,
  timeoutS: number,
  mostWallMs: number,
): number | undefined {
  if (!step) return undefined;
  // Only now does a program get all the time there is, or each that sleeps would hold a slot so long.
  if (wasStarved(step)) return (step.limits?.timeoutMs ?? 0) < mostWallMs ? mostWallMs : undefined;
  if (!endedLate(step, timeoutS)) return undefined;
  // If it is late again, it is late by itself. Cut off early, its start-up could make it look starved, so it gets
  // as long as before, if the request has that much left.
  const leftMs = Math.min(step.limits?.timeoutMs ?? 0, mostWallMs - step.usage.wallMs);
  return Math.ceil(Math.max(leftMs, timeoutS * 1000));
}

/** Throws if the result says nothing about the program. */
function onlyStepOf(result: Result): StepResult {
  const [step] = result.steps ?? [];
  if (result.outcome === 'denied' && result.error) throw new ExecfleetError(result.error.code, result.error.message);
  if (!step || verdictOf(step) === 'fleet_error') throw new ExecfleetError('unavailable', describeFault(result, step));
  return step;
}

function stageOf(step: StepResult, isTooSlow: boolean): Stage {
  const { usage, stdout, exitCode, signal } = step;
  const stage = { execution_time: usage.wallMs / 1000, stdout, stderr: step.stderr + noteOn(step) };
  if (isTooSlow) return { status: 'TimeLimitExceeded', return_code: null, ...stage };
  return { status: 'Finished', return_code: exitCode ?? -signalNumber(signal ?? 'SIGKILL'), ...stage };
}

/** The clock ended a program that was working, before it had used its CPU time. */
function wasStarved(step: StepResult): boolean {
  return step.outcome === 'timed_out' && !wasAsleep(step) && step.usage.cpuMs < (step.limits?.cpuMs ?? 0);
}

/** The program ended by itself, but had been idle until after its timeout. */
function endedLate(step: StepResult, timeoutS: number): boolean {
  return step.outcome !== 'timed_out' && wasAsleep(step) && step.usage.wallMs > timeoutS * 1000;
}

function noteOn({ outcome, limits }: StepResult): string {
  if (outcome === 'memory_limit')
    return `\nKilled at the limit of ${formatBytes(limits?.memoryBytes ?? 0)} of memory\n`;
  return outcome === 'output_limit' ? '\nKilled for writing more output than the fleet keeps\n' : '';
}
