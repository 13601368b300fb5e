// What is kept of a result, for when the result itself has been evicted.
import { emptyResult, evictedError, OUTCOMES, type Result, type StoredResult } from '@execfleet/protocol';
import { z } from 'zod';
import { toPairs } from '../redis/hashes.ts';

const amount = z.coerce.number().catch(0);

// The index of results stores these by position, so add new ones at the end.
const summarySchema = z.object({
  outcome: z.enum(OUTCOMES).catch('failed'),
  attempts: amount,
  exitCode: z.coerce.number().nullable().catch(null),
  signal: z.string().nullable().default(null),
  errorCode: z.string().optional(),
  finishedAt: z.string().default(''),
  stdoutBytes: amount,
  stderrBytes: amount,
  queueMs: amount,
  wallMs: amount,
  cpuMs: amount,
  peakMemoryBytes: amount,
  limitsHit: z.string().optional(),
  backgroundKilled: z.coerce.number().optional(),
});

export const SUMMARY_FIELDS = summarySchema.keyof().options;

export interface Evicted {
  id: string;
  subject: string;
  /** As JSON, or empty. */
  metadata: string;
  summary: Record<string, string | undefined>;
}

/** Names and values in turn. Each is short, since a long one would double what the record costs Redis. */
export function summaryOf(result: StoredResult): string[] {
  const { attempt: attempts, exitCode, signal, error, provenance, stdoutBytes, stderrBytes, usage } = result;
  const ending = { attempts, exitCode, signal, errorCode: error?.code, finishedAt: provenance.finishedAt };
  const extras = { limitsHit: result.limitsHit?.join(), backgroundKilled: result.backgroundKilled };
  return toPairs({ stdoutBytes, stderrBytes, ...ending, ...usage, ...extras });
}

export function evictedResult({ id, subject, metadata, summary }: Evicted): Result {
  const { outcome, attempts, errorCode, finishedAt, limitsHit, backgroundKilled, ...rest } =
    summarySchema.parse(summary);
  const { exitCode, signal, stdoutBytes, stderrBytes, ...usage } = rest;
  const empty = emptyResult(id, outcome, evictedError(errorCode), metadata ? JSON.parse(metadata) : {});
  return {
    ...empty,
    evicted: true,
    attempt: attempts,
    exitCode,
    signal,
    stdoutBytes,
    stderrBytes,
    stdoutTruncated: stdoutBytes > 0,
    stderrTruncated: stderrBytes > 0,
    ...(limitsHit && { limitsHit: limitsHit.split(',') }),
    ...(backgroundKilled && { backgroundKilled }),
    usage,
    // Only a job that was started is known to have had a valid token.
    provenance: { ...empty.provenance, finishedAt, subject: attempts > 0 ? subject : null },
  };
}
