// Turns a checker or an interactor that is given as source into a command. It is compiled by a job of its own, so
// that neither its source nor its program is ever in the submission's /workspace.
import {
  CHECKER_FILES,
  compileCached,
  compileJob,
  type FileInput,
  isExecfleetError,
  type JobInput,
  type JudgeInput,
  type Language,
  MIB,
  type Program,
  programFields,
  type Result,
} from '@execfleet/protocol';
import type { SourceJudge } from './grade-request.ts';

/** Each case has its own copy of the judge's files. Past this many bytes in all, a file is sent once, as a blob. */
const INLINE_BYTES = MIB;

export interface JudgeBuilder {
  run(job: JobInput): Promise<Result>;
  putBlob(bytes: Uint8Array): Promise<{ blob: string }>;
}

export async function buildJudge(
  builder: JudgeBuilder,
  judge: SourceJudge,
  language: Language,
  caseCount: number,
): Promise<{ command: JudgeInput; requires?: JobInput['requires'] } | { failed: Result }> {
  const { args = Object.values(CHECKER_FILES), limits, exitCodes } = judge;
  const program = { ...judge, language };
  const job = compileJob(program);
  const first = job ?? checkJob(program);
  const built = first && (await compileCached(first, builder.run));
  if (built && !built.ok) return { failed: built };

  const files = job && built ? { ...judge.files, ...built.files } : (programFields(program).files ?? {});
  for (const [path, file] of Object.entries(files)) files[path] = await asBlobIfLarge(builder, file, caseCount);
  return {
    command: { argv: [...language.run, ...args], env: language.env, files, limits, exitCodes },
    requires: job?.requires,
  };
}

/** An interpreter exits with 1 at a syntax error, which would reject every submission. */
function checkJob(program: Program): JobInput | undefined {
  const job = compileJob({ ...program, language: { ...program.language, compile: program.language.check } });
  return job && { ...job, collect: undefined };
}

async function asBlobIfLarge({ putBlob }: JudgeBuilder, file: FileInput, copies: number): Promise<FileInput> {
  const bytes = bytesOf(file);
  if (!bytes || bytes.length * copies <= INLINE_BYTES) return file;
  try {
    return {
      ...(await putBlob(bytes)),
      executable: typeof file === 'object' && 'executable' in file && file.executable,
    };
  } catch (error) {
    // The fleet has no blob store.
    if (isExecfleetError(error, 'unavailable') && error.details.lasting) return file;
    throw error;
  }
}

function bytesOf(file: FileInput): Uint8Array | undefined {
  if (typeof file === 'string') return Buffer.from(file);
  if (ArrayBuffer.isView(file)) return file;
  return file && 'base64' in file && 'sha256' in file ? Buffer.from(file.base64, 'base64') : undefined;
}
