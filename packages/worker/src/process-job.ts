import { formatBytes, type JobError } from '@execfleet/protocol';
import type { JobRecord } from '@execfleet/store';
import type { WorkerContext } from './context.ts';
import { judge } from './judge.ts';
import { type Dossier, denialAudit, denialResult, openDossier } from './reports.ts';
import { runAttempt } from './run-attempt.ts';
import { settle } from './settle.ts';

const JUDGE_AGAIN_MS = 1000;
const PASS_ON_AFTER_MS = 200;

/** One job's way through a worker. A job that is neither started nor settled stays in the outbox, and comes again. */
export async function processJob(context: WorkerContext, id: string): Promise<void> {
  const { store, capacity, draining } = context;
  for (let offered = false; ; offered = true) {
    const record = await loadIfRunnable(context, id);
    if (!record) return;
    const { rules } = context;
    const judgement = await judge(context, rules, record);
    const dossier = openDossier(record, judgement, context.id, rules.policy);
    if (!judgement.allowed) return deny(context, dossier, judgement.error);

    const { memoryBytes } = judgement.plan.limits;
    if (memoryBytes > capacity.budgetBytes) return denyUnlessAnyoneCan(context, dossier, memoryBytes);
    if (draining.aborted) return store.offer([id]);
    if (capacity.reserve(id, memoryBytes)) return runAttempt(context, rules.sandbox, dossier, judgement);
    // It waits for memory here, but another worker may have some sooner.
    await Promise.all([capacity.nextChange(JUDGE_AGAIN_MS), offered || store.offer([id])]);
  }
}

async function loadIfRunnable({ store, id: worker }: WorkerContext, id: string): Promise<JobRecord | undefined> {
  const record = await store.load(id);
  if (!record) await store.discard(id, worker);
  else if (record.overdue) await store.settleOverdue(record);
  else if (record.state === 'waiting' && record.released) return record;
  return undefined;
}

function deny(context: WorkerContext, dossier: Dossier, error: JobError): Promise<void> {
  const cause = { kind: 'tool.call.denied', payload: denialAudit(dossier, error) };
  return settle(context, dossier.record, denialResult(dossier, error), { how: 'unstarted', cause });
}

async function denyUnlessAnyoneCan(context: WorkerContext, dossier: Dossier, bytes: number): Promise<void> {
  const largest = Math.max(await context.store.largestBudget(), context.capacity.budgetBytes);
  // After a moment, or this worker would fetch it again and again while the larger ones are busy.
  if (bytes <= largest) return void setTimeout(context.store.offer, PASS_ON_AFTER_MS, [dossier.record.id]).unref();
  await deny(context, dossier, {
    code: 'permission_denied',
    message: `limits.memoryBytes is ${formatBytes(bytes)}, and no worker has more than ${formatBytes(largest)} for its jobs; ask for less, or raise a worker's --memory-budget`,
    field: 'limits.memoryBytes',
  });
}
