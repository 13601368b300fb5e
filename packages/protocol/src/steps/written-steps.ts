// Steps as a producer writes them, with the bytes of their inputs and expected outputs in place.
import type { z } from 'zod';
import type { FieldPath } from '../errors/issues.ts';
import { type InputReader, takeInputs, writtenInputs } from '../files/contents.ts';
import { isReference, readBlobInput } from '../files/references.ts';
import { type ContentInput, type FileInput, refuse } from '../files/written-content.ts';
import { isPlainObject } from '../job/json-bounds.ts';
import type { expectSchema, JobStep, Judge, judgeSchema, stepSchema } from './step-fields.ts';

type Written<Command> = Omit<Command, 'argv' | 'args' | 'files' | 'references'> & {
  argv?: readonly string[];
  args?: readonly string[];
  files?: Record<string, FileInput>;
};

export type JudgeInput = Written<z.input<typeof judgeSchema>>;
export type ExpectInput = Omit<z.input<typeof expectSchema>, 'stdout' | 'checker'> & {
  stdout?: ContentInput;
  checker?: JudgeInput;
};
export type StepInput = Omit<Written<z.input<typeof stepSchema>>, 'stdin' | 'expect' | 'interactor'> & {
  stdin?: ContentInput;
  expect?: ExpectInput;
  interactor?: JudgeInput;
};

/** How to change the parts of a step that hold bytes. The order of the calls is the order in which the bytes travel. */
interface StepVisitor {
  command(command: Record<string, unknown>, path: FieldPath): Record<string, unknown>;
  expected(stdout: unknown, path: FieldPath): unknown;
}

/** Whatever is not of the right shape is left as it is, for the schema to refuse. */
export function mapStepInputs(steps: unknown, { command, expected }: StepVisitor): unknown {
  const visit = (value: unknown, path: FieldPath): unknown => (isPlainObject(value) ? command(value, path) : value);
  if (!Array.isArray(steps)) return steps;
  return Array.from(steps, (written: unknown, at) => {
    const step = visit(written, ['steps', at]);
    if (!isPlainObject(step)) return step;
    if (isPlainObject(step.expect)) {
      const { stdout, checker } = step.expect;
      step.expect = {
        ...step.expect,
        ...(stdout !== undefined && { stdout: expected(stdout, ['steps', at, 'expect', 'stdout']) }),
        ...(checker !== undefined && { checker: visit(checker, ['steps', at, 'expect', 'checker']) }),
      };
    }
    if (step.interactor !== undefined) step.interactor = visit(step.interactor, ['steps', at, 'interactor']);
    return step;
  });
}

export function readSteps(steps: unknown, reader: InputReader): unknown {
  return mapStepInputs(steps, {
    command({ stdin, files, ...rest }, path) {
      if (rest.references !== undefined)
        refuse({ path: [...path, 'references'], problem: 'is not a field; give blobs and trees in stdin and files' });
      if (isPlainObject(stdin) && 'open' in stdin)
        refuse({ path: [...path, 'stdin'], problem: 'cannot be open in a step; an interactor can write to it' });
      return { ...rest, ...takeInputs(reader, stdin, files, { at: path }) };
    },
    expected: (stdout, path) =>
      isReference(stdout) ? { blob: readBlobInput(stdout, path).blob } : reader.takeContent(stdout, path),
  });
}

/** The inverse of `readSteps`. `next` gives the bytes of each input in turn, in base64. */
export function writeSteps(steps: JobStep[], next: () => string | undefined): unknown {
  return mapStepInputs(steps, {
    command: (command) => ({ ...command, ...writtenInputs(command as Judge, next) }),
    expected: (stdout) => (isReference(stdout) ? stdout : { base64: next() }),
  });
}
