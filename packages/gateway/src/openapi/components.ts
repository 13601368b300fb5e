// The named schemas of the OpenAPI document, to which routes refer.
import { execCallSchema, executeRequestSchema, shellCallSchema } from '@execfleet/dialects';
import {
  acceptedSchema,
  activitySchema,
  askedLimitsSchema,
  batchAnswerSchema,
  blobDeletionSchema,
  blobInputSchema,
  blobRefSchema,
  blobUsageSchema,
  callbackSecretSchema,
  callbackStatusSchema,
  contentFieldsSchema,
  DEFAULT_LIMITS,
  drainStatusSchema,
  expectSchema,
  fleetStatusSchema,
  groupStepSchema,
  identitySchema,
  inputMessageSchema,
  JOBS_PER_REQUEST,
  jobCountsSchema,
  jobErrorSchema,
  jobHistorySchema,
  jobListSchema,
  jobSchema,
  jobStatusSchema,
  judgeSchema,
  lookupAnswerSchema,
  lookupRequestSchema,
  missingRequestSchema,
  missingSchema,
  openStdinSchema,
  pageSchema,
  receiptSchema,
  resultSchema,
  revocationSchema,
  STEP_BOUNDS,
  secretRotationSchema,
  sessionListSchema,
  sessionStatusSchema,
  snapshotsSchema,
  stepSchema,
  tagCancellationSchema,
  takenSchema,
  treeInputSchema,
  usagePageSchema,
  verificationSchema,
  workspaceListSchema,
} from '@execfleet/protocol';
import { z } from 'zod';
import { revocationRequestSchema } from '../routes/queries.ts';

/** A job's stdin or file as a client writes it. `jobSchema` has only its size and digest. */
const writtenContentSchema = z.union([
  z.string(),
  z.strictObject({ text: z.string(), ...contentFieldsSchema.shape }),
  z.strictObject({ base64: z.string(), ...contentFieldsSchema.shape }),
  blobInputSchema,
]);

const files = z.record(z.string(), z.union([...writtenContentSchema.options, treeInputSchema])).optional();

const { references: _stored, openStdin: _open, ...jobFields } = jobSchema.shape;

const writtenJudgeSchema = judgeSchema.omit({ references: true }).extend({ files });
const writtenStepSchema = stepSchema.omit({ references: true }).extend({
  files,
  stdin: writtenContentSchema.optional(),
  expect: expectSchema
    .extend({ stdout: writtenContentSchema.optional(), checker: writtenJudgeSchema.optional() })
    .optional(),
  interactor: writtenJudgeSchema.optional(),
});

const writtenJobSchema = z.strictObject({
  ...jobFields,
  stdin: z.union([...writtenContentSchema.options, openStdinSchema]).optional(),
  files,
  steps: z.array(writtenStepSchema).min(1).max(STEP_BOUNDS.steps).optional(),
});

const SCHEMAS = {
  Job: writtenJobSchema,
  Step: writtenStepSchema,
  Judge: writtenJudgeSchema,
  JobLimits: askedLimitsSchema,
  InputMessage: inputMessageSchema,
  SessionStatus: sessionStatusSchema,
  Sessions: sessionListSchema,
  Workspaces: workspaceListSchema,
  Blob: z.object({ blob: blobRefSchema }),
  Tree: treeInputSchema,
  BlobUsage: blobUsageSchema,
  BlobDeletion: blobDeletionSchema,
  MissingRequest: missingRequestSchema,
  Missing: missingSchema,
  Snapshots: snapshotsSchema,
  DrainStatus: drainStatusSchema,
  Accepted: acceptedSchema,
  Result: resultSchema,
  JobStatus: jobStatusSchema,
  BatchRequest: z.strictObject({ jobs: z.array(writtenJobSchema).max(JOBS_PER_REQUEST) }),
  BatchAnswer: batchAnswerSchema,
  LookupRequest: lookupRequestSchema,
  LookupAnswer: lookupAnswerSchema,
  JobCounts: jobCountsSchema,
  TagCancellation: tagCancellationSchema,
  CallbackStatus: callbackStatusSchema,
  CallbackSecret: callbackSecretSchema,
  SecretRotation: secretRotationSchema,
  Usage: usagePageSchema,
  JobList: jobListSchema,
  JobHistory: jobHistorySchema,
  Activity: activitySchema,
  Verification: verificationSchema,
  Identity: identitySchema,
  FleetStatus: fleetStatusSchema,
  RevocationRequest: revocationRequestSchema,
  Revocation: revocationSchema,
  GroupStep: groupStepSchema,
  Taken: takenSchema,
  Page: pageSchema,
  Receipt: receiptSchema,
  Checkpoint: z.object({ checkpoint: z.string() }),
  Checkpoints: z.object({ checkpoints: z.array(z.string()) }),
  Seq: z.object({ seq: z.number() }),
  Hashes: z.object({ hashes: z.array(z.base64()) }),
  Error: z.object({ error: jobErrorSchema }),
  ExecuteRequest: executeRequestSchema,
  ToolCall: z.union([execCallSchema, shellCallSchema]),
};

const LIMITS_DESCRIPTION =
  'A time is a number of milliseconds, or text such as "30s". A size is a number of bytes, or text such as "512m". ' +
  "Leave a limit out to get the fleet's default, which its policy may have changed from the one shown here. " +
  'A limit above the ceiling of the policy or the token is refused. /capabilities has the defaults and ceilings of the policy.';

export type ComponentName = keyof typeof SCHEMAS;

export function componentUri(name: string): string {
  return `#/components/schemas/${name}`;
}

export function componentSchemas(): Record<string, object> {
  const registry = z.registry<{ id: string }>();
  for (const [id, schema] of Object.entries(SCHEMAS)) registry.add(schema, { id });
  const { schemas } = z.toJSONSchema(registry, { io: 'input', uri: componentUri });
  describeLimits(schemas.JobLimits ?? {});
  return Object.fromEntries(Object.entries(schemas).map(([name, { $schema: _, $id: __, ...rest }]) => [name, rest]));
}

/** The zod schema cannot have these defaults, because parsing would fill them in and so override the policy's. */
function describeLimits(limits: z.core.JSONSchema.BaseSchema): void {
  limits.description = LIMITS_DESCRIPTION;
  for (const [name, value] of Object.entries(DEFAULT_LIMITS)) {
    const limit = limits.properties?.[name];
    if (typeof limit === 'object') limit.default = value;
  }
}
