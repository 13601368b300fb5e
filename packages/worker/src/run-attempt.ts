import { randomUUID } from 'node:crypto';
import type { Claims, Plan } from '@execfleet/protocol';
import { Lease, type Run, type Sandbox } from '@execfleet/sandbox';
import { tokenRevoked } from '@execfleet/store';
import type { Holding, StopReason, WorkerContext } from './context.ts';
import { renewLeases } from './leases.ts';
import { type Dossier, dispatchAudit, runResult } from './reports.ts';
import { settle } from './settle.ts';

const MOST_RENEWALS_BEFORE_RUN = 3;

export async function runAttempt(
  context: WorkerContext,
  sandbox: Sandbox,
  dossier: Dossier,
  { plan, claims }: { plan: Plan; claims: Claims },
): Promise<void> {
  const { id: worker, store, leaseMs, held } = context;
  const { record } = dossier;
  const programSha256 = await sandbox.digestProgram(plan);
  const attempt = { jobId: record.id, attemptId: randomUUID() };
  const lease = new Lease(leaseMs);

  // Nothing runs unrecorded: the sandbox hears of the job only once Redis has stored its start.
  const audit = dispatchAudit(dossier, plan, programSha256);
  const startedAt = await store.start(attempt, { number: dossier.attempt, worker, leaseMs, claims, audit });
  if (startedAt === undefined) return;

  const holding = { attempt, lease, stop: new AbortController() };
  held.set(record.id, holding);
  try {
    await catchUp(context, holding);
    const { signal } = holding.stop;
    const note = (kind: string, payload: object) => store.note(attempt, kind, { ...payload, subject: record.subject });
    const run = explainStop(await sandbox.run(plan, lease, { signal, audit: note }), signal.reason);
    const result = runResult(dossier, { plan, programSha256, startedAt }, run);
    await settle(context, record, result, { how: 'ran', attemptId: attempt.attemptId });
  } finally {
    held.delete(record.id);
  }
}

/** The lease has been running since before the start, which Redis may have been slow to confirm. */
async function catchUp(context: WorkerContext, holding: Holding): Promise<void> {
  for (let renewals = 0; holding.lease.isHalfGone && renewals < MOST_RENEWALS_BEFORE_RUN; renewals++) {
    await renewLeases(context, [holding]).catch(() => {});
  }
  if (context.givingUp.aborted) holding.stop.abort('shutdown' satisfies StopReason);
}

function explainStop(run: Run, reason: StopReason | undefined): Run {
  if (run.outcome !== 'cancelled' || reason === 'cancelled') return run;
  if (reason === 'revoked') return { ...run, error: tokenRevoked().toJSON() };
  // Nobody cancelled the job: it is the fleet that failed it.
  const message = 'the worker was shut down before the job had finished';
  return { ...run, outcome: 'worker_lost', error: { code: 'unavailable', message } };
}
