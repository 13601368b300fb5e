// The rules about which of a step's fields go together.
import { quote } from '../encoding/text.ts';
import { findReferenceFault } from '../files/references.ts';
import { mustStayInside } from '../files/workspace-paths.ts';
import { COMMANDS } from '../job/command-fields.ts';
import { CHECKER_FILES, type Expectation, type JobStep, type Judge, nameOfStep, STEP_BOUNDS } from './step-fields.ts';

type Conflicts = Generator<[path: (string | number)[], message: string], void>;

export function* stepConflicts(steps: JobStep[], env: Record<string, string> = {}): Conflicts {
  // Each step gets a copy.
  const mostVariables = Math.floor(STEP_BOUNDS.values / steps.length);
  if (Object.keys(env).length > mostVariables)
    yield [['env'], `must have at most ${mostVariables} variables in a job of ${steps.length} steps`];
  const names = new Set<string>();
  for (const [at, step] of steps.entries()) {
    const name = nameOfStep(step, at);
    if (names.has(name)) yield [['steps', at, 'name'], `is ${quote(name)}, as an earlier step's is`];
    names.add(name);
    yield* below(['steps', at], conflictsInStep(step));
  }
}

function* conflictsInStep(step: JobStep): Conflicts {
  const { stdin, references, output, expect, interactor } = step;
  yield* conflictsInCommand(step);
  if (stdin && references?.stdin) yield [['stdin'], 'is given twice'];
  if (output?.blobs) yield [['output', 'blobs'], 'is for the whole job'];
  if (interactor && (stdin ?? references?.stdin))
    yield [['stdin'], "cannot be used with an interactor, which writes the step's stdin"];
  if (interactor && expect) yield [['expect'], 'cannot be used with an interactor, whose exit code is the verdict'];
  if (interactor) yield* below(['interactor'], conflictsInJudge(interactor));
  if (expect) yield* below(['expect'], conflictsInExpectation(expect));
}

function* conflictsInExpectation({ stdout, compare, tolerance, checker }: Expectation): Conflicts {
  if (!stdout && !checker) yield [[], 'must have stdout or a checker'];
  if (tolerance !== undefined && (compare ?? 'tokens') !== 'tokens') yield [['tolerance'], 'needs compare: "tokens"'];
  if (!checker) return;
  if (compare ?? tolerance !== undefined) yield [['checker'], 'takes the place of compare and tolerance'];
  yield* below(['checker'], conflictsInJudge(checker));
  for (const path of pathsOf(checker))
    if (Object.values(CHECKER_FILES).includes(path.split('/')[0] ?? ''))
      yield [['checker', 'files', path], "is taken: a checker is given the case's input, output and answer there"];
}

function* conflictsInJudge(judge: Judge): Conflicts {
  const { accepted = 0, wrong } = judge.exitCodes ?? {};
  yield* conflictsInCommand(judge);
  if (judge.references?.stdin) yield [['stdin'], 'is not a field'];
  if (wrong?.includes(accepted)) yield [['exitCodes', 'wrong'], `has ${accepted}, which is the code that accepts`];
}

function* conflictsInCommand(command: Judge): Conflicts {
  const given = COMMANDS.filter((kind) => command[kind] !== undefined);
  if (given.length !== 1)
    yield [[], `must have exactly one of ${COMMANDS.join(', ')}, but has ${given.join(' and ') || 'none'}`];
  if (command.args && command.python === undefined) yield [['args'], 'is only for python'];
  const fault = command.references && findReferenceFault(command.references, command.files);
  if (fault) yield [['files', fault.path], fault.problem];
  for (const path of pathsOf(command)) if (path.startsWith('/')) yield [['files', path], mustStayInside(path)];
}

function pathsOf({ files, references }: Judge): string[] {
  return Object.keys({ ...files, ...references?.files });
}

function* below(parent: (string | number)[], conflicts: Conflicts): Conflicts {
  for (const [path, message] of conflicts) yield [[...parent, ...path], message];
}
