// The commands in a job's steps, each of which is judged and run much as a job of its own would be.
import { quote } from '../encoding/text.ts';
import { ExecfleetError } from '../errors/errors.ts';
import type { JobStep, Judge } from './step-fields.ts';

export type Command = Pick<
  JobStep,
  'argv' | 'shell' | 'python' | 'args' | 'cwd' | 'env' | 'stdin' | 'files' | 'references'
>;

/** A step's own command, and that of its interactor or checker, each with the field that holds it. */
export function commandsOfStep(step: JobStep, at: number): [field: string, command: Judge][] {
  const { interactor, expect: { checker } = {} } = step;
  const commands: [string, Judge | undefined][] = [
    ['', step],
    ['.interactor', interactor],
    ['.expect.checker', checker],
  ];
  return commands.flatMap(([field, command]) => (command ? [[`steps[${at}]${field}`, command]] : []));
}

/** Those of a step's or a judge's fields that a job of that one command would have. */
export function commandOf({ argv, shell, python, args, cwd, env, stdin, files, references }: Command): Command {
  return { argv, shell, python, args, cwd, env, stdin, files, references };
}

/** An error about one command, as an error about the job. `field` is the one that holds the command. */
export function errorInStep({ code, message, details }: ExecfleetError, name: string, field: string): ExecfleetError {
  const judge = /interactor|checker/.exec(field)?.[0];
  return new ExecfleetError(code, `in ${judge ? `the ${judge} of ` : ''}step ${quote(name)}: ${message}`, {
    ...details,
    field: details.field ? `${field}.${details.field}` : field,
  });
}
