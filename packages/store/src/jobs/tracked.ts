import { type Claims, canonicalJson, type Job } from '@execfleet/protocol';

/** What an entry, a place in a tag's index and a callback's places and problem cost Redis beyond their text. */
const COST = { entry: 500, tag: 250, callback: 700 };

/** What Redis keeps of a job that has tags or a callback. See tracked.lua. */
export function trackedOf({ tags, callback }: Job, { sub, caps = [], hosts }: Partial<Claims>): object | undefined {
  const tagCount = Object.keys(tags ?? {}).length;
  if (tagCount === 0 && !callback) return undefined;
  // The token is dropped when the job ends, which is before its callback is checked.
  const grants = { caps: caps.filter((capability) => capability.startsWith('Http')), hosts };
  const entry = {
    tags: tagCount > 0 ? canonicalJson(tags) : undefined,
    callback: callback && {
      request: JSON.stringify({ callback, grants }),
      receiver: new URL(callback.url).origin,
      state: 'waiting',
      attempts: 0,
    },
  };
  const subjectBytes = Buffer.byteLength(sub ?? '');
  const places = COST.entry + subjectBytes + tagCount * (COST.tag + subjectBytes) + (callback ? COST.callback : 0);
  return { ...entry, bytes: places + Buffer.byteLength(JSON.stringify(entry)) };
}
