// What a step's result says about the program that it ran.
import type { StepResult, StoredResult } from '../result/result.ts';

/** `judge_error` and `fleet_error` say nothing about the program. */
export type Verdict =
  | 'accepted'
  | 'wrong_answer'
  | 'time_limit'
  | 'memory_limit'
  | 'output_limit'
  | 'runtime_error'
  | 'compile_error'
  | 'judge_error'
  | 'fleet_error';

/** A program that used less of its time than this was asleep. One that used more was kept waiting for a core. */
const ASLEEP_BELOW = 0.05;

/** How a step ended, or a job that has no steps. */
export type Ending = Omit<StepResult, 'name' | 'limits'>;

/** `memoryError` is what the language's runtime writes to stderr when its own heap is full. */
export function verdictOf(step: Ending, memoryError?: string): Exclude<Verdict, 'compile_error'> {
  if (step.error?.code === 'judge_failed') return 'judge_error';
  if (step.error || !hasRunToItsEnd(step)) return 'fleet_error';
  // A program usually fails once its interactor has gone, which is not the reason for the verdict.
  if (step.endedFirst === 'interactor' && step.matched === false) return 'wrong_answer';
  if (step.outcome === 'timed_out' || step.outcome === 'cpu_limit') return 'time_limit';
  if (step.outcome === 'memory_limit') return 'memory_limit';
  if (step.outcome === 'output_limit' || step.outcome === 'disk_limit' || step.signal === 'SIGXFSZ')
    return 'output_limit';
  if (step.exitCode === 0) return step.matched === false ? 'wrong_answer' : 'accepted';
  return memoryError && streamOf(step, 'stderr').includes(memoryError) ? 'memory_limit' : 'runtime_error';
}

export function wasAsleep({ usage }: Pick<Ending, 'usage'>): boolean {
  return usage.cpuMs < ASLEEP_BELOW * usage.wallMs;
}

/** A compiler waits for nothing but its worker's cores and disk, so the clock says nothing about the source. */
export const COMPILER_STALLED = 'the compiler reached its timeout before its limit on CPU time';

export function streamOf(step: Ending, stream: 'stdout' | 'stderr'): Buffer {
  return Buffer.from(step[stream], step.encoding ?? 'utf8');
}

/** Why a result or one of its steps has the verdict `fleet_error`. */
export function describeFault(result: StoredResult, step: Ending = result): string {
  const message = step.error?.message ?? result.error?.message;
  if (message) return message;
  if (result.outcome === 'expired') return 'no worker started the job in time';
  if (result.outcome === 'worker_lost') return "the job's worker was lost";
  if (result.outcome === 'cancelled') return 'the job was cancelled';
  return "the job ran out of time as a whole; raise the policy's ceiling on timeoutMs, or send fewer cases";
}

function hasRunToItsEnd({ outcome }: Ending): boolean {
  return !['skipped', 'cancelled', 'denied', 'expired', 'worker_lost', 'failed'].includes(outcome);
}
