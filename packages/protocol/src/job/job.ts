import type { z } from 'zod';
import { digestOf } from '../encoding/canonical.ts';
import { MIB } from '../encoding/quantities.ts';
import { errorFromIssues, parseOrThrow } from '../errors/issues.ts';
import { bytesOf, readInputs, TRANSFER_BOUNDS, tooManyBytes, tooManyFiles } from './contents.ts';
import { conflictsIn, KINDS } from './job-conflicts.ts';
import { jobFieldsSchema, metadataSchema } from './job-fields.ts';
import { findJsonFault, isPlainObject, type JsonBounds } from './json-bounds.ts';
import type { ContentInput, FileInput } from './written-content.ts';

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
  'argv' | 'args' | 'stdin' | 'openStdin' | 'files' | 'references' | 'collect' | 'metadata'
> & {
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

/** A valid job, and the bytes of its inputs: stdin first, then the files sorted by path. */
export interface ParsedJob {
  job: Job;
  contents: Buffer[];
}

export function parseJobWithContents(written: unknown): ParsedJob {
  const { stdin, files, ...rest } = boundedJob(written);
  for (const [field, advice] of Object.entries(NOT_WRITTEN))
    if (rest[field] !== undefined)
      throw errorFromIssues([{ path: [field], problem: `is not a field; ${advice}` }], 'the job');
  const { contents, ...inputs } = readInputs(stdin, files, rest.session !== undefined);
  return { job: parseOrThrow(jobSchema, { ...rest, ...inputs }, 'the job'), contents };
}

export function parseJob(written: unknown): Job {
  return parseJobWithContents(written).job;
}

export function parseStoredJob(stored: unknown): Job {
  const job = parseOrThrow(jobSchema, boundedJob(stored), 'the job');
  if (bytesOf(job) > TRANSFER_BOUNDS.bytes) throw errorFromIssues([tooManyBytes(['files'])], 'the job');
  return job;
}

// Inputs have bounds of their own.
function boundedJob(value: unknown): Record<string, unknown> {
  if (!isPlainObject(value)) throw errorFromIssues([NO_OBJECT], 'the job');
  const { stdin: _, files, references, ...rest } = value;
  const fault =
    findJsonFault(rest, JSON_BOUNDS) ??
    tooManyFiles(files) ??
    tooManyFiles(isPlainObject(references) && references.files);
  if (fault) throw errorFromIssues([fault], 'the job');
  return value;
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
  const references = job.references && { ...job.references, files: bare(job.references.files) };
  return digestOf({ ...job, files: bare(job.files), references });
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
  return writesBlobs(job) || job.references !== undefined || job.operation?.kind === 'restore';
}

/** Whether clients write to the job while it runs. */
export function takesInput({ pty, openStdin, operation }: Job): boolean {
  return Boolean(pty ?? openStdin) || operation?.kind === 'connect';
}

export function kindOf(job: Job): JobKind {
  return KINDS.find((kind) => job[kind] !== undefined) ?? 'argv';
}
