// Ends the jobs that no worker will: cancelled, revoked or expired while waiting, in a lost workspace or session, lost, or corrupt.
import { EXEC_TOOL } from '@execfleet/policy/tokens';
import {
  ExecfleetError,
  isLeftForNewer,
  type JobError,
  quote,
  type Result,
  readStoredJob,
  requestOf,
  sessionLost,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { releasedSchema } from '../delivery/enqueue.ts';
import { reportServer } from '../redis/server-report.ts';
import { deniedResult, resultWithoutRun } from '../results/unrun-result.ts';
import { type FinishOptions, finish } from './finish.ts';
import { type JobRecord, loadRecord } from './load.ts';

const SWEPT_AT_ONCE = 100;

const LOST: JobError = {
  code: 'unavailable',
  message: 'the worker stopped renewing its lease; the command may have run in part or in full',
};

const CORRUPT: JobError = {
  code: 'invalid_args',
  message: "the job's record in Redis was corrupt, and has been set aside; the command may or may not have run",
};

const START_ANEW = 'delete it, or restore a snapshot to it, to use its name again';

const LOSSES = {
  expired: `has expired, having had no job for longer than workspaces.idle_expiry; ${START_ANEW}`,
  node_away: `is on a node that has been away for longer than workspaces.lost_after; wait for the node to return, or ${START_ANEW}`,
  missing: `is no longer on its node's disk; ${START_ANEW}`,
};

const releaseReplySchema = z.tuple([releasedSchema, z.coerce.boolean()]);
const overdueReplySchema = z.array(z.array(z.string()));

export function tokenRevoked(): ExecfleetError {
  return new ExecfleetError(
    'unauthenticated',
    'the token has been revoked; get a new one with `execfleet token issue`',
  );
}

export function workspaceLost(name: string, why: keyof typeof LOSSES): ExecfleetError {
  return new ExecfleetError('workspace_lost', `the workspace ${quote(name)} ${LOSSES[why]}`);
}

/** One pass over whatever has fallen due. Resolves to true if more may be waiting. */
export async function sweep(context: StoreContext): Promise<boolean> {
  await reportServer(context);
  const { script } = context;
  const [, , , release, tended, overdue] = await Promise.all([
    script('upgrade'),
    script('expireStorage'),
    script('expireWorkspaces'),
    script('release').then(releaseReplySchema.parse),
    script('tendTracked').then(releaseReplySchema.parse),
    script('listOverdue', SWEPT_AT_ONCE).then(overdueReplySchema.parse),
  ]);
  const [released, hasMore] = [[...release[0], ...tended[0]], release[1] || tended[1]];
  const finishing = Promise.all(overdue.flat().map((id) => finishIfOverdue(context, id)));
  const [finished] = await Promise.all([finishing, context.enqueue(released)]);
  return hasMore || finished.filter(Boolean).length >= SWEPT_AT_ONCE;
}

export async function finishIfOverdue(context: StoreContext, id: string): Promise<boolean> {
  // A record in a newer format must not fail a sweep or a revocation. A worker logs it.
  const record = await loadRecord(context, id).catch((error) =>
    isLeftForNewer(error) ? undefined : Promise.reject(error),
  );
  return record?.overdue === true && (await finishOverdue(context, record)) !== 'refused';
}

export async function finishOverdue(context: StoreContext, record: JobRecord): ReturnType<typeof finish> {
  // A lease counts as run out only once Redis has been up for as long.
  if (record.state === 'running' || record.state === 'corrupt') await reportServer(context);
  // The outage that this process has just met may have kept the job's worker from Redis too.
  if (record.state === 'running' && context.steadyMs() < record.leaseMs) return 'refused';
  const [result, options] = endingOf(record);
  const unstarted = record.attempts === 0 ? readStoredJob(record.job) : undefined;
  return finish(context, record, result, { ...options, args: unstarted && requestOf(unstarted) });
}

function endingOf(record: JobRecord): [Result, FinishOptions] {
  const { state, stop, subject, attemptId, attempts } = record;
  if (state === 'running') return [resultWithoutRun(record, 'worker_lost', LOST), { how: 'lost', attemptId }];
  if (state === 'corrupt') {
    const cause = { kind: 'job.corrupt', payload: { subject } };
    return [resultWithoutRun(record, 'failed', CORRUPT), { how: 'corrupt', cause }];
  }
  if (stop === 'expired' || stop === 'node_away' || stop === 'missing') {
    const error = workspaceLost(record.workspace?.name ?? '', stop).toJSON();
    return [resultWithoutRun(record, attempts > 0 ? 'worker_lost' : 'failed', error), { how: 'unstarted' }];
  }
  if (stop === 'session_lost')
    return [
      resultWithoutRun(record, 'failed', sessionLost(record.session ?? '', 'has ended, or never existed').toJSON()),
      { how: 'unstarted' },
    ];
  if (stop !== 'revoked') return [resultWithoutRun(record, stop ?? 'expired'), { how: 'unstarted' }];
  const error = tokenRevoked().toJSON();
  const cause = { kind: 'tool.call.denied', payload: { tool: EXEC_TOOL, error, subject, worker: null } };
  return [deniedResult(record, error), { how: 'unstarted', cause }];
}
