// A crash can leave half of a script's writes at the end of Redis's append-only file. Redis skips them when it starts,
// but leaves them there, and at the next start carries them out after all. A rewrite of the file removes them.
import { messageOf } from '@execfleet/protocol';
import { startPeriodicTask } from '@execfleet/runtime';
import type { Redis } from 'ioredis';
import { type Connection, isRefusal } from './connection.ts';
import { parseInfo } from './server-info.ts';

const EVERY_MS = 1000;

export const REPLAY_FAILED = {
  problem: 'could not replay all of its stored writes, so jobs and results may be wrong or missing',
  remedy: 'stop the fleet, and see "After a crash" in docs/operate/redis.md',
};

const NOT_REWRITTEN = 'could be damaged by a second crash: its append-only file has not been rewritten';

type Info = ReturnType<typeof parseInfo>;

/** Redis counts the errors that it meets in its append-only file, and in what a master sends it. */
export function hasFailedReplay(info: Info): boolean {
  return Number(info.unexpected_error_replies) > 0;
}

/** Or is being, since the server started. True too for a service that leaves these figures out. */
export function isRewritten(info: Info): boolean {
  // A rewrite that cannot fork counts as an attempt, but neither as a failure nor as having ended.
  const hasNeverForked = info.aof_last_bgrewrite_status === 'err' && info.aof_last_rewrite_time_sec === '-1';
  return !hasNeverForked && !(Number(info.aof_rewrites) <= Number(info.aof_rewrites_consecutive_failures));
}

/** Has the file rewritten once after each start of Redis, until the store closes. Resolves after the first look. */
export function rewriteAfterRestarts(connection: Connection, warn: (warning: string) => void): Promise<void> {
  const { call, master, address, closed } = connection;
  let lastWarning: string | undefined;

  async function look(): Promise<void> {
    const problem = await call(() => rewriteIfDue(master()));
    if (problem && problem !== lastWarning) warn(`Redis at ${address.label} ${problem}`);
    lastWarning = problem;
  }

  // An outage is reported by the calls that need Redis.
  const task = startPeriodicTask(EVERY_MS, look, () => {});
  closed.addEventListener('abort', () => void task.stop());
  return task.firstPass;
}

/** Resolves to what is wrong, if anything. */
async function rewriteIfDue(redis: Redis): Promise<string | undefined> {
  const info = parseInfo(await redis.info());
  if (info.aof_enabled !== '1') return undefined;
  // The file may be all that has the writes which failed.
  if (hasFailedReplay(info)) return `${REPLAY_FAILED.problem}; ${REPLAY_FAILED.remedy}`;
  if (isRewritten(info)) return undefined;

  // The wait after a failure goes by Redis's own figures, so that all processes share it.
  const attempts = Number(info.aof_rewrites);
  const isDue = attempts === 0 || Number(info.uptime_in_seconds) >= 2 ** attempts;
  const isUnderWay = info.aof_rewrite_in_progress === '1' || info.aof_rewrite_scheduled === '1';
  const refusal = isDue && !isUnderWay ? await redis.bgrewriteaof().then(() => undefined, refusalIn) : undefined;
  if (refusal?.startsWith('NOPERM'))
    return `${NOT_REWRITTEN}, since it refuses BGREWRITEAOF; load the users.acl that \`execfleet init\` writes`;
  if (info.aof_last_bgrewrite_status === 'err') return `${NOT_REWRITTEN}, since that failed; its log says why`;
  return refusal && `${NOT_REWRITTEN}, since it answers: ${refusal}`;
}

/** Undefined if another process has asked first. Throws whatever passes with an outage. */
function refusalIn(error: unknown): string | undefined {
  if (!isRefusal(error)) throw error;
  return messageOf(error).includes('already in progress') ? undefined : messageOf(error);
}
