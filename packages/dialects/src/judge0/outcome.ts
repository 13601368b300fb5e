// Translates a job's result into what Judge0 reports about a finished submission.
import {
  COMPILE_STEP,
  COMPILER_STALLED,
  describeFault,
  type Ending,
  KIB,
  type StepResult,
  type StoredResult,
  signalNumber,
  streamOf,
  verdictOf,
  wasAsleep,
  withoutSplitCharacter,
} from '@execfleet/protocol';
import { STATUSES, type Status } from './statuses.ts';

const STREAMS = ['stdout', 'stderr'] as const;
type Stream = (typeof STREAMS)[number];

const CUT_SHORT = 'The output was too long to keep, and is cut short here';

/** A runtime may use this much CPU time just to start a program that then sleeps. */
const START_UP_MS = 500;

/** Texts are bytes here, since the reader chooses whether they are sent as base64. */
export interface SubmissionOutcome {
  status: Status;
  message?: Buffer;
  compile_output?: Buffer;
  stdout?: Buffer;
  stderr?: Buffer;
  exit_code?: number | null;
  exit_signal?: number | null;
  /** Seconds, as decimal text. */
  time?: string;
  wall_time?: string;
  /** In KiB. */
  memory?: number;
}

/** Each stream is cut at `maxBytes`. */
export function outcomeOf(result: StoredResult, maxBytes = Infinity): SubmissionOutcome {
  const steps = result.steps?.filter(({ outcome }) => outcome !== 'skipped');
  const compile = steps?.find(({ name }) => name === COMPILE_STEP);
  const runs: Ending[] = steps?.filter((step) => step !== compile) ?? [result];
  const compiled = compile && {
    compile_output: Buffer.concat(STREAMS.map((stream) => keptOf(compile, stream, maxBytes))),
  };
  const last = runs.at(-1) ?? compile ?? result;
  const isCutShort = !result.ok && last.ok;
  if (isCutShort || verdictOf(last) === 'fleet_error') {
    const status = last.error?.errno === 'ENOEXEC' ? STATUSES.execFormatError : STATUSES.internalError;
    return { ...compiled, status, message: Buffer.from(describeFault(result, last)) };
  }
  const delay = whyDelayed(steps?.at(-1), compile);
  if (delay) return { ...compiled, status: STATUSES.internalError, message: Buffer.from(delay) };

  const [status, message] = statusOf(last);
  if (last === compile && !compile.ok) {
    const note = compile.outcome === 'exited' ? undefined : Buffer.from(`Compilation failed: ${message}`);
    const output = compiled?.compile_output;
    return { status: STATUSES.compilationError, compile_output: output?.length ? output : note, message: note };
  }
  const mean = (field: keyof Ending['usage']): number =>
    runs.reduce((sum, { usage }) => sum + usage[field], 0) / Math.max(runs.length, 1);
  return {
    ...compiled,
    status,
    message: Buffer.from(message ?? (STREAMS.some((stream) => isCut(last, stream, maxBytes)) ? CUT_SHORT : '')),
    stdout: keptOf(last, 'stdout', maxBytes),
    stderr: keptOf(last, 'stderr', maxBytes),
    exit_code: last.exitCode,
    exit_signal: last.signal === null ? null : signalNumber(last.signal),
    time: (mean('cpuMs') / 1000).toFixed(3),
    wall_time: (mean('wallMs') / 1000).toFixed(3),
    memory: Math.round(mean('peakMemoryBytes') / KIB),
  };
}

/** Says why, if the clock ended a step because of its worker. Alone on a core, a program has most of its time. */
function whyDelayed(step: StepResult | undefined, compile: StepResult | undefined): string | undefined {
  if (step?.outcome !== 'timed_out') return undefined;
  if (step === compile) return COMPILER_STALLED;
  const { cpuMs, wallMs } = step.usage;
  const wasWorking = cpuMs > START_UP_MS && !wasAsleep(step);
  const isShortOfTime = cpuMs < Math.min(wallMs / 2, step.limits?.cpuMs ?? Infinity);
  return wasWorking && isShortOfTime ? 'the worker was too busy to give the program its time' : undefined;
}

// A character that the cut has split would make the whole text invalid as UTF-8.
function keptOf(step: Ending, stream: Stream, maxBytes: number): Buffer {
  const bytes = streamOf(step, stream).subarray(0, maxBytes);
  return isCut(step, stream, maxBytes) ? withoutSplitCharacter(bytes) : bytes;
}

function isCut(step: Ending, stream: Stream, maxBytes: number): boolean {
  return step[`${stream}Truncated`] || step[`${stream}Bytes`] > maxBytes;
}

function statusOf(step: Ending): [status: Status, message?: string] {
  switch (verdictOf(step)) {
    case 'accepted':
      return [STATUSES.accepted];
    case 'wrong_answer':
      return [STATUSES.wrongAnswer];
    case 'time_limit':
      return [STATUSES.timeLimit, `Time limit exceeded${step.outcome === 'timed_out' ? ' (wall clock)' : ''}`];
    case 'memory_limit':
      return [STATUSES.otherError, 'Memory limit exceeded'];
    case 'output_limit':
      return [STATUSES.SIGXFSZ, 'Output limit exceeded'];
    case 'runtime_error': {
      if (step.signal === null) return [STATUSES.nonZeroExit, `Exited with error status ${step.exitCode}`];
      const named = (['SIGSEGV', 'SIGFPE', 'SIGABRT'] as const).find((name) => name === step.signal);
      return [STATUSES[named ?? 'otherError'], `Caught fatal signal ${signalNumber(step.signal)}`];
    }
    case 'judge_error':
    case 'fleet_error':
      return [STATUSES.internalError, step.error?.message];
  }
}
