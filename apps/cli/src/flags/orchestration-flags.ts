import {
  callbackSchema,
  DELAY_RANGE,
  duration,
  ExecfleetError,
  isPlainObject,
  parseOrThrow,
  quote,
  splitTag,
  tagSchema,
  tagsSchema,
} from '@execfleet/protocol';
import type { Job } from '@execfleet/sdk';

export interface OrchestrationFlags {
  tag?: string[];
  delay?: string;
  callback?: string;
}

type Fields = Pick<Job, 'tags' | 'delayMs' | 'callback'>;

/** Only the fields that were given. */
export function orchestrationFrom({ tag, delay, callback }: OrchestrationFlags): Fields {
  const tags = new Map<string, string>();
  for (const [name, value] of (tag ?? []).map((each) => splitTag(readTag(each)))) {
    if ((tags.get(name) ?? value) !== value)
      throw new ExecfleetError('invalid_args', `--tag gives ${quote(name)} two values`);
    tags.set(name, value);
  }
  return {
    ...(tag && { tags: parseOrThrow(tagsSchema, Object.fromEntries(tags), '--tag') }),
    ...(delay !== undefined && { delayMs: parseOrThrow(duration(DELAY_RANGE, 's'), delay, '--delay') }),
    ...(callback !== undefined && {
      callback: { url: parseOrThrow(callbackSchema.shape.url, callback, '--callback') },
    }),
  };
}

/** A job from a file keeps its own values. Whatever is not of the right shape is left for validation to refuse. */
export function withDefaults(job: unknown, fields: Fields): unknown {
  if (!isPlainObject(job)) return job;
  return { ...fields, ...job, ...(isPlainObject(job.tags) && { tags: { ...fields.tags, ...job.tags } }) };
}

/** The one tag that selects jobs. */
export function selectedTag([tag = '', ...others]: string[]): string {
  if (others.length > 0) throw new ExecfleetError('invalid_args', 'jobs are selected by one --tag, not by several');
  return readTag(tag);
}

/** The other flags with a name and a value have "=" between them, so that is taken too. */
function readTag(given: string): string {
  return parseOrThrow(tagSchema, given.replace(/^([^:=]*)=/, '$1:'), '--tag');
}
