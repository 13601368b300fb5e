// One step: its command, and whatever judges that command's output.
import {
  bytesOf,
  CHECKER_FILES,
  type Command,
  type CommandPlan,
  type Content,
  type Expectation,
  type JobStep,
  type Judge,
  type OutputStream,
  type StepResult,
  sha256,
} from '@execfleet/protocol';
import type { Run, RunHooks } from '@execfleet/sandbox';
import type { StepToRun } from './arrange-steps.ts';
import type { CommandRunner } from './command-runner.ts';
import { Comparison } from './judging/comparison.ts';
import { HeldOutput } from './judging/held-output.ts';
import { interact } from './judging/interaction.ts';
import type { StepInputs } from './step-inputs.ts';
import { commandResult, judged, wasInterrupted } from './step-results.ts';

const NOTHING: Content = { bytes: 0, sha256: sha256('') };

export interface StepContext {
  runner: CommandRunner;
  inputs: StepInputs;
  signal: AbortSignal;
  /** For the step's own command, and not for its judge. */
  hooks: Partial<RunHooks>;
}

/** `run` is that of the step's own command. */
export interface StepRun {
  result: StepResult;
  run: Run;
}

type RunProgram = (hooks?: Partial<RunHooks>) => Promise<Run>;

/** Never rejects. */
export async function runStep(context: StepContext, toRun: StepToRun): Promise<StepRun> {
  const { runner, inputs, signal, hooks } = context;
  const { name, step, plan } = toRun;
  const { interactor, expect } = step;
  const program = interactor ? { ...plan.program, openStdin: true } : plan.program;
  const ended = (run: Run): StepRun => ({ run, result: { name, ...commandResult(run, program) } });
  const runProgram: RunProgram = (more) => {
    function onOutput(stream: OutputStream, piece: Buffer): void {
      hooks.onOutput?.(stream, piece);
      more?.onOutput?.(stream, piece);
    }
    const access = step.discard ? 'discard' : 'write';
    return runner.run({ command: step, plan: program, access, hooks: { ...hooks, ...more, onOutput } });
  };

  if (interactor && plan.interactor) {
    const judgePlan = { ...plan.interactor, openStdin: true };
    const both = await interact(runProgram, (own) =>
      runner.run({ command: interactor, plan: judgePlan, access: 'none', hooks: own }),
    );
    const result = { ...ended(both.program).result, endedFirst: both.endedFirst };
    return {
      run: both.program,
      result: judged(result, 'interactor', commandResult(both.interactor, judgePlan), interactor),
    };
  }
  if (expect?.checker && plan.checker) {
    const held = new HeldOutput();
    const { run, result } = ended(await runProgram(readingStdout((piece) => held.add(piece))));
    if (!result.ok) return { run, result };
    const output = held.takeAll();
    const checked = await runChecker(runner, { step, expect, checker: expect.checker }, plan.checker, output, run);
    return { run, result: judged(result, 'checker', commandResult(checked, plan.checker), expect.checker) };
  }
  if (!expect?.stdout) return ended(await runProgram());

  const expected = await inputs.readExpected(expect.stdout, signal).catch((error: unknown) => runner.failed(error));
  if (!Buffer.isBuffer(expected)) return ended(expected);
  const comparison = new Comparison(expected, expect);
  const { run, result } = ended(await runProgram(readingStdout((piece) => comparison.write(piece))));
  if (wasInterrupted(run) || run.outcome === 'failed') return { run, result };
  const difference = await comparison.end();
  return { run, result: { ...result, ok: result.ok && !difference, matched: !difference, difference } };
}

function readingStdout(read: (piece: Buffer) => void): Partial<RunHooks> {
  return { onOutput: (stream, piece) => stream === 'stdout' && read(piece) };
}

function runChecker(
  runner: CommandRunner,
  { step, expect, checker }: { step: JobStep; expect: Expectation; checker: Judge },
  plan: CommandPlan,
  written: Buffer,
  { stdout }: Run,
): Promise<Run> {
  const output = { bytes: stdout.bytes, sha256: stdout.sha256 };
  const given = [
    [CHECKER_FILES.input, step.references?.stdin ?? step.stdin ?? NOTHING],
    [CHECKER_FILES.answer, expect.stdout ?? NOTHING],
    [CHECKER_FILES.output, output],
  ] as const;
  const [files, referred] = [{ ...checker.files }, { ...checker.references?.files }];
  for (const [path, content] of given)
    if ('blob' in content) referred[path] = content;
    else files[path] = content;
  const references = Object.keys(referred).length > 0 ? { files: referred } : undefined;
  const command: Command = { stdin: output, files, references };
  // The case's files take none of the checker's own room.
  const limits = { ...plan.limits, scratchBytes: plan.limits.scratchBytes + bytesOf({ files }) };
  const made = new Map([[output.sha256, written]]);
  return runner.run({ command, plan: { ...plan, stdin: output, files, limits }, access: 'none', made });
}
