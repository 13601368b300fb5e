// Strict, because a misspelt or null `token` would otherwise run the job with the client's own.
import type { Progress } from '@execfleet/blobs';
import { tokenIdSchema } from '@execfleet/policy/tokens';
import {
  auditSelectionSchema,
  count,
  DEFAULTS,
  type DrainStatus,
  duration,
  groupSchema,
  groupStepSchema,
  parseOrThrow,
  type SkipReason,
  selectionSchema,
  startSchema,
} from '@execfleet/protocol';
import { z } from 'zod';

const flag = z.boolean().optional();
export const callback = <Signature>() =>
  z.custom<Signature>((value) => typeof value === 'function', 'must be a function').optional();

export const localPathSchema = z.string().min(1);

export const waitOptionsSchema = z.strictObject({
  signal: z.instanceof(AbortSignal, { error: 'must be an AbortSignal' }).optional(),
});
export const runOptionsSchema = waitOptionsSchema.extend({ token: z.string().trim().min(1).optional() });
export const submitOptionsSchema = runOptionsSchema.extend({ waitForRoom: flag, live: flag });
export const writeOptionsSchema = runOptionsSchema.extend({ executable: flag });
export const readOptionsSchema = runOptionsSchema.extend({ allowMasked: flag });
export const listOptionsSchema = runOptionsSchema.extend({ recursive: flag });
export const transferOptionsSchema = runOptionsSchema.extend({ onProgress: callback<(progress: Progress) => void>() });
export const putTreeOptionsSchema = transferOptionsSchema.extend({
  onSkip: callback<(path: string, reason: SkipReason) => void>(),
});
export const drainOptionsSchema = waitOptionsSchema.extend({ onProgress: callback<(status: DrainStatus) => void>() });
export const outputOptionsSchema = waitOptionsSchema.extend({ after: selectionSchema.shape.after, follow: flag });
export const runManyOptionsSchema = runOptionsSchema.extend({
  ordered: z.boolean().default(true),
  window: count({ min: 1, max: 1_000_000 }).default(DEFAULTS.window),
});
const reading = { ...waitOptionsSchema.shape, follow: flag };
export const auditOptionsSchema = auditSelectionSchema.extend(reading);
export const resultsOptionsSchema = selectionSchema.extend(reading);
export const consumeOptionsSchema = startSchema.extend({
  ...reading,
  follow: z.boolean().default(true),
  group: groupSchema.shape.group,
  member: groupStepSchema.shape.member.optional(),
  claimAfterMs: duration({ min: 100, max: 3_600_000 }).default(DEFAULTS.claimAfterMs),
});
export const revokeOptionsSchema = z
  .strictObject({ token: runOptionsSchema.shape.token, tokenId: tokenIdSchema.optional() })
  .refine(({ token, tokenId }) => (token === undefined) !== (tokenId === undefined), 'must have token or tokenId');

export function readOptions<Schema extends z.ZodType>(schema: Schema, options: unknown = {}): z.output<Schema> {
  return parseOrThrow(schema, options, 'the options');
}

export function readId(id: unknown): string {
  return parseOrThrow(z.string(), id, "the job's id");
}

/** For a call that goes on to wait for the job's result. */
export function readAwaitedOptions(options: unknown) {
  return { ...readOptions(runOptionsSchema, options), isAwaited: true };
}
