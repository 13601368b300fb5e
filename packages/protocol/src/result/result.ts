import { z } from 'zod';
import { capabilitySchema } from '../auth/claims.ts';
import { type JobError, jobErrorSchema } from '../errors/errors.ts';
import type { Metadata } from '../job/job.ts';
import { limitsSchema } from '../job/limits.ts';

export const OUTCOMES = [
  'exited',
  'signaled',
  'timed_out',
  'cpu_limit',
  'memory_limit',
  'disk_limit',
  'output_limit',
  'cancelled',
  'denied',
  'expired',
  'worker_lost',
  'failed',
] as const;

const digestSchema = z.string().nullable();

/** What was really enforced, as opposed to what was asked for. */
export const isolationSchema = z.object({
  backend: z.string(),
  namespaces: z.array(z.string()),
  cgroup: z.enum(['v1', 'v2']).nullable(),
  /** Which of memory, cpu and pids the cgroup limited. */
  controllers: z.array(z.string()),
  seccomp: z.boolean(),
  landlock: z.boolean(),
  /** On the host. */
  uid: z.number(),
  /** If the job was uid 0 of its own user namespace. */
  user: z.literal('root').optional(),
  /** The image's name in the policy. For the docker back end, the image's id. */
  image: z.string().optional(),
  /** For the docker back end: any OCI runtime that the operator chose. */
  runtime: z.string().optional(),
});

const provenanceSchema = z.object({
  worker: z.string().nullable(),
  submittedAt: z.string().nullable(),
  startedAt: z.string().nullable(),
  finishedAt: z.string(),
  /** These two are null unless a worker verified the token. */
  subject: z.string().nullable(),
  tokenId: z.string().nullable(),
  /** `capabilities` are those that the job could use, and `requiredCapabilities` those it would be denied without. */
  capabilities: z.array(capabilitySchema),
  requiredCapabilities: z.array(capabilitySchema),
  program: z.string().nullable(),
  limits: limitsSchema.nullable(),
  isolation: isolationSchema.nullable(),
  /** For a job in a workspace: the node that holds it, and how much of its quota it took afterwards. */
  workspace: z
    .object({
      name: z.string(),
      node: z.string(),
      bytes: z.number().nullable(),
      /** The snapshot that the workspace was brought back from for this job, if it was. */
      restoredFrom: z.string().optional(),
    })
    .optional(),
  /** The session that the job ran in. */
  session: z.string().optional(),
  /** The names of the secrets that the job was given. */
  secrets: z.array(z.string()).optional(),
  /** For a job that could use the network: whether the worker could check the method of every request, inside TLS too. */
  methodsEnforced: z.boolean().optional(),
  sha256: z.object({
    job: digestSchema,
    policy: digestSchema,
    program: digestSchema,
    /** The digests of everything written, including what was not kept. */
    stdout: digestSchema,
    stderr: digestSchema,
    /** Of the image's manifest, if the job ran in one. */
    image: z.string().optional(),
    /** Of the inputs, if the job had any. A tree's is that of its reference, and live input's is of what was delivered. */
    stdin: z.string().optional(),
    files: z.record(z.string(), z.string()).optional(),
  }),
  /** The worker's signature over the whole result. `key` is the fingerprint of that worker's key. */
  signature: z.object({ key: z.string(), value: z.string() }).nullable(),
});

const collectedFileSchema = z.object({
  /** Not in a result as it is stored and signed. */
  base64: z.string().optional(),
  /** In place of `base64`, with `collectTo: "blobs"`. */
  blob: z.string().optional(),
  bytes: z.number(),
  sha256: z.string(),
  executable: z.literal(true).optional(),
  /** In ISO 8601, to the nanosecond. Absent from a result that an earlier version stored. */
  modifiedAt: z.string().optional(),
  /** A secret in it was overwritten. */
  masked: z.literal(true).optional(),
});

const entryTypeSchema = z.enum(['file', 'directory', 'link', 'other']);

const directoryEntrySchema = z.object({
  path: z.string(),
  type: entryTypeSchema,
  bytes: z.number(),
  executable: z.boolean(),
  modifiedAt: z.string(),
  /** Only the `stat` operation gives the rest. */
  mode: z.number().optional(),
  uid: z.number().optional(),
  gid: z.number().optional(),
  /** Where a link leads in the end, unless it is broken. */
  target: z.string().optional(),
  targetType: entryTypeSchema.optional(),
});

const skipReasonSchema = z.enum(['missing', 'link', 'special', 'unreadable', 'bad_name', 'too_large']);

/** How one command ended, and what it wrote. */
const endingFields = {
  outcome: z.enum(OUTCOMES),
  /** The command exited with 0, and there is no error. A step's output must match too, and a job's steps all be `ok`. */
  ok: z.boolean(),
  /** Null unless the outcome is `exited`. */
  exitCode: z.number().nullable(),
  /** The signal that ended the main process, such as `SIGTERM`. */
  signal: z.string().nullable(),
  stdout: z.string(),
  stderr: z.string(),
  stdoutBytes: z.number(),
  stderrBytes: z.number(),
  /** Unicode code points written, kept or not. */
  stdoutCharacters: z.number(),
  stderrCharacters: z.number(),
  stdoutTruncated: z.boolean(),
  stderrTruncated: z.boolean(),
  /** With `keep` as "tail" or "ends": how many of the kept bytes come before the part that was dropped. */
  stdoutCutAt: z.number().optional(),
  stderrCutAt: z.number().optional(),
  /** Of `stdout` and `stderr`, if they are not text. */
  encoding: z.literal('base64').optional(),
  error: jobErrorSchema.nullable(),
  /** The limits that were reached without ending the command, such as `processes`. Absent if none was. */
  limitsHit: z.array(z.string()).optional(),
  /** How many background processes were still running when the main one ended, and were killed. Absent if none. */
  backgroundKilled: z.number().optional(),
};

const usageFields = { wallMs: z.number(), cpuMs: z.number(), peakMemoryBytes: z.number() };

/** One command of a job that has steps. */
const commandResultSchema = z.object({
  ...endingFields,
  outcome: z.enum([...OUTCOMES, 'skipped']),
  usage: z.object(usageFields),
  /** Null if it was skipped. */
  limits: limitsSchema.nullable(),
});

const differenceSchema = z.object({
  /** In the output, from 1. The column counts bytes. */
  line: z.number(),
  column: z.number(),
  /** A short piece of each side at that place, or null where that side had ended. */
  expected: z.string().nullable(),
  actual: z.string().nullable(),
});

const stepResultSchema = commandResultSchema.extend({
  name: z.string(),
  /** Whether its `expect` or its interactor accepted the output. Absent if there was no verdict. */
  matched: z.boolean().optional(),
  /** Where the output first differs from the expected one. */
  difference: differenceSchema.optional(),
  checker: commandResultSchema.optional(),
  interactor: commandResultSchema.optional(),
  /** With an interactor: the side that was the first to end, or to close a pipe. */
  endedFirst: z.enum(['program', 'interactor']).optional(),
});

export const resultSchema = z.object({
  id: z.string(),
  /** How often the job was started: 0 if never, and more than 1 only if it asked for retries. */
  attempt: z.number(),
  ...endingFields,
  /** One for each of the job's steps, once the job has started. */
  steps: z.array(stepResultSchema).optional(),
  /** For a job with live input: how much of that was delivered. */
  stdinBytes: z.number().optional(),
  /** For a session that was closed, or ran out of time. */
  endedBy: z.enum(['close', 'idle', 'lifetime']).optional(),
  /** With `output.blobs`: each stream, whole. */
  stdoutBlob: z.string().optional(),
  stderrBlob: z.string().optional(),
  files: z.record(z.string(), collectedFileSchema),
  /** What a `download` with `collectTo: "blobs"` or a `snapshot` stored. `storedBytes` is how much of that was new. */
  stored: z.object({ tree: z.string(), entries: z.number(), bytes: z.number(), storedBytes: z.number() }).optional(),
  /** For a `list` with `collectTo: "blobs"`, in place of `entries`: blobs that each hold a JSON array of them. */
  entryBlobs: z.array(z.string()).optional(),
  /** What `collect` matched or named, and did not bring back. */
  skippedFiles: z.record(z.string(), skipReasonSchema).optional(),
  /** What a `list` found, or the directories of a `download`. */
  entries: z.array(directoryEntrySchema).optional(),
  /** For an `http` job that got a response: the last one, after any redirects. */
  http: z.object({ url: z.string(), status: z.number(), headers: z.record(z.string(), z.string()) }).optional(),
  usage: z.object({ queueMs: z.number(), ...usageFields }),
  provenance: provenanceSchema,
  metadata: z.record(z.string(), z.unknown()),
  /** The job's own. An evicted result has none. */
  tags: z.record(z.string(), z.string()).optional(),
  /** The output, files and provenance were dropped to make room. The outcome, exit code and metadata are still right. */
  evicted: z.literal(true).optional(),
});

export type Outcome = (typeof OUTCOMES)[number];
export type Isolation = z.infer<typeof isolationSchema>;
export type Provenance = z.infer<typeof provenanceSchema>;
export type StoredFile = z.infer<typeof collectedFileSchema>;
/** With `collectTo: "blobs"`, it has `blob` and no `base64`. */
export type CollectedFile = StoredFile & { base64: string };
export type DirectoryEntry = z.infer<typeof directoryEntrySchema>;
export type SkipReason = z.infer<typeof skipReasonSchema>;
export type CommandResult = z.infer<typeof commandResultSchema>;
export type StepResult = z.infer<typeof stepResultSchema>;
export type Difference = z.infer<typeof differenceSchema>;
export type StoredResult = z.infer<typeof resultSchema>;

export interface Result extends StoredResult {
  files: Record<string, CollectedFile>;
}

/** The result of a job that never ran. Other results start from this one. */
export function emptyResult(id: string, outcome: Outcome, error: JobError | null, metadata: Metadata): Result {
  return {
    id,
    attempt: 0,
    outcome,
    ok: false,
    exitCode: null,
    signal: null,
    stdout: '',
    stderr: '',
    stdoutBytes: 0,
    stderrBytes: 0,
    stdoutCharacters: 0,
    stderrCharacters: 0,
    stdoutTruncated: false,
    stderrTruncated: false,
    files: {},
    error,
    usage: { queueMs: 0, wallMs: 0, cpuMs: 0, peakMemoryBytes: 0 },
    provenance: {
      worker: null,
      submittedAt: null,
      startedAt: null,
      finishedAt: new Date().toISOString(),
      subject: null,
      tokenId: null,
      capabilities: [],
      requiredCapabilities: [],
      program: null,
      limits: null,
      isolation: null,
      sha256: { job: null, policy: null, program: null, stdout: null, stderr: null },
      signature: null,
    },
    metadata,
  };
}
