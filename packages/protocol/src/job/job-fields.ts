// Each of a job's fields by itself. job-conflicts.ts has the rules about which go together.
import { z } from 'zod';
import { nameSchema } from '../api/streams.ts';
import { count, duration, KIB } from '../encoding/quantities.ts';
import { contentSchema, TRANSFER_BOUNDS } from '../files/contents.ts';
import { globSchema } from '../files/globs.ts';
import { absolutePathSchema, kernelText } from '../files/paths.ts';
import { sandboxPathSchema } from '../files/workspace-paths.ts';
import { stepsSchema } from '../steps/step-fields.ts';
import { atMost, commandFields, envNameSchema, JOB_BOUNDS, outputSchema, totalBytes } from './command-fields.ts';
import { httpRequestSchema, requestLineSchema } from './http-request.ts';
import { labelsSchema } from './labels.ts';
import { askedLimitsSchema } from './limits.ts';
import { operationSchema } from './operation.ts';
import { orchestratorFields } from './orchestrator-fields.ts';
import { contextSchema, jobIdSchema, openSessionSchema, ptySchema } from './session-fields.ts';

const PRIORITIES = ['high', 'normal', 'low'] as const;

const MAX_RETRIES = 10;
export const WAIT_RANGE = { min: 1, max: 365 * 86_400_000 };

const secretsSchema = z
  .record(envNameSchema, nameSchema)
  .refine(
    (secrets) => Object.keys(secrets).length <= JOB_BOUNDS.secrets,
    `must have at most ${JOB_BOUNDS.secrets} entries`,
  );

export const metadataSchema = z
  .record(z.string(), z.unknown())
  .refine(
    (metadata) => totalBytes([JSON.stringify(metadata)]) <= JOB_BOUNDS.metadataBytes,
    atMost(JOB_BOUNDS.metadataBytes),
  );

export const jobFieldsSchema = z.strictObject({
  ...commandFields,
  ...orchestratorFields,
  /** Commands that run in turn, each in a fresh sandbox. They share /workspace and nothing else. */
  steps: stepsSchema.optional(),
  /** One of the policy's languages. Only a worker that can run that language takes the job. */
  language: nameSchema.optional(),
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
  /** For a Python context: values, figures and errors are written to stdout as records, and `!command` lines run. */
  notebook: z.boolean().optional(),
  /** For a `shell` job in a session: runs in bash, if the sandbox has that, after the profile in the user's home. */
  login: z.boolean().optional(),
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
  /** Leaves out the variables of the image and of toolchains, and those that tell programs of `limits.cpus`. */
  minimalEnv: z.boolean().optional(),
  /** Variables, each with the name of a secret that the worker holds. */
  secrets: secretsSchema.optional(),
  stdin: contentSchema.optional(),
  /** Its stdin was given as `{ "open": true }`, and is written while it runs. */
  openStdin: z.literal(true).optional(),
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
