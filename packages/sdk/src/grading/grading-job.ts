import {
  CHECKER_FILES,
  compileStep,
  ExecfleetError,
  isExecfleetError,
  type JobInput,
  type JudgeInput,
  type Language,
  type Limits,
  MIB,
  programFields,
  type StepInput,
  withinCeilings,
  withoutUndefined,
} from '@execfleet/protocol';
import type { CheckedRequest } from './grade-request.ts';

const CASE_DEFAULTS = { cpuMs: 2000, memoryBytes: 256 * MIB };
const STACK_BYTES = 256 * MIB;

/** The wall clock is only for a program that sleeps. It must not end one that shares a busy core. */
const TIMEOUT = { timesCpu: 10, leastMs: 10_000 };

/** `judge` is the request's checker or interactor, as a command. */
export function gradingJob(request: CheckedRequest, language: Language, judge: JudgeInput | undefined): JobInput {
  const { requires, priority, retries, expiresInMs, metadata, tags, cases, parallel } = request;
  const program = { ...request, language };
  const compile = compileStep(program);
  const cpus = Math.max(...cases.map(({ limits }) => limits?.cpus ?? request.limits?.cpus ?? 1));
  // A case may have any name.
  while (compile && cases.some(({ name }) => name === compile.name)) compile.name = `${compile.name}_`;
  return {
    ...{ ...programFields(program), requires, priority, retries, expiresInMs, metadata, tags },
    limits: withinCeilings({ cpus: cpus * parallel }, language),
    steps: [...(compile ? [compile] : []), ...cases.map((each, at) => caseStep(request, language, judge, each, at))],
  };
}

/** Renames the job's fields in an error to those of the request. */
export function inRequestTerms(error: unknown, { compile }: Language): unknown {
  if (!isExecfleetError(error) || !error.details.field) return error;
  const rename = (text: string): string =>
    text.replace(/\bsteps\[(\d+)\]\.(stdin|expect\.stdout|name)/g, (_, at: string, field: string) => {
      const own = field === 'stdin' ? 'input' : field === 'name' ? 'name' : 'answer';
      return `cases[${Number(at) - (compile ? 1 : 0)}].${own}`;
    });
  return new ExecfleetError(error.code, rename(error.message), {
    ...error.details,
    field: rename(error.details.field),
  });
}

function caseStep(
  { args = [], limits: shared, maxOutputBytes, stopOnFailure, compare, tolerance, interactor }: CheckedRequest,
  language: Language,
  judge: JudgeInput | undefined,
  { name, input, answer, limits: own }: CheckedRequest['cases'][number],
  at: number,
): StepInput {
  const limits = limitsOf({ ...withoutUndefined(shared ?? {}), ...withoutUndefined(own ?? {}) }, language);
  const step: StepInput = {
    name: name ?? `case-${at + 1}`,
    argv: [...language.run, ...args],
    limits,
    output: { onLimit: 'stop', maxBytes: maxOutputBytes },
    network: false,
    discard: true,
    onFailure: stopOnFailure ? 'stop' : 'continue',
  };
  if (!judge || !interactor)
    return { ...step, stdin: input, expect: { stdout: answer, compare, tolerance, checker: judge } };
  const files = { ...judge.files, [CHECKER_FILES.input]: input ?? '', [CHECKER_FILES.answer]: answer ?? '' };
  return { ...step, interactor: { ...judge, files } };
}

function limitsOf(asked: Partial<Limits>, language: Language): Partial<Limits> {
  const timeoutMs = Math.max(TIMEOUT.timesCpu * (asked.cpuMs ?? CASE_DEFAULTS.cpuMs), TIMEOUT.leastMs);
  // A caller who sets only a timeout means that to be the time limit.
  const cpuMs = asked.timeoutMs ? Math.ceil(asked.timeoutMs * (asked.cpus ?? 1)) : CASE_DEFAULTS.cpuMs;
  const chosen = { ...CASE_DEFAULTS, cpuMs, timeoutMs, cpus: 1, stackBytes: STACK_BYTES };
  return { ...withinCeilings(chosen, language), ...asked };
}
