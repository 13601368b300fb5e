// What callers say to the blob store, and are told by it.
import { z } from 'zod';
import { GIB } from '../encoding/quantities.ts';
import { ExecfleetError } from '../errors/errors.ts';

/** `blobBytes` is the most that S3 takes in one request. `atOnce` is for one question about which blobs are missing. */
export const BLOB_BOUNDS = { blobBytes: 5 * GIB, atOnce: 1000 };

export const blobRefSchema = z
  .string()
  .regex(/^sha256:[\da-f]{64}$/, 'must be "sha256:" and 64 hexadecimal digits in lower case');

export const uploadIdSchema = z.uuid();

/**
 * Why a blob is stored, which decides how long it lasts unused: `own` for the policy's expiry, `inline` until the job
 * that it was sent for has been accepted, and an upload's id until that upload is released or has been idle for long.
 */
export const purposeSchema = z.union([z.enum(['own', 'inline']), uploadIdSchema], 'must be own, inline or a UUID');

export const missingRequestSchema = z.strictObject({
  blobs: z.array(blobRefSchema).max(BLOB_BOUNDS.atOnce),
  purpose: purposeSchema.default('own'),
});

export const missingSchema = z.object({ missing: z.array(z.string()) });

export const blobUsageSchema = z.object({
  /** True if this client, or its gateway, has a blob store that every worker has too. */
  available: z.boolean(),
  bytes: z.number(),
  quotaBytes: z.number(),
});

/** `inUse` means that the blob stays until the job, tree or workspace that needs it has gone. */
export const blobDeletionSchema = z.object({ inUse: z.boolean() });

export const snapshotSchema = z.object({
  id: z.string(),
  workspace: z.string(),
  takenAt: z.string(),
  entries: z.number(),
  bytes: z.number(),
  /** The tags of the job that took it. */
  tags: z.record(z.string(), z.string()).optional(),
});

export const snapshotsSchema = z.object({ snapshots: z.array(snapshotSchema) });

export const drainStatusSchema = z.object({
  node: z.string(),
  /** The worker has tried to move every workspace. */
  done: z.boolean(),
  moved: z.number(),
  /** How many are still on the node. */
  remaining: z.number(),
  /** The first hundred that could not be moved. */
  failed: z.array(z.object({ subject: z.string(), name: z.string(), reason: z.string() })),
});

export type Purpose = z.infer<typeof purposeSchema>;
export type BlobUsage = z.infer<typeof blobUsageSchema>;
export type BlobDeletion = z.infer<typeof blobDeletionSchema>;
export type Snapshot = z.infer<typeof snapshotSchema>;
export type DrainStatus = z.infer<typeof drainStatusSchema>;

export const refOf = (sha256: string): string => `sha256:${sha256}`;
export const digestIn = (ref: string): string => ref.slice('sha256:'.length);

/** The message is the same whether or not another subject has the blob. */
export function noSuchBlob({ ref, isTree, field }: { ref: string; isTree?: boolean; field?: string }): ExecfleetError {
  const problem = `there is no ${isTree ? 'tree' : 'blob'} ${ref} for this subject; it may ${isTree ? 'be a plain blob, or ' : ''}have expired and need storing again`;
  return new ExecfleetError('not_found', field ? `${field}: ${problem}` : problem, field ? { field } : {});
}

export function noBlobStore(who: string): ExecfleetError {
  const message = `${who} has no blob store; give the workers, the gateways and the clients that use Redis the same EXECFLEET_BLOB_STORE`;
  return new ExecfleetError('unavailable', message, { lasting: true });
}
