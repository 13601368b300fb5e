import { z } from 'zod';
import { nameSchema } from '../api/streams.ts';
import { digestOf } from '../encoding/canonical.ts';
import { count, duration, formatBytes, KIB, MIB } from '../encoding/quantities.ts';
import { errorFromIssues, parseOrThrow, sizeBound } from '../errors/issues.ts';
import {
  bytesOf,
  contentSchema,
  filesSchema,
  readInputs,
  TRANSFER_BOUNDS,
  tooManyBytes,
  tooManyFiles,
} from './contents.ts';
import { globSchema } from './globs.ts';
import { httpRequestSchema, requestLineSchema } from './http-request.ts';
import { findJsonFault, isPlainObject, type JsonBounds } from './json-bounds.ts';
import { labelsSchema } from './labels.ts';
import { askedLimitsSchema } from './limits.ts';
import { absolutePathSchema, kernelText, pathSchema, programSchema } from './paths.ts';
import { findReferenceFault, referencesSchema } from './references.ts';
import { operationSchema, workspacePathSchema } from './workspace-paths.ts';
import type { ContentInput, FileInput } from './written-content.ts';

/** Together these stay under the 2 MiB that Linux gives a new program for arguments and environment. */
export const JOB_BOUNDS = {
  sourceBytes: MIB,
  arguments: 4096,
  argvBytes: MIB,
  /** Linux's limit on one argument or one `NAME=value`. */
  stringBytes: 128 * KIB - 1,
  pythonArgsBytes: 256 * KIB,
  envVariables: 512,
  envBytes: 256 * KIB,
  metadataBytes: 64 * KIB,
  /** The job as JSON text, where escapes can make a source six times longer. */
  jsonBytes: 8 * MIB,
  jsonWithInputsBytes: 128 * MIB,
  secrets: 32,
  collectPatterns: 64,
};

const JSON_BOUNDS: JsonBounds = { depth: 16, values: 20_000, characters: 2 * MIB };

const NO_OBJECT = { path: [], problem: 'must be a JSON object' };

const NOT_WRITTEN = { path: ['references'], problem: 'is not a field; give blobs and trees in stdin and files' };

const PRIORITIES = ['high', 'normal', 'low'] as const;

const MAX_RETRIES = 10;
export const WAIT_RANGE = { min: 1, max: 365 * 86_400_000 };

const KINDS = ['argv', 'shell', 'python', 'http', 'operation'] as const;

const COMMAND_KINDS = ['argv', 'shell', 'python'] as const;

const FIELD_KINDS = {
  args: ['python'],
  guard: ['shell'],
  image: COMMAND_KINDS,
  user: COMMAND_KINDS,
  persist: COMMAND_KINDS,
  cwd: COMMAND_KINDS,
  env: COMMAND_KINDS,
  minimalEnv: COMMAND_KINDS,
  requests: COMMAND_KINDS,
  secrets: COMMAND_KINDS,
  stdin: COMMAND_KINDS,
  collect: COMMAND_KINDS,
  collectTo: [...COMMAND_KINDS, 'operation'],
  restoreLost: [...COMMAND_KINDS, 'operation'],
  references: [...COMMAND_KINDS, 'operation'],
  files: [...COMMAND_KINDS, 'operation'],
  directories: [...COMMAND_KINDS, 'operation'],
  workspace: [...COMMAND_KINDS, 'operation'],
  output: [...COMMAND_KINDS, 'http'],
} as const;

const argvSchema = z
  .array(kernelText(JOB_BOUNDS.stringBytes))
  .min(1, 'must start with the program to run')
  .max(JOB_BOUNDS.arguments)
  .refine((argv) => totalBytes(argv) <= JOB_BOUNDS.argvBytes, atMost(JOB_BOUNDS.argvBytes))
  .superRefine(([program], context) => {
    const problem = program === undefined ? undefined : programSchema.safeParse(program).error?.issues[0]?.message;
    if (problem) context.addIssue({ code: 'custom', path: [0], message: program ? problem : 'must not be empty' });
  });

const envNameSchema = z
  .string()
  .refine((name) => !name.startsWith('_'), 'is reserved, as is every name that starts with "_"')
  .regex(
    // biome-ignore lint/suspicious/noControlCharactersInRegex: OpenAPI clients get this pattern, and Python's re has no \p{Cc}
    /^[^=\x00-\x1f\x7f-\x9f]{1,256}$/u,
    'must have a name of 1 to 256 characters, without "=" or control characters',
  );

export const envSchema = z
  .record(envNameSchema, kernelText(JOB_BOUNDS.stringBytes - KIB))
  .refine((env) => Object.keys(env).length <= JOB_BOUNDS.envVariables, {
    error: `must have at most ${JOB_BOUNDS.envVariables} variables`,
  })
  .refine((env) => totalBytes(Object.entries(env).flat()) <= JOB_BOUNDS.envBytes, atMost(JOB_BOUNDS.envBytes));

const secretsSchema = z
  .record(envNameSchema, nameSchema)
  .refine(
    (secrets) => Object.keys(secrets).length <= JOB_BOUNDS.secrets,
    `must have at most ${JOB_BOUNDS.secrets} entries`,
  );

const outputSchema = z.strictObject({
  /** Which part of a stream that is longer than `limits.outputBytes`. The start, by default. */
  keep: z.enum(['head', 'tail', 'ends']).optional(),
  encoding: z.enum(['utf8', 'base64']).optional(),
  /** Also stores each stream whole, as the result's `stdoutBlob` and `stderrBlob`. */
  blobs: z.boolean().optional(),
});

export const metadataSchema = z
  .record(z.string(), z.unknown())
  .refine(
    (metadata) => totalBytes([JSON.stringify(metadata)]) <= JOB_BOUNDS.metadataBytes,
    atMost(JOB_BOUNDS.metadataBytes),
  );

/** A job as it is stored, with a size and a digest in place of its stdin and of each file. */
export const jobSchema = z
  .strictObject({
    /** A program and its arguments. No shell sees them. */
    argv: argvSchema.optional(),
    /** A script for the policy's shell, which is /bin/sh by default. Needs ShellExecute. */
    shell: kernelText(JOB_BOUNDS.sourceBytes).min(1).optional(),
    /** Source for the policy's Python. Needs PythonExec. */
    python: kernelText(JOB_BOUNDS.sourceBytes).min(1).optional(),
    /** For a `python` job: the rest of its `sys.argv`. */
    args: z
      .array(kernelText(JOB_BOUNDS.stringBytes))
      .max(JOB_BOUNDS.arguments)
      .refine((args) => totalBytes(args) <= JOB_BOUNDS.pythonArgsBytes, atMost(JOB_BOUNDS.pythonArgsBytes))
      .optional(),
    /** One request. The response's body comes back as stdout. Needs HttpGet or HttpPost. */
    http: httpRequestSchema.optional(),
    /** Reads, writes, lists or deletes `workspace`. */
    operation: operationSchema.optional(),
    /** Requests that the command will make. Unless all are allowed, it is denied instead of started. */
    requests: z.array(requestLineSchema).max(64).optional(),
    /** For a `shell` job: the directory that the guard takes as the workspace, and whether to keep to it. */
    guard: z.strictObject({ workspace: absolutePathSchema.optional(), restrict: z.boolean().optional() }).optional(),
    /** One of the policy's images, to be the job's root file system. By default the policy's, or the host's /usr. */
    image: nameSchema.optional(),
    /** `root` is uid 0 of a user namespace, on a private copy of the image. Needs ShellExecute and FilesystemWrite. */
    user: z.enum(['job', 'root']).optional(),
    /** /workspace by default. A relative path is under it. */
    cwd: pathSchema.optional(),
    /** Added to a fixed safe list. Nothing is inherited from the worker. */
    env: envSchema.optional(),
    /** Leaves out the variables of the image and of toolchains, and those that tell programs of `limits.cpus`. */
    minimalEnv: z.boolean().optional(),
    /** Variables, each with the name of a secret that the worker holds. */
    secrets: secretsSchema.optional(),
    stdin: contentSchema.optional(),
    files: filesSchema.optional(),
    /** The stdin and files that were given as blobs and trees. */
    references: referencesSchema.optional(),
    /** To make in /workspace, beside those that hold `files`. */
    directories: z.array(workspacePathSchema).max(TRANSFER_BOUNDS.files).optional(),
    /** Patterns for the files in /workspace to bring back. Needs FilesystemRead. */
    collect: z.array(globSchema).max(JOB_BOUNDS.collectPatterns).optional(),
    /** With `blobs`, each collected file has `blob` in place of `base64`, and a `download` gives a `tree`. */
    collectTo: z.enum(['inline', 'blobs']).optional(),
    /** Makes /workspace a directory that lasts, shared by the subject's jobs that give this name. */
    workspace: nameSchema.optional(),
    /** With `all`, the home, /tmp and changes to the image last with the workspace too. */
    persist: z.enum(['workspace', 'all']).optional(),
    /** If the workspace has been lost with its node, brings it back from its latest snapshot first. */
    restoreLost: z.boolean().optional(),
    output: outputSchema.optional(),
    limits: askedLimitsSchema.optional(),
    /** Labels that its worker must have. The job waits until there is such a worker. */
    requires: labelsSchema.optional(),
    /** The same job again, from the same subject and under the same key, is not queued a second time. */
    idempotencyKey: kernelText(KIB).min(1).optional(),
    /** Among its subject's own jobs. */
    priority: z.enum(PRIORITIES).optional(),
    /** How often to run it again after a fault of the fleet. The command's own failures are never retried. */
    retries: count({ min: 0, max: MAX_RETRIES }).optional(),
    /** If it has not started this long after it was accepted, it never will. */
    expiresInMs: duration(WAIT_RANGE).optional(),
    /** Any JSON. It comes back in the result. */
    metadata: metadataSchema.optional(),
  })
  .superRefine((job, context) => {
    const given = KINDS.filter((kind) => job[kind] !== undefined);
    if (given.length !== 1) {
      const offered = KINDS.filter((kind) => kind !== 'operation' || given.includes(kind));
      context.addIssue(`must have exactly one of ${offered.join(', ')}, but has ${given.join(' and ') || 'none'}`);
      return;
    }
    const refuse = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message });
    for (const [field, kinds] of Object.entries(FIELD_KINDS)) {
      if (job[field as keyof typeof FIELD_KINDS] === undefined || kinds.some((kind) => given.includes(kind))) continue;
      refuse([field], `is only for ${kinds.join(', ')} jobs`);
    }
    if (job.operation && job.workspace === undefined) refuse(['workspace'], 'is required for an operation');
    if (job.persist && job.workspace === undefined) refuse(['persist'], 'needs a workspace, to keep the files with');
    for (const field of ['files', 'directories'] as const) {
      if (job[field] && job.operation && job.operation.kind !== 'write')
        refuse([field], 'is only for the write operation');
    }
    if (job.restoreLost && job.workspace === undefined) refuse(['restoreLost'], 'needs a workspace');
    if (job.collectTo && job.operation && !['read', 'list', 'download'].includes(job.operation.kind))
      refuse(['collectTo'], 'is only for the read, list and download operations');
    if (job.references?.stdin && (job.stdin || job.operation)) refuse(['stdin'], 'is only for commands, and only once');
    if (job.references?.files && job.operation && job.operation.kind !== 'write')
      refuse(['files'], 'is only for the write operation');
    const fault = job.references && findReferenceFault(job.references, job.files);
    if (fault) refuse(['files', fault.path], fault.problem);
    for (const name of Object.keys(job.secrets ?? {})) {
      if (Object.hasOwn(job.env ?? {}, name)) refuse(['secrets', name], 'is in env too');
    }
  });

/** A job as a producer writes it. */
export type JobInput = Omit<
  z.input<typeof jobSchema>,
  'argv' | 'args' | 'stdin' | 'files' | 'references' | 'collect' | 'metadata'
> & {
  /** Empty by default. */
  stdin?: ContentInput;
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

export type OutputOptions = z.output<typeof outputSchema>;

/** A valid job, and the bytes of its inputs: stdin first, then the files sorted by path. */
export interface ParsedJob {
  job: Job;
  contents: Buffer[];
}

export function parseJobWithContents(written: unknown): ParsedJob {
  const { stdin, files, ...rest } = boundedJob(written);
  if (rest.references !== undefined) throw errorFromIssues([NOT_WRITTEN], 'the job');
  const { contents, ...inputs } = readInputs(stdin, files);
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

export function kindOf(job: Job): JobKind {
  return KINDS.find((kind) => job[kind] !== undefined) ?? 'argv';
}

function totalBytes(texts: string[]): number {
  return texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
}

function atMost(bytes: number) {
  return sizeBound(`must be at most ${formatBytes(bytes)} in all`);
}
