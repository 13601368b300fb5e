import { z } from 'zod';
import type { StoreContext } from '../context.ts';

/** One worker's claim on one job. Only the holder of `attemptId` can renew or finish it. */
export interface Attempt {
  jobId: string;
  attemptId: string;
}

const leaseStateSchema = z.enum(['held', 'watched', 'lost', 'cancelled', 'revoked', 'closed']).catch('cancelled');

export type LeaseState = z.infer<typeof leaseStateSchema>;

/** Extends each lease that is not lost, and resolves to where each attempt stands. */
export async function renew(context: StoreContext, attempts: Attempt[], leaseMs: number): Promise<LeaseState[]> {
  const pairs = attempts.flatMap(({ jobId, attemptId }) => [jobId, attemptId]);
  // Losing a replica is worth stopping running jobs for only where the operator has insisted on one.
  const run = context.address.replicas ? context.replicated : context.script;
  return z.array(leaseStateSchema).parse(await run('renew', leaseMs, ...pairs));
}
