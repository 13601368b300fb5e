import { tokenIdSchema } from '@execfleet/policy';
import { count } from '@execfleet/protocol';
import { z } from 'zod';

const MAX_WAIT_S = 60;

const flag = z.stringbool({ error: 'must be true or false' }).default(false);
const seconds = count({ min: 0, max: MAX_WAIT_S }).default(0);

export const submitQuerySchema = z.strictObject({
  waitForRoom: seconds.describe('Seconds to wait if the queue is full'),
});
export const jobQuerySchema = z.strictObject({ wait: seconds.describe('Seconds to wait for the job to end') });
export const streamQuerySchema = z.strictObject({ follow: flag.describe('Keep going as new entries arrive') });
export const auditQuerySchema = streamQuerySchema.extend({
  from: count({ min: 0, max: Number.MAX_SAFE_INTEGER }).default(1).describe('The first seq to give'),
});

export const revocationRequestSchema = z.strictObject({ tokenId: tokenIdSchema });
