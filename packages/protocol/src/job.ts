import { z } from 'zod';
import { ExecfleetError, messageOf } from './errors.ts';
import { httpRequestSchema, requestLineSchema } from './http-request.ts';
import { errorFromIssues, parseOrThrow, sizeBound } from './issues.ts';
import { findJsonFault, isPlainObject, type JsonBounds } from './json-bounds.ts';
import { askedLimitsSchema } from './limits.ts';
import { absolutePathSchema, kernelText, pathSchema, programSchema } from './paths.ts';
import { count, duration, formatBytes, KIB, MIB } from './quantities.ts';
import { printable } from './text.ts';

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
};

const JSON_BOUNDS: JsonBounds = { depth: 16, values: 20_000, characters: 2 * MIB };

const PRIORITIES = ['high', 'normal', 'low'] as const;

const MAX_RETRIES = 10;
export const WAIT_RANGE = { min: 1, max: 365 * 86_400_000 };

const KINDS = ['argv', 'shell', 'python', 'http'] as const;

const COMMAND_KINDS = ['argv', 'shell', 'python'] as const;

const FIELD_KINDS = {
  args: ['python'],
  guard: ['shell'],
  cwd: COMMAND_KINDS,
  env: COMMAND_KINDS,
  requests: COMMAND_KINDS,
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
  .regex(/^[^=\p{Cc}]{1,256}$/u, 'must have a name of 1 to 256 characters, without "=" or control characters');

const envSchema = z
  .record(envNameSchema, kernelText(JOB_BOUNDS.stringBytes - KIB))
  .refine((env) => Object.keys(env).length <= JOB_BOUNDS.envVariables, {
    error: `must have at most ${JOB_BOUNDS.envVariables} variables`,
  })
  .refine((env) => totalBytes(Object.entries(env).flat()) <= JOB_BOUNDS.envBytes, atMost(JOB_BOUNDS.envBytes));

export const metadataSchema = z
  .record(z.string(), z.unknown())
  .refine(
    (metadata) => totalBytes([JSON.stringify(metadata)]) <= JOB_BOUNDS.metadataBytes,
    atMost(JOB_BOUNDS.metadataBytes),
  );

export const jobSchema = z
  .strictObject({
    /** A program and its arguments. No shell sees them. */
    argv: argvSchema.optional(),
    /** A script for /bin/sh. Needs ShellExecute. */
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
    /** Requests that the command will make. Unless all are allowed, it is denied instead of started. */
    requests: z.array(requestLineSchema).max(64).optional(),
    /** For a `shell` job: the directory that the guard takes as the workspace, and whether to keep to it. */
    guard: z.strictObject({ workspace: absolutePathSchema.optional(), restrict: z.boolean().optional() }).optional(),
    /** /workspace by default. A relative path is under it. */
    cwd: pathSchema.optional(),
    /** Added to a fixed safe list. Nothing is inherited from the worker. */
    env: envSchema.optional(),
    limits: askedLimitsSchema.optional(),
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
      context.addIssue(`must have exactly one of ${KINDS.join(', ')}, but has ${given.join(' and ') || 'none'}`);
      return;
    }
    for (const [field, kinds] of Object.entries(FIELD_KINDS)) {
      if (job[field as keyof typeof FIELD_KINDS] === undefined || kinds.some((kind) => given.includes(kind))) continue;
      context.addIssue({ code: 'custom', path: [field], message: `is only for ${kinds.join(', ')} jobs` });
    }
  });

/** A job as a producer writes it. */
export type JobInput = Omit<z.input<typeof jobSchema>, 'argv' | 'args' | 'metadata'> & {
  argv?: readonly string[];
  args?: readonly string[];
  metadata?: object;
};
/** A valid job, with sizes and times as numbers. */
export type Job = z.output<typeof jobSchema>;
export type JobKind = (typeof KINDS)[number];
export type Metadata = z.output<typeof metadataSchema>;

export function parseJob(value: unknown): Job {
  return parseBounded(jobSchema, value, 'the job');
}

/** Parses a stranger's JSON object, having first made sure that it is no larger or deeper than a job may be. */
export function parseBounded<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  whole: string,
): z.output<Schema> {
  const fault = isPlainObject(value)
    ? findJsonFault(value, JSON_BOUNDS)
    : { path: [], problem: 'must be a JSON object' };
  if (fault) throw errorFromIssues([fault], whole);
  return parseOrThrow(schema, value, whole);
}

/** The JSON value in a job's text, not yet validated. */
export function readJobJson(text: string, whole = 'the job'): unknown {
  if (Buffer.byteLength(text) > JOB_BOUNDS.jsonBytes) throw jobTooLong();
  try {
    return JSON.parse(text);
  } catch (error) {
    // V8 quotes the text around the fault, which may be an env value.
    const reason = messageOf(error).replace(/, (\.\.\.)?".*is not valid JSON$/s, '');
    throw new ExecfleetError('invalid_args', `${whole} is not valid JSON: ${printable(reason)}`);
  }
}

export function jobTooLong(): ExecfleetError {
  return new ExecfleetError('invalid_args', `the job is longer than ${formatBytes(JOB_BOUNDS.jsonBytes)} of JSON`, {
    tooLarge: true,
  });
}

/** The metadata of a job that may be invalid otherwise, so that its refusal can still be matched to it. */
export function salvageMetadata(job: unknown): Metadata {
  if (!isPlainObject(job) || findJsonFault({ metadata: job.metadata }, JSON_BOUNDS)) return {};
  return metadataSchema.safeParse(job.metadata).data ?? {};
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
