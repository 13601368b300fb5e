// Translates `run_code` into a job that compiles, which is shared by requests for the same program, and one that runs.
import {
  compileCached,
  compileJob,
  describeFault,
  ExecfleetError,
  GIB,
  type JobInput,
  type Language,
  LIMIT_RANGES,
  type Limits,
  MIB,
  type Program,
  programFields,
  quote,
  type Result,
  withinCeilings,
} from '@execfleet/protocol';
import { InvalidRunCode, type RunCodeRequest } from './request.ts';
import { compileStageOf, runStageOf, type Stage, secondTimeoutOf, stageLimits } from './stage.ts';

/** SandboxFusion's names, where they differ from the policy's. */
const LANGUAGE_NAMES = new Map(Object.entries({ nodejs: 'javascript', js: 'javascript', ts: 'typescript' }));

/** verl gives up 10 s after the two timeouts, and does not try again, so the answer must come before then. */
const MARGIN_MS = 8000;
const USUAL_LIMITS = { memoryBytes: GIB, stackBytes: 64 * MIB, outputBytes: LIMIT_RANGES.outputBytes.max };

/** Nothing has a network, so it is safe to run a job again. */
const RETRIED = { retries: 2 };

export interface RunCodeResponse {
  status: 'Success' | 'Failed' | 'SandboxError';
  message: string;
  compile_result: Stage | null;
  run_result: Stage | null;
  executor_pod_name: string | null;
  files: Record<string, string>;
}

export function languageNameOf({ language }: RunCodeRequest): string {
  return LANGUAGE_NAMES.get(language) ?? language;
}

export function unknownLanguage({ language }: RunCodeRequest, offered: Language[]): InvalidRunCode {
  const names = offered.map(({ name }) => name).join(', ') || 'none';
  return new InvalidRunCode({ path: ['language'], message: `no worker offers ${quote(language)} (offered: ${names})` });
}

/** How long after the request its answer is still of use. */
export function patienceOf({ compile_timeout, run_timeout }: RunCodeRequest): number {
  return Math.min(Math.ceil((compile_timeout + run_timeout) * 1000) + MARGIN_MS, LIMIT_RANGES.timeoutMs.max);
}

/** Throws `unavailable` for whatever is the fleet's fault, so that it is never taken for the program's. */
export async function runCode(
  request: RunCodeRequest,
  language: Language,
  run: (job: JobInput) => Promise<Result>,
): Promise<RunCodeResponse> {
  checkCeilings(request, language);
  const program = { language, source: Buffer.from(sourceOf(request, language)), files: request.files };
  const compileSeconds = request.compile_timeout + (language.compileSetupMs ?? 0) / 1000;
  const compiling = compileJob(program, stageLimits(compileSeconds));
  const built = compiling && (await compileCached({ ...compiling, ...RETRIED }, run));
  const compile = built && compileStageOf(built);
  if (built && (built.error || compile?.return_code !== 0)) return responseOf(request, built, compile);

  const compiled = { ...program, files: { ...program.files, ...built?.files } };
  const runWithin = (limits: Partial<Limits>, priority?: 'high'): Promise<Result> =>
    run({ ...runJob(request, compiled, limits), requires: compiling?.requires, priority });
  const mostWallMs = patienceOf(request) - MARGIN_MS / 2;
  const limits = stageLimits(request.run_timeout, mostWallMs);
  const first = await runWithin(limits);
  const timeoutMs = secondTimeoutOf(first, request.run_timeout, mostWallMs);
  const result = timeoutMs === undefined ? first : await runWithin({ ...limits, timeoutMs }, 'high');
  return responseOf(request, result, compile, runStageOf(result, request.run_timeout));
}

function checkCeilings(request: RunCodeRequest, { ceilings }: Language): void {
  const { timeoutMs = Infinity, cpuMs = Infinity, memoryBytes = Infinity } = ceilings;
  const seconds = Math.min(timeoutMs, cpuMs) / 1000;
  for (const [field, most] of [
    ['run_timeout', seconds],
    ['memory_limit_MB', memoryBytes / MIB],
  ] as const)
    if (request[field] > most)
      throw new InvalidRunCode({ path: [field], message: `must be at most ${most} on this fleet` });
}

function sourceOf({ code }: RunCodeRequest, { name }: Language): string {
  return name === 'php' && !code.includes('<?php') ? `<?php\n${code}` : code;
}

function runJob(request: RunCodeRequest, program: Program, times: Partial<Limits>): JobInput {
  const { language } = program;
  const { stdin, memory_limit_MB: megabytes, fetch_files: collect } = request;
  const asked = megabytes > 0 && { memoryBytes: Math.max(Math.floor(megabytes * MIB), LIMIT_RANGES.memoryBytes.min) };
  const limits = withinCeilings({ ...USUAL_LIMITS, ...asked, ...times }, language);
  // Tests in Java are written with `assert`.
  const argv = language.run.flatMap((word, at) => (at === 0 && /(^|\/)java$/.test(word) ? [word, '-ea'] : [word]));
  return {
    ...{ ...programFields(program), ...RETRIED, collect: collect.length > 0 ? collect : undefined },
    // Output that was cut short in silence would look like a wrong answer.
    steps: [{ name: 'run', argv, stdin, limits, output: { onLimit: 'stop' }, network: false }],
    expiresInMs: patienceOf(request),
  };
}

function responseOf({ fetched }: RunCodeRequest, result: Result, compile?: Stage, run?: Stage): RunCodeResponse {
  const isTooLarge = result.error?.code === 'too_large';
  if (result.error && !isTooLarge) throw new ExecfleetError('unavailable', describeFault(result));
  const files = fetched.flatMap(([written, path]) =>
    run && Object.hasOwn(result.files, path) ? [[written, result.files[path]?.base64]] : [],
  );
  return {
    status: isTooLarge ? 'SandboxError' : run?.return_code === 0 ? 'Success' : 'Failed',
    message: result.error?.message ?? '',
    compile_result: compile ?? null,
    run_result: run ?? null,
    executor_pod_name: result.provenance.worker,
    files: Object.fromEntries(files),
  };
}
