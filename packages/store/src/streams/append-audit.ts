// Audit events that go with no change of state. The script that makes a change appends the event for it.
import { randomUUID } from 'node:crypto';
import { canonicalJson, ExecfleetError, isExecfleetError, type JobError } from '@execfleet/protocol';
import type { StoreContext } from '../context.ts';
import type { Attempt } from '../jobs/attempts.ts';
import { isJobId } from '../jobs/load.ts';
import { runOnce } from '../redis/run-once.ts';

const FIELD_LENGTH = 200;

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
  context: StoreContext,
  { jobId, attemptId }: Attempt,
  kind: string,
  payload: object,
): Promise<void> {
  if (await runOnce(context, 'appendAudit', kind, canonicalJson(payload), jobId, attemptId)) return;
  throw new ExecfleetError('unavailable', 'the job has ended already');
}

/** `admit` audits a full queue itself, and an outage is no refusal. */
export function isUnauditedRefusal({ code }: Pick<JobError, 'code'>): boolean {
  return code !== 'queue_full' && code !== 'unavailable';
}

/** Audits a job that was refused before it reached the store, unless its subject has had too many this minute. */
export async function auditRefusal(
  { script }: StoreContext,
  { sub: subject, jti: tokenId }: { sub: string; jti: string },
  { code, capability, field }: JobError,
): Promise<void> {
  // Not the message, which can quote the job.
  const payload = { code, capability, field: field?.slice(0, FIELD_LENGTH).toWellFormed(), subject, tokenId };
  await script('auditRefusal', randomUUID(), subject, canonicalJson(payload));
}

/** For whatever submitting a job has thrown. The refusal stands even if it cannot be audited. */
export async function auditAndRethrow(
  context: StoreContext,
  claims: { sub: string; jti: string },
  thrown: unknown,
): Promise<never> {
  if (isExecfleetError(thrown) && isUnauditedRefusal(thrown))
    await auditRefusal(context, claims, thrown.toJSON()).catch(() => {});
  throw thrown;
}
