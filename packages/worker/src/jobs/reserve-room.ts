// The memory that a job needs on its worker before it may start.
import { once } from 'node:events';
import { CHUNK_BYTES, INPUT_BOUNDS, LIVE_BOUNDS } from '@execfleet/protocol';
import { inputMemoryOf } from '../blobs/stage-inputs.ts';
import type { AllowedJob, WorkerContext } from '../context.ts';
import type { Session } from '../sessions/session.ts';
import { wantedMemoryOf } from '../steps/step-memory.ts';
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
  const own = plan.kind === 'steps' ? wantedMemoryOf(allowed, plan) : plan.limits.memoryBytes;
  const bytes = Math.min(own + inputMemoryOf(allowed), capacity.budgetBytes);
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
async function reserveBuffers(context: WorkerContext, allowed: AllowedJob, session: Session): Promise<boolean> {
  const { record, job, plan, rules, defer } = allowed;
  const { buffers } = context.sessions;
  const kind = !job.operation ? 'commands' : job.operation.kind === 'connect' ? 'connections' : 'files';
  const outputs = {
    commands: BUFFERS_PER_OUTPUT_BYTE * plan.limits.outputBytes + LIVE_BOUNDS.bytes,
    connections: 2 * INPUT_BOUNDS.windowBytes,
    files: CHUNK_BYTES,
  };
  // Apart, so that neither a read nor a request waits for a command that may run for hours.
  const reserve = () => buffers.reserve(`${kind} ${record.subject}`, outputs[kind] + inputMemoryOf(allowed));
  for (let release = reserve(), hasWaited = false; ; hasWaited = true) {
    if (release) defer(release);
    if (hasWaited && (context.draining.aborted || !(await loadJob(context, { id: record.id })))) return false;
    if (!session.isOpen || (hasWaited && context.rules !== rules)) return false;
    if (release) return true;
    const signal = AbortSignal.timeout(RECHECK_MS);
    for (release = reserve(); !release && !signal.aborted && session.isOpen; release = reserve())
      await once(buffers, 'change', { signal }).catch(() => {});
  }
}
