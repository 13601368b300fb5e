import { type Claims, canonicalJson, compiledIfHot } from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { releasedSchema } from '../delivery/enqueue.ts';
import type { Attempt } from './attempts.ts';
import { finishIfOverdue } from './overdue.ts';

export interface StartOptions {
  /** Counted from 1. If another worker has made this attempt meanwhile, the job does not start. */
  number: number;
  worker: string;
  leaseMs: number;
  /** As verified. */
  claims: Pick<Claims, 'jti' | 'exp'>;
  audit: object;
  /** For a job in a workspace, which does not start if that has moved on meanwhile. */
  node?: string;
  generation?: string;
  /** The job makes its workspace on this node, if there is none yet. */
  makesWorkspace?: boolean;
  /** The snapshot from which the worker has copied the workspace. */
  restoreFrom?: string;
}

const startReplySchema = z.tuple([z.number(), z.coerce.boolean(), releasedSchema]).nullable();

/** Resolves to undefined if the job must not run. A new workspace's generation is the attempt's id. */
export async function start(
  context: StoreContext,
  { jobId, attemptId }: Attempt,
  { number, worker, leaseMs, claims, audit, ...place }: StartOptions,
): Promise<{ startedAt: number; isWatched: boolean } | undefined> {
  const attempt = [jobId, attemptId, number, worker, leaseMs, claims.jti, claims.exp * 1000, canonicalJson(audit)];
  const { node = '', generation = '', makesWorkspace = false, restoreFrom = '' } = place;
  const workspace = [node, generation, Number(makesWorkspace), restoreFrom];
  const reply = compiledIfHot(startReplySchema).parse(await context.replicated('start', ...attempt, ...workspace));
  if (!reply) {
    // A job that was stopped on its way here would keep its slot until a sweep came to it.
    await finishIfOverdue(context, jobId);
    return undefined;
  }
  void context.enqueue(reply[2]);
  return { startedAt: reply[0], isWatched: reply[1] };
}
