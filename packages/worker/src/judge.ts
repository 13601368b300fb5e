import { authorize } from '@execfleet/policy';
import {
  type Claims,
  ExecfleetError,
  isExecfleetError,
  type Job,
  type JobError,
  type Metadata,
  messageOf,
  type Plan,
  parseJob,
  quote,
  readJobJson,
  salvageMetadata,
} from '@execfleet/protocol';
import type { JobRecord } from '@execfleet/store';
import type { Rules, WorkerContext } from './context.ts';

/** As much as could be established about a job, whatever the verdict. */
export interface Findings {
  job?: Job;
  /** Only if the token was verified. */
  claims?: Claims;
  metadata: Metadata;
}

export type Judgement = Findings &
  ({ allowed: true; plan: Plan; claims: Claims } | { allowed: false; error: JobError });

/** Trusts nothing that the producer checked. Whatever goes wrong, expected or not, is a denial. */
export async function judge(
  { log }: WorkerContext,
  { tokens, policy, sandbox }: Rules,
  record: JobRecord,
): Promise<Judgement> {
  const findings: Findings = { metadata: {} };
  try {
    const written = readJobJson(record.job);
    findings.metadata = salvageMetadata(written);
    findings.job = parseJob(written);
    findings.claims = await tokens.verify(record.token);
    // Or a job could be counted against, and shown to, another subject.
    if (findings.claims.sub !== record.subject) {
      throw new ExecfleetError(
        'unauthenticated',
        `the job was queued for ${quote(record.subject)}, who is not its token's subject`,
      );
    }
    return { ...findings, claims: findings.claims, ...authorize(findings.job, findings.claims, policy, sandbox) };
  } catch (error) {
    if (isExecfleetError(error)) return { ...findings, allowed: false, error: error.toJSON() };
    log.error({ jobId: record.id, err: error }, 'could not judge a job');
    const fault = new ExecfleetError('unavailable', `the worker could not check the job: ${messageOf(error)}`);
    return { ...findings, allowed: false, error: fault.toJSON() };
  }
}
