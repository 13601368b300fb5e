// How much of its worker's memory a job that has steps needs.
import {
  bytesOf,
  type Command,
  type CommandPlan,
  type JobStep,
  mostOutputBytes,
  referencesOf,
  STEP_BOUNDS,
  type StepPlan,
  type StepsPlan,
} from '@execfleet/protocol';
import { COPIED_ENTRY_BYTES, LARGE_BLOB_BYTES } from '../blobs/stage-inputs.ts';
import type { AllowedJob } from '../context.ts';
import { mostHeldBytes } from './judging/comparison.ts';

/** The worker holds the output, and the checker has it as a file and as its stdin. */
const COPIES_FOR_A_CHECKER = 3;

type Known = Pick<AllowedJob, 'job' | 'located'>;

/** The least that a worker must have: the limits of what runs at one time in the largest step. */
export function leastMemoryOf({ steps }: StepsPlan): number {
  return Math.max(...steps.map(limitOf));
}

/** Enough for as many discarded steps as the job's `cpus` and the ceiling on memory allow side by side. */
export function wantedMemoryOf(known: Known, plan: StepsPlan): number {
  const steps = (known.job.steps ?? []).map((step, at) => {
    const planned = plan.steps[at] as StepPlan;
    return { bytes: memoryOfStep(known, step, planned), cpus: planned.program.limits.cpus, discard: step.discard };
  });
  const discarded = steps.filter(({ discard }) => discard).sort((one, other) => other.bytes - one.bytes);
  const width = Math.min(plan.limits.cpus / Math.min(...discarded.map(({ cpus }) => cpus)), STEP_BOUNDS.atOnce);
  const together = discarded.slice(0, Math.floor(width + 1e-9)).reduce((sum, { bytes }) => sum + bytes, 0);
  return Math.max(Math.min(together, plan.mostMemoryBytes), ...steps.map(({ bytes }) => bytes));
}

/** With the data that is in memory outside its cgroups. */
export function memoryOfStep(known: Known, step: JobStep, plan: StepPlan): number {
  const { interactor, expect: { stdout, checker } = {} } = step;
  const { program } = plan;
  const expected = !stdout ? 0 : 'blob' in stdout ? (known.located?.sizes.get(stdout.blob) ?? 0) : stdout.bytes;
  const compared = stdout ? mostHeldBytes(expected) : 0;
  const output = checker ? COPIES_FOR_A_CHECKER * mostOutputBytes(program.limits, program.output) : compared;
  const commands = [step, interactor, checker].map((command) => (command ? inputMemoryOf(known, command, program) : 0));
  return commands.reduce((sum, bytes) => sum + bytes, limitOf(plan) + expected + output);
}

function limitOf({ program, interactor, checker }: StepPlan): number {
  return Math.max(program.limits.memoryBytes + (interactor?.limits.memoryBytes ?? 0), checker?.limits.memoryBytes ?? 0);
}

/** A large blob is mounted, or written to the disk. */
function inputMemoryOf({ located }: Known, command: Command, { limits }: CommandPlan): number {
  if (!command.references) return bytesOf(command);
  const copied = referencesOf(command).map(({ ref, isTree }) => {
    if (isTree) return (located?.openTrees.get(ref)?.entries ?? 0) * COPIED_ENTRY_BYTES;
    const bytes = located?.sizes.get(ref) ?? 0;
    return bytes < LARGE_BLOB_BYTES ? bytes : Math.min(bytes, limits.scratchBytes / 4);
  });
  return copied.reduce((sum, bytes) => sum + bytes, bytesOf(command));
}
