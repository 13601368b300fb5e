// Translates a submission into a job of steps.
import {
  compileStep,
  isExecfleetError,
  type JobInput,
  type Language,
  type ParsedJob,
  type Program,
  parseJobWithContents,
  programFields,
  type StepInput,
  takesOptions,
  withinCeilings,
} from '@execfleet/protocol';
import { echoOf } from './echo.ts';
import { MULTI_FILE_ID, numberLanguages } from './languages.ts';
import { LIMIT_SETTING_NAMES, type LimitSettings, limitsOf, maximumOf, withDefaults } from './settings.ts';
import { blank, InvalidSubmission, type Submission } from './submission.ts';
import { type Unzipped, unzip } from './unzip.ts';

/** The script is fixed, and the command's words reach it only as arguments. */
const WITH_STDERR_ON_STDOUT = ['sh', '-c', 'exec "$@" 2>&1', 'sh'];

const SCRIPT_COMPILE_LIMITS = { cpuMs: 30_000, timeoutMs: 90_000 };

/** Throws `InvalidSubmission`. */
export async function submissionJob(submission: Submission, languages: Language[]): Promise<ParsedJob> {
  const { language_id: id, additional_files: zip, callback_url: url, enable_network: hasNetwork } = submission;
  const numbered = numberLanguages(languages).find((each) => each.id === id);
  if (!numbered) throw new InvalidSubmission({ language_id: [`language with id ${id} doesn't exist`] });
  const settings = limitSettingsOf(submission, numbered.language);
  const { files, directories } = zip ? await unzip(zip) : { files: {}, directories: [] };
  const program = (id === MULTI_FILE_ID ? scriptedProgram : sourceProgram)(submission, numbered.language, files);
  const compilerOptions = submission.compiler_options?.words ?? [];
  if (compilerOptions.length > 0 && !takesOptions(program.language))
    throw new InvalidSubmission({ compiler_options: [`cannot be set for ${numbered.name}`] });

  const compile = compileStep({ ...program, compilerOptions });
  return parseAsSubmission({
    ...programFields(program),
    directories: directories.length > 0 ? directories : undefined,
    steps: [...(compile ? [compile] : []), ...runSteps(submission, program.language, settings)],
    output: { encoding: 'base64' },
    // Without a network, a second run changes nothing outside its sandbox.
    retries: hasNetwork ? 0 : 2,
    ...(url !== undefined && { callback: { url, format: 'judge0' } }),
    metadata: echoOf(submission, numbered, settings),
  });
}

function limitSettingsOf(submission: Submission, { ceilings }: Language): LimitSettings {
  const errors = LIMIT_SETTING_NAMES.flatMap((name) => {
    const most = maximumOf(name, ceilings);
    return (submission[name] ?? 0) > most ? [[name, [`must be less than or equal to ${most}`]]] : [];
  });
  if (errors.length > 0) throw new InvalidSubmission(Object.fromEntries(errors));
  return withDefaults(submission, ceilings);
}

function sourceProgram({ source_code: source }: Submission, language: Language, files: Unzipped['files']): Program {
  if (!source?.length) throw blank('source_code');
  return { language, source, files };
}

function scriptedProgram({ additional_files: zip }: Submission, bash: Language, files: Unzipped['files']): Program {
  if (!zip) throw blank('additional_files');
  const [compile, run] = ['compile', 'run'].map((name) =>
    [name, `${name}.sh`].find((path) => Object.hasOwn(files, path)),
  );
  const source = run && files[run];
  if (!source) throw new InvalidSubmission({ additional_files: ['must have a script named run or run.sh'] });
  const command = (script: string): string[] => bash.run.map((word) => (word === bash.source ? script : word));
  const scripts = { source: run, run: command(run), compile: compile ? command(compile) : undefined };
  return { language: { ...bash, ...scripts, compileLimits: SCRIPT_COMPILE_LIMITS }, source, files };
}

function runSteps(submission: Submission, language: Language, settings: LimitSettings): StepInput[] {
  const { stdin, expected_output: expected, number_of_runs: runs, command_line_arguments: args } = submission;
  const limits = limitsOf(settings);
  const step: StepInput = {
    argv: [
      ...(submission.redirect_stderr_to_stdout ? WITH_STDERR_ON_STDOUT : []),
      ...language.run,
      ...(args?.words ?? []),
    ],
    stdin,
    limits: { ...limits, ...withinCeilings({ outputBytes: limits.fileBytes }, language) },
    // Judge0 writes the streams to files, so its limit on a file's size is theirs too.
    output: { encoding: 'base64', onLimit: 'stop', maxBytes: limits.fileBytes },
    network: submission.enable_network ? undefined : false,
    discard: runs > 1 || undefined,
    expect: expected && { stdout: expected, compare: 'lines' },
  };
  return Array.from({ length: runs }, (_, at) => ({ name: at === 0 ? 'run' : `run-${at + 1}`, ...step }));
}

function parseAsSubmission(job: JobInput): ParsedJob {
  try {
    return parseJobWithContents(job);
  } catch (error) {
    if (!isExecfleetError(error, 'invalid_args')) throw error;
    const { field = '' } = error.details;
    const own = /^(files|directories)/.test(field)
      ? 'additional_files'
      : field.startsWith('callback')
        ? 'callback_url'
        : 'base';
    throw new InvalidSubmission({ [own]: [error.message] });
  }
}
