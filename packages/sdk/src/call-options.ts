// Strict, because a misspelt or null `token` would otherwise run the job with the client's own.
import { tokenIdSchema } from '@execfleet/policy/tokens';
import { count, DEFAULTS } from '@execfleet/protocol';
import { z } from 'zod';

const flag = z.boolean().optional();

export const waitOptionsSchema = z.strictObject({
  signal: z.instanceof(AbortSignal, { error: 'must be an AbortSignal' }).optional(),
});
export const runOptionsSchema = waitOptionsSchema.extend({ token: z.string().trim().min(1).optional() });
export const submitOptionsSchema = runOptionsSchema.extend({ waitForRoom: flag });
export const runManyOptionsSchema = runOptionsSchema.extend({
  ordered: z.boolean().default(true),
  window: count({ min: 1, max: 1_000_000 }).default(DEFAULTS.window),
});
export const readOptionsSchema = waitOptionsSchema.extend({ follow: flag });
export const auditOptionsSchema = readOptionsSchema.extend({ from: z.int().min(0).optional() });
export const revokeOptionsSchema = z
  .strictObject({ token: runOptionsSchema.shape.token, tokenId: tokenIdSchema.optional() })
  .refine(({ token, tokenId }) => (token === undefined) !== (tokenId === undefined), 'must have token or tokenId');
