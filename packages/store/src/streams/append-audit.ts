// Audit events that go with no change of state. The script that makes a change appends the event for it.
import { randomUUID } from 'node:crypto';
import { canonicalJson, ExecfleetError } from '@execfleet/protocol';
import type { StoreContext } from '../context.ts';
import type { Attempt } from '../jobs/attempts.ts';
import { isJobId } from '../jobs/load.ts';

/** Events with the same `nonce` are stored once. A `jobId` that no job could have is left out. */
export async function auditEvent(
  { script }: StoreContext,
  kind: string,
  payload: object,
  { nonce = randomUUID(), jobId }: { nonce?: string; jobId?: unknown } = {},
): Promise<void> {
  await script('appendAudit', nonce, kind, canonicalJson(payload), isJobId(jobId) ? jobId : '', '');
}

/** Audits something that a running job does. Throws if that cannot be stored. */
export async function auditJobEvent(
  { replicated }: StoreContext,
  { jobId, attemptId }: Attempt,
  kind: string,
  payload: object,
): Promise<void> {
  if (await replicated('appendAudit', randomUUID(), kind, canonicalJson(payload), jobId, attemptId)) return;
  throw new ExecfleetError('unavailable', 'the job has ended already');
}
