// A crash can leave half of a script's writes at the end of Redis's append-only file. Redis skips them when it starts,
// but leaves them there, and at the next start carries them out after all. A rewrite of the file removes them.
import { messageOf } from '@execfleet/protocol';
import { startPeriodicTask } from '@execfleet/runtime';
import type { Connection } from './connection.ts';
import { parseInfo } from './server-info.ts';

const EVERY_MS = 1000;

export const REPLAY_FAILED = {
  problem: 'could not replay all of its stored writes, so jobs and results may be wrong or missing',
  remedy: 'look for CRITICAL in its log, and mend its users or restore a backup',
};

/** Redis counts the errors that it meets in its append-only file, and in what a master sends it. */
export function hasFailedReplay(info: ReturnType<typeof parseInfo>): boolean {
  return Number(info.unexpected_error_replies) > 0;
}

/** Has the file rewritten once after each start of Redis, until the store closes. Resolves after the first look. */
export function rewriteAfterRestarts(connection: Connection, warn: (warning: string) => void): Promise<void> {
  const { call, master, address, closed } = connection;
  let warnedOf: { runId?: string } | undefined;

  async function look(): Promise<void> {
    await call(async () => {
      const redis = master();
      const info = parseInfo(await redis.info());
      if (info.aof_enabled !== '1' || (warnedOf && warnedOf.runId === info.run_id)) return;
      const giveUp = (problem: string): void => {
        warnedOf = { runId: info.run_id };
        warn(`Redis at ${address.label} ${problem}`);
      };
      // The file may be all that has the writes which failed.
      if (hasFailedReplay(info)) return giveUp(`${REPLAY_FAILED.problem}; ${REPLAY_FAILED.remedy}`);
      if (info.aof_rewrites !== '0' || info.aof_rewrite_scheduled === '1') return;
      await redis.bgrewriteaof().catch((error: unknown) => {
        if (!/^(NOPERM|ERR)/.test(messageOf(error))) throw error;
        // Another process was first.
        if (messageOf(error).includes('already in progress')) return;
        giveUp(
          `will not rewrite its append-only file, so two crashes could damage its data (${messageOf(error)}); load the users.acl that \`execfleet init\` writes`,
        );
      });
    });
  }

  // An outage is reported by the calls that need Redis.
  const task = startPeriodicTask(EVERY_MS, look, () => {});
  closed.addEventListener('abort', () => void task.stop());
  return task.firstPass;
}
