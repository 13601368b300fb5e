import {
  emptyResult,
  type JobError,
  type Outcome,
  type Result,
  readJobJson,
  salvageMetadata,
  salvageTags,
} from '@execfleet/protocol';
import type { JobRecord } from '../jobs/load.ts';

/** The result of a job of which there is no run to report: only what its record says. */
export function resultWithoutRun(record: JobRecord, outcome: Outcome, error: JobError | null = null): Result {
  const { id, state, job, attempts, worker, submittedAt, startedAt } = record;
  const written = readIfJson(job);
  const empty = emptyResult(id, outcome, error, salvageMetadata(written));
  return {
    ...empty,
    ...salvageTags(written),
    attempt: state === 'running' ? Math.max(attempts, 1) : attempts,
    usage: { ...empty.usage, queueMs: waitedMs(record, startedAt ?? Date.now()) },
    provenance: { ...empty.provenance, worker, submittedAt: isoTime(submittedAt), startedAt: isoTime(startedAt) },
  };
}

/** `denied` tells the producer that nothing ran, which is not so if it is a retry that is refused. */
export function deniedResult(record: JobRecord, error: JobError): Result {
  if (record.attempts === 0) return resultWithoutRun(record, 'denied', error);
  const message = `a fault of the fleet cut the command short, and its retry was refused: ${error.message}`;
  return resultWithoutRun(record, 'worker_lost', { ...error, message });
}

export function waitedMs({ submittedAt }: JobRecord, until: number): number {
  return Math.max(0, until - (submittedAt ?? until));
}

export function isoTime(ms: number | null): string | null {
  return ms === null ? null : new Date(ms).toISOString();
}

function readIfJson(json: string): unknown {
  try {
    return readJobJson(json);
  } catch {
    return undefined;
  }
}
