// Each of a job's fields by itself. job-conflicts.ts has the rules about which go together.
import { z } from 'zod';
import { nameSchema } from '../api/streams.ts';
import { count, duration, formatBytes, KIB, MIB } from '../encoding/quantities.ts';
import { sizeBound } from '../errors/issues.ts';
import { contentSchema, filesSchema, TRANSFER_BOUNDS } from './contents.ts';
import { globSchema } from './globs.ts';
import { httpRequestSchema, requestLineSchema } from './http-request.ts';
import { labelsSchema } from './labels.ts';
import { askedLimitsSchema } from './limits.ts';
import { operationSchema } from './operation.ts';
import { absolutePathSchema, kernelText, pathSchema, programSchema } from './paths.ts';
import { referencesSchema } from './references.ts';
import { contextSchema, jobIdSchema, openSessionSchema, ptySchema } from './session-fields.ts';
import { sandboxPathSchema } from './workspace-paths.ts';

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

const PRIORITIES = ['high', 'normal', 'low'] as const;

const MAX_RETRIES = 10;
export const WAIT_RANGE = { min: 1, max: 365 * 86_400_000 };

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

export const jobFieldsSchema = z.strictObject({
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
  /** Works on `workspace` or `session`, with no command. */
  operation: operationSchema.optional(),
  /** Keeps a sandbox open for other jobs to run in. The job's id is the session's, and its result says how that ended. */
  openSession: openSessionSchema.optional(),
  /** Runs in this session, with its image, user, workspace, secrets and limits. */
  session: jobIdSchema.optional(),
  /** In a session, the jobs that give one name share a shell's directory and exported variables, or Python's variables. */
  context: contextSchema.optional(),
  /** Gives the command a terminal, whose output is the job's stdout. Its input stays open. */
  pty: ptySchema.optional(),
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
  /** Its stdin was given as `{ "open": true }`, and is written while it runs. */
  openStdin: z.literal(true).optional(),
  files: filesSchema.optional(),
  /** The stdin and files that were given as blobs and trees. */
  references: referencesSchema.optional(),
  /** To make in /workspace, beside those that hold `files`. */
  directories: z.array(sandboxPathSchema).max(TRANSFER_BOUNDS.files).optional(),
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
});

export type JobFields = z.output<typeof jobFieldsSchema>;

export type OutputOptions = z.output<typeof outputSchema>;

function totalBytes(texts: string[]): number {
  return texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
}

function atMost(bytes: number) {
  return sizeBound(`must be at most ${formatBytes(bytes)} in all`);
}
