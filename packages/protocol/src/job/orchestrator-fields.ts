// The fields by which an orchestrator finds a job again, delays it and hears of its end.
import { z } from 'zod';
import { nameSchema } from '../api/streams.ts';
import { DAY_MS, duration, KIB } from '../encoding/quantities.ts';
import { quote } from '../encoding/text.ts';
import { requestLineSchema } from './http-request.ts';
import { isPlainObject } from './json-bounds.ts';

const TAG_BOUNDS = { tags: 16, valueBytes: 128 };
export const DELAY_RANGE = { min: 0, max: 365 * DAY_MS };
const CALLBACK_URL_LENGTH = 2 * KIB;

const tagValueSchema = z
  .string()
  .refine(
    (text) => text.isWellFormed() && /^\P{Cc}+$/u.test(text) && Buffer.byteLength(text) <= TAG_BOUNDS.valueBytes,
    `must be 1 to ${TAG_BOUNDS.valueBytes} bytes of text without control characters`,
  );

export const tagsSchema = z
  .record(nameSchema, tagValueSchema)
  .refine((tags) => Object.keys(tags).length <= TAG_BOUNDS.tags, `must have at most ${TAG_BOUNDS.tags} tags`);

/** One tag as text, `name:value`. A name has no colon, so a value may. */
export const tagSchema = z.string({ error: 'must be one tag, as name:value' }).superRefine((tag, context) => {
  const [name, value] = splitTag(tag);
  const issue = (nameSchema.safeParse(name).error ?? tagValueSchema.safeParse(value).error)?.issues[0];
  if (!tag.includes(':')) context.addIssue(`must be name:value, not ${quote(tag)}`);
  else if (issue) context.addIssue(`has a name or a value that ${issue.message}`);
});

export const callbackSchema = z.strictObject({
  url: requestLineSchema.shape.url.refine(
    (url) => url.length <= CALLBACK_URL_LENGTH,
    `must have at most ${CALLBACK_URL_LENGTH} characters`,
  ),
  /** `judge0` sends a PUT with Judge0's own body. */
  format: z.enum(['execfleet', 'judge0']).optional(),
});

export const orchestratorFields = {
  /** Short strings by which its subject can list, count and cancel it. They are audited, and come back in the result. */
  tags: tagsSchema.optional(),
  /** It starts no sooner than this long after it was accepted. */
  delayMs: duration(DELAY_RANGE).optional(),
  /** Where its result is posted, signed, however it ends. */
  callback: callbackSchema.optional(),
};

export type Tags = z.output<typeof tagsSchema>;
export type Callback = z.output<typeof callbackSchema>;

export function* orchestratorConflicts(job: {
  delayMs?: number;
  expiresInMs?: number;
  session?: string;
}): Generator<[path: string[], message: string], void> {
  const { delayMs, expiresInMs = Infinity, session } = job;
  if (!delayMs) return;
  if (session !== undefined) yield [['delayMs'], 'cannot be used in a session, whose jobs do not queue'];
  if (delayMs >= expiresInMs) yield [['delayMs'], 'must be less than expiresInMs, or the job could never start'];
}

export function splitTag(tag: string): [name: string, value: string] {
  const [name = '', ...rest] = tag.split(':');
  return [name, rest.join(':')];
}

/** The valid tags of a job that may be invalid otherwise, to spread into its result. */
export function salvageTags(job: unknown): { tags?: Tags } {
  const given = isPlainObject(job) && isPlainObject(job.tags) ? job.tags : undefined;
  const tags = given && Object.keys(given).length <= TAG_BOUNDS.tags ? tagsSchema.safeParse(given).data : undefined;
  return tags ? { tags } : {};
}

export function methodOfCallback({ format }: Callback): 'POST' | 'PUT' {
  return format === 'judge0' ? 'PUT' : 'POST';
}
