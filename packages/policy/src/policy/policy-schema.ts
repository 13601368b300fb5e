import {
  absolutePathSchema,
  accessModeSchema,
  byteSize,
  capabilitySchema,
  claimsSchema,
  count,
  DAY_MS,
  DEFAULT_QUEUE_BOUNDS,
  duration,
  envSchema,
  GIB,
  imageSourceSchema,
  KIB,
  LIMIT_RANGES,
  limitsSchema,
  messageOf,
  nameSchema,
  parseImageSource,
  pathSchema,
  programSchema,
  SESSION_TIME_RANGE,
  someLimitsSchema,
  TMP,
  WORKSPACE,
} from '@execfleet/protocol';
import { z } from 'zod';
import { compilePattern, PROFILES, RULE_NAMES } from '../guard/settings.ts';
import { languagesSchema } from '../languages/language-table.ts';
import { conflictsIn } from './conflicts.ts';
import { hostListSchema, hostsSchema, inspectTlsSchema, secretSourceSchema } from './egress-schema.ts';

export const ANY_PROGRAM = '*';

const commandSchema = z.strictObject({
  name: programSchema,
  capabilities: z.array(capabilitySchema),
  description: z.string().optional(),
});

// Keys that have no default here keep a policy's digest as it was before they existed.
const mountSchema = z.strictObject({
  path: absolutePathSchema,
  mode: accessModeSchema.default('r'),
  /** Directories in the mount to put on the PATH. */
  bin: z.array(pathSchema).max(16).optional(),
  env: envSchema.optional(),
});

const imageSchema = z.strictObject({
  source: imageSourceSchema.refine(
    (source) => parseImageSource(source).path?.startsWith('/') ?? true,
    'must have an absolute path',
  ),
  /** Whether jobs may ask for the user root. */
  root: z.boolean().default(false),
  /** In place of the policy's. */
  shell: absolutePathSchema.optional(),
});

const sandboxSchema = z.strictObject({
  memory_limit: limitsSchema.shape.memoryBytes.optional(),
  cpu_limit: limitsSchema.shape.cpus.optional(),
  timeout_seconds: duration(LIMIT_RANGES.timeoutMs, 's').optional(),
  max_processes: limitsSchema.shape.processes.optional(),
  readonly_root: z
    .literal(true, 'must be true: the root is always read-only, and writable_paths lists the rest')
    .optional(),
  writable_paths: z.array(absolutePathSchema).max(32).default([TMP, WORKSPACE]),
  system_paths: z.array(absolutePathSchema).max(64).optional(),
});

const depthSchema = count({ min: 1, max: 100_000_000 });

const storageSchema = byteSize({ min: 64 * KIB, max: 1024 * 1024 * GIB });

const queueSchema = z.strictObject({
  max_waiting: depthSchema.default(DEFAULT_QUEUE_BOUNDS.perNamespace),
  max_waiting_per_subject: depthSchema.default(DEFAULT_QUEUE_BOUNDS.perSubject),
  max_running: depthSchema.optional(),
  max_running_per_subject: depthSchema.optional(),
  max_bytes: storageSchema.optional(),
  max_result_bytes: storageSchema.optional(),
  // The minimum is longer than a client retries a submission. Otherwise the job could be forgotten between two tries,
  // and run twice.
  retention: duration({ min: 60_000, max: 365 * DAY_MS }, 's').optional(),
});

const workspaceTimeSchema = duration({ min: 1000, max: 3650 * DAY_MS }, 's');

const workspacesSchema = z.strictObject({
  max_per_subject: count({ min: 0, max: 1_000_000 }).default(DEFAULT_QUEUE_BOUNDS.workspacesPerSubject),
  quota: storageSchema.default(GIB),
  idle_expiry: workspaceTimeSchema.default(DEFAULT_QUEUE_BOUNDS.workspaceIdleMs),
  lost_after: workspaceTimeSchema.default(DEFAULT_QUEUE_BOUNDS.nodeAwayMs),
  // These have no default, so that a policy which leaves them out keeps its digest.
  snapshot_when_idle: workspaceTimeSchema.optional(),
  restore_lost: z.boolean().optional(),
});

const blobsSchema = z.strictObject({ quota: storageSchema.optional(), expiry: workspaceTimeSchema.optional() });

const sessionTimeSchema = duration(SESSION_TIME_RANGE, 's');

const sessionsSchema = z
  .strictObject({
    max_per_worker: count({ min: 0, max: 10_000 }),
    max_per_subject: count({ min: 1, max: 1_000_000 }),
    idle: sessionTimeSchema,
    lifetime: sessionTimeSchema,
    max_idle: sessionTimeSchema,
    max_lifetime: sessionTimeSchema,
    defaults: someLimitsSchema.omit({ timeoutMs: true }),
  })
  .partial();

const patternSchema = z
  .string()
  .min(1)
  .max(1000)
  .superRefine((source, context) => {
    try {
      compilePattern(source);
    } catch (error) {
      context.addIssue(`is not an RE2 pattern (there is no look-around or back-reference): ${messageOf(error)}`);
    }
  });

const shellToolSchema = z.strictObject({
  // With no default, so that a policy which leaves it out keeps its digest.
  profile: z.enum(PROFILES).optional(),
  enable_deny_patterns: z.boolean().default(true),
  custom_deny_patterns: z.array(patternSchema).max(100).default([]),
  custom_allow_patterns: z.array(patternSchema).max(100).default([]),
  disabled_rules: z.array(z.enum(RULE_NAMES)).default([]),
  restrict_to_workspace: z.boolean().default(false),
  workspace: absolutePathSchema.default(WORKSPACE),
  timeout_seconds: duration({ ...LIMIT_RANGES.timeoutMs, min: 0 }, 's').optional(),
});

const callbacksSchema = z
  .strictObject({
    hosts: hostListSchema,
    attempts: count({ min: 1, max: 100 }),
    timeout: duration({ min: 100, max: 60_000 }, 's'),
  })
  .partial();

const subjectSchema = z
  .strictObject({
    max_waiting: depthSchema,
    max_running: depthSchema,
    max_workspaces: workspacesSchema.shape.max_per_subject.unwrap(),
    max_sessions: sessionsSchema.shape.max_per_subject,
    blob_quota: storageSchema,
    weight: count({ min: 1, max: 100 }),
    cpu_quota: z.strictObject({
      time: duration({ min: 1, max: 1_000_000 * DAY_MS }, 's'),
      per: duration({ min: 1000, max: 366 * DAY_MS }, 's'),
    }),
  })
  .partial();

const documentSchema = z.strictObject({
  commands: z.array(commandSchema).max(1000).default([]),
  hosts: hostsSchema.default([]),
  inspect_tls: inspectTlsSchema.optional(),
  docker_socket: absolutePathSchema.optional(),
  images: z
    .record(nameSchema, imageSchema)
    .refine((images) => Object.keys(images).length <= 1000, 'must have at most 1000 entries')
    .optional(),
  default_image: nameSchema.optional(),
  mounts: z.array(mountSchema).max(64).default([]),
  python: programSchema.default('python3'),
  shell: absolutePathSchema.optional(),
  languages: languagesSchema.optional(),
  sandbox: sandboxSchema.prefault({}),
  defaults: someLimitsSchema.default({}),
  ceilings: someLimitsSchema.default({}),
  queue: queueSchema.prefault({}),
  workspaces: workspacesSchema.prefault({}),
  blobs: blobsSchema.optional(),
  sessions: sessionsSchema.optional(),
  subjects: z
    .record(claimsSchema.shape.sub, subjectSchema)
    .refine((subjects) => Object.keys(subjects).length <= 1000, 'must have at most 1000 entries')
    .optional(),
  callbacks: callbacksSchema.optional(),
  record_input: z.boolean().optional(),
  secrets: z.record(nameSchema, secretSourceSchema).default({}),
  tools: z.strictObject({ exec: shellToolSchema.prefault({}) }).prefault({}),
});

export const policySchema = documentSchema.superRefine(
  (document, context) => {
    for (const [path, message] of conflictsIn(document)) context.addIssue({ code: 'custom', path, message });
  },
  { when: ({ issues }) => issues.length === 0 },
);

/** A policy as it is written, in YAML or as an object. */
export type PolicyInput = z.input<typeof policySchema>;
export type PolicyDocument = z.output<typeof documentSchema>;
