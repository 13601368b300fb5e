import type { z } from 'zod';
import { digestOf } from '../encoding/canonical.ts';
import { MIB } from '../encoding/quantities.ts';
import { errorFromIssues, type Issue, parseOrThrow } from '../errors/issues.ts';
import {
  InputReader,
  TRANSFER_BOUNDS,
  takeInputs,
  tooManyBytes,
  tooManyFiles,
  tooManyFilesInAll,
} from '../files/contents.ts';
import type { ContentInput, FileInput } from '../files/written-content.ts';
import { STEP_BOUNDS } from '../steps/step-fields.ts';
import { mapStepInputs, readSteps, type StepInput } from '../steps/written-steps.ts';
import { conflictsIn, KINDS } from './job-conflicts.ts';
import { jobFieldsSchema, metadataSchema } from './job-fields.ts';
import { inputBytesOf, referencesOf } from './job-inputs.ts';
import { findJsonFault, isPlainObject, type JsonBounds } from './json-bounds.ts';

const JSON_BOUNDS: JsonBounds = { depth: 16, values: 20_000, characters: 2 * MIB };

const NO_OBJECT = { path: [], problem: 'must be a JSON object' };

/** The fields that only a stored job has, and what a producer writes in their place. */
const NOT_WRITTEN = {
  references: 'give blobs and trees in stdin and files',
  openStdin: 'give stdin as { "open": true }',
};

/** A job as it is stored, with a size and a digest in place of its stdin and of each file. */
export const jobSchema = jobFieldsSchema.superRefine((job, context) => {
  for (const [path, message] of conflictsIn(job)) context.addIssue({ code: 'custom', path, message });
});

/** A job as a producer writes it. */
export type JobInput = Omit<
  z.input<typeof jobSchema>,
  'argv' | 'args' | 'stdin' | 'openStdin' | 'files' | 'references' | 'collect' | 'metadata' | 'steps'
> & {
  /** Commands that run in turn, each in a fresh sandbox. They share /workspace and nothing else. */
  steps?: readonly StepInput[];
  /** Empty by default. An open one is written while the job runs. */
  stdin?: ContentInput | { open: true };
  /** By their paths in /workspace. An earlier result's `files` will do. Needs FilesystemWrite. */
  files?: Record<string, FileInput>;
  /** Patterns for the files in /workspace to bring back. Needs FilesystemRead. */
  collect?: readonly string[];
  argv?: readonly string[];
  args?: readonly string[];
  metadata?: object;
};
/** A valid job, with sizes and times as numbers. */
export type Job = z.output<typeof jobSchema>;
export type JobKind = (typeof KINDS)[number];
export type Metadata = z.output<typeof metadataSchema>;

/** A valid job, and the bytes of its inputs: stdin first, then the files sorted by path, then those of its steps. */
export interface ParsedJob {
  job: Job;
  contents: Buffer[];
}

export function parseJobWithContents(written: unknown): ParsedJob {
  const { stdin, files, steps, ...rest } = boundedJob(written);
  for (const [field, advice] of Object.entries(NOT_WRITTEN))
    if (rest[field] !== undefined)
      throw errorFromIssues([{ path: [field], problem: `is not a field; ${advice}` }], 'the job');
  const reader = new InputReader();
  const inputs = takeInputs(reader, stdin, files, { isInSession: rest.session !== undefined });
  const job = { ...rest, ...inputs, ...(steps !== undefined && { steps: readSteps(steps, reader) }) };
  return { job: parseOrThrow(jobSchema, job, 'the job'), contents: reader.contents };
}

export function parseJob(written: unknown): Job {
  return parseJobWithContents(written).job;
}

export function parseStoredJob(stored: unknown): Job {
  const job = parseOrThrow(jobSchema, boundedJob(stored), 'the job');
  if (inputBytesOf(job) > TRANSFER_BOUNDS.bytes) throw errorFromIssues([tooManyBytes(['files'])], 'the job');
  return job;
}

// Inputs have bounds of their own.
function boundedJob(value: unknown): Record<string, unknown> {
  if (!isPlainObject(value)) throw errorFromIssues([NO_OBJECT], 'the job');
  const { stdin: _, files, references, steps, ...rest } = value;
  const fault =
    findJsonFault(rest, JSON_BOUNDS) ??
    findFaultInSteps(steps) ??
    tooManyFiles(files) ??
    tooManyFiles(isPlainObject(references) && references.files);
  if (fault) throw errorFromIssues([fault], 'the job');
  return value;
}

function findFaultInSteps(steps: unknown): Issue | undefined {
  if (steps === undefined) return undefined;
  if (Array.isArray(steps) && steps.length > STEP_BOUNDS.steps)
    return { path: ['steps'], problem: `must have at most ${STEP_BOUNDS.steps} entries`, tooLarge: true };
  let excess: Issue | undefined;
  let fileCount = 0;
  const bare = mapStepInputs(steps, {
    command({ stdin: _, files, references, ...rest }, path) {
      const lists = [files, isPlainObject(references) && references.files].filter(isPlainObject);
      if (!excess) fileCount += lists.reduce((sum, list) => sum + Object.keys(list).length, 0);
      if (fileCount > TRANSFER_BOUNDS.files) excess ??= tooManyFilesInAll([...path, 'files']);
      return rest;
    },
    expected: () => undefined,
  });
  return excess ?? findJsonFault({ steps: bare }, { ...JSON_BOUNDS, values: STEP_BOUNDS.values });
}

/**
 * What an idempotency key compares. A fresh checkout gives the same files other times, and earlier versions sent
 * neither those nor `force`, so a job is the same one without them.
 */
export function idempotencyDigest(job: Job): string {
  const bare = (files: Record<string, object> | undefined): object | undefined =>
    files &&
    Object.fromEntries(
      Object.entries(files).map(([path, file]) => [path, { ...file, modifiedAt: undefined, force: undefined }]),
    );
  const command = ({ files, references, ...rest }: Pick<Job, 'files' | 'references'>) => ({
    ...rest,
    files: bare(files),
    references: references && { ...references, files: bare(references.files) },
  });
  return digestOf({ ...command(job), steps: mapStepInputs(job.steps, { command, expected: (stdout) => stdout }) });
}

/** Parses an untrusted JSON object, after checking that it is no larger or deeper than a job may be. */
export function parseBounded<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  whole: string,
): z.output<Schema> {
  const fault = isPlainObject(value) ? findJsonFault(value, JSON_BOUNDS) : NO_OBJECT;
  if (fault) throw errorFromIssues([fault], whole);
  return parseOrThrow(schema, value, whole);
}

/** The metadata of a job that may be invalid otherwise, so that its refusal can still be matched to it. */
export function salvageMetadata(job: unknown): Metadata {
  if (!isPlainObject(job) || job.metadata === undefined || findJsonFault({ metadata: job.metadata }, JSON_BOUNDS))
    return {};
  return metadataSchema.safeParse(job.metadata).data ?? {};
}

export function writesBlobs({ collectTo, output, operation }: Job): boolean {
  return collectTo === 'blobs' || output?.blobs === true || operation?.kind === 'snapshot';
}

export function usesBlobs(job: Job): boolean {
  return writesBlobs(job) || referencesOf(job).length > 0;
}

/** The least memory that a worker must have for the job, as far as the job itself says. */
export function memoryAskedBy({ limits, steps = [] }: Job): number | undefined {
  const own = limits?.memoryBytes;
  const ofSteps = steps.map(({ limits, interactor, expect }) => {
    const [program, beside, after] = [limits, interactor?.limits, expect?.checker?.limits].map(
      (each) => each?.memoryBytes,
    );
    return Math.max((program ?? own ?? 0) + (beside ?? 0), after ?? 0);
  });
  return Math.max(0, ...ofSteps) || own;
}

/** Whether clients write to the job while it runs. */
export function takesInput({ pty, openStdin, operation }: Job): boolean {
  return Boolean(pty ?? openStdin) || operation?.kind === 'connect';
}

export function kindOf(job: Job): JobKind {
  return KINDS.find((kind) => job[kind] !== undefined) ?? 'argv';
}
