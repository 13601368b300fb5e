import { duration, jobSchema, labelListSchema, labelsSchema, parseOrThrow, WAIT_RANGE } from '@execfleet/protocol';
import type { Job } from '@execfleet/sdk';
import { type OrchestrationFlags, orchestrationFrom } from './orchestration-flags.ts';

export interface QueueingFlags extends OrchestrationFlags {
  idempotencyKey?: string;
  priority?: string;
  retries?: string;
  expiresIn?: string;
  require?: string[];
}

export function queueingFrom({
  idempotencyKey,
  priority,
  retries,
  expiresIn,
  require: labels,
  ...rest
}: QueueingFlags): Partial<Job> {
  const { shape } = jobSchema;
  return {
    ...orchestrationFrom(rest),
    idempotencyKey: parseOrThrow(shape.idempotencyKey, idempotencyKey, '--idempotency-key'),
    priority: parseOrThrow(shape.priority, priority, '--priority'),
    retries: parseOrThrow(shape.retries, retries, '--retries'),
    expiresInMs: parseOrThrow(duration(WAIT_RANGE, 's').optional(), expiresIn, '--expires-in'),
    requires: parseOrThrow(labelListSchema.pipe(labelsSchema).optional(), labels, '--require'),
  };
}
