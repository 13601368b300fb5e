// The memory that a job needs on its worker before it may start.
import { LIVE_BOUNDS } from '@execfleet/protocol';
import { inputMemoryOf } from '../blobs/stage-inputs.ts';
import type { AllowedJob, WorkerContext } from '../context.ts';
import type { Session } from '../sessions/session.ts';
import { loadJob } from './load-job.ts';

const RECHECK_MS = 1000;
const POSTPONED_MS = 250;

/** Each of the two streams is kept in a buffer of up to twice its limit. */
const BUFFERS_PER_OUTPUT_BYTE = 4;

/** False if the job is not to start here now: it went elsewhere, the worker began to drain, or its rules changed. */
export async function reserveRoom(context: WorkerContext, allowed: AllowedJob): Promise<boolean> {
  const { record, job, plan, rules, session, defer } = allowed;
  const { store, capacity, sessions, draining } = context;
  if (session) return reserveBuffers(context, allowed, session);

  const { id, releasedTo = '' } = record;
  const postpone = (): Promise<boolean> => store.postpone(id, context.id, POSTPONED_MS).then(() => false);
  // The job's inputs are in memory too, outside its cgroup.
  const bytes = Math.min(plan.limits.memoryBytes + inputMemoryOf(allowed), capacity.budgetBytes);
  if (job.openSession) {
    if (!sessions.hasRoom(rules.policy, bytes, record.subject)) return postpone();
    sessions.expect(id, record.subject, bytes);
    defer(() => sessions.forget(id));
  }
  for (let isFirstTry = true; draining.aborted || !capacity.reserve(id, bytes); isFirstTry = false) {
    // In the line for memory it would hold up every job behind it, and keep its slot.
    if (!capacity.fitsBesideSessions(bytes)) return postpone();
    // Another worker of the pool may have memory sooner.
    if (isFirstTry || draining.aborted) await store.enqueue([[id, releasedTo]]);
    if (draining.aborted) return false;
    await capacity.whenFree(id, bytes, RECHECK_MS);
    if (!(await loadJob(context, { id })) || context.rules !== rules) return false;
  }
  return true;
}

/** The job's processes are within its session's memory. */
async function reserveBuffers({ sessions }: WorkerContext, allowed: AllowedJob, session: Session): Promise<boolean> {
  const { plan, defer } = allowed;
  const bytes = BUFFERS_PER_OUTPUT_BYTE * plan.limits.outputBytes + LIVE_BOUNDS.bytes + inputMemoryOf(allowed);
  const release = await sessions.reserveBuffers(session, bytes);
  if (release) defer(release);
  return release !== undefined;
}
