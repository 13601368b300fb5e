import { formatBytes } from '../encoding/quantities.ts';
import { quote } from '../encoding/text.ts';
import type { Limits } from '../job/limits.ts';
import type { CommandResult, StepResult, StoredResult } from './result.ts';

/** The rest are counted. */
const MOST_STEPS_DESCRIBED = 10;

type Ending = Pick<CommandResult, 'outcome' | 'signal' | 'error'>;

/** What there is to say of how a job ended, beyond its exit code. */
export function* describeOutcome(result: StoredResult): Generator<string> {
  const { outcome, error, endedBy, steps, provenance } = result;
  const failed = steps?.filter((step) => !step.ok && step.outcome !== 'skipped') ?? [];
  if (steps) yield* describeSteps(steps, failed);
  // The job has only taken over how that step ended.
  if (failed[0]?.outcome === outcome && failed[0].error?.code === error?.code) return;

  if (error) yield `${outcome} (${error.code}): ${error.message}`;
  else if (outcome === 'cancelled') yield 'cancelled';
  if (outcome === 'expired') yield 'expired before any worker started it';
  const reason = describeReason(result, provenance.limits);
  if (endedBy === 'idle') yield 'the session had no job for longer than its idleMs';
  else if (endedBy === 'lifetime') yield 'the session reached the end of its lifetime';
  else if (reason) yield reason;
}

/** Why one command ended, unless it exited. */
export function describeEnding(ending: Ending, limits: Limits | null): string | undefined {
  return (
    describeReason(ending, limits) ??
    ending.error?.message ??
    (ending.outcome === 'cancelled' ? 'cancelled' : undefined)
  );
}

function describeReason({ outcome, signal }: Ending, limits: Limits | null): string | undefined {
  switch (outcome) {
    case 'timed_out':
      return `timed out after ${limits?.timeoutMs} ms`;
    case 'cpu_limit':
      return `stopped at its limit of ${limits?.cpuMs} ms of CPU time`;
    case 'memory_limit':
      return `killed at its limit of ${formatBytes(limits?.memoryBytes ?? 0)} of memory`;
    case 'disk_limit':
      return 'the workspace is over its quota; remove files, and nothing can be written until then';
    case 'output_limit':
      return 'stopped for writing more output than it may';
    case 'signaled':
      return `killed by ${signal}`;
    default:
      return undefined;
  }
}

function* describeSteps(steps: StepResult[], failed: StepResult[]): Generator<string> {
  for (const step of failed.slice(0, MOST_STEPS_DESCRIBED)) yield `step ${quote(step.name)}: ${describeFailure(step)}`;
  const ok = steps.filter((step) => step.ok).length;
  if (ok < steps.length) yield `steps: ${ok} ok, ${failed.length} not ok, ${steps.length - ok - failed.length} skipped`;
}

function describeFailure(step: StepResult): string {
  const { error, exitCode, matched, difference, checker, endedFirst } = step;
  if (error) return error.message;
  const ending = describeEnding(step, step.limits) ?? (exitCode ? `exited with ${exitCode}` : undefined);
  if (ending && !(matched === false && endedFirst === 'interactor')) return ending;
  if (!difference) return `the ${checker ? 'checker' : 'interactor'} rejected its output`;
  const { line, column, expected, actual } = difference;
  const shown = (text: string | null): string => (text === null ? 'the end' : quote(text));
  return `at line ${line}, column ${column} of its output, expected ${shown(expected)} and got ${shown(actual)}`;
}
