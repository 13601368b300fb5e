import { randomUUID } from 'node:crypto';
import { emptyResult, isExecfleetError, type Result, salvageMetadata } from '@execfleet/protocol';

/** A `denied` result for a job that never reached the queue. Errors that are not about the job are rethrown. */
export function refusalResult(error: unknown, job: unknown): Result {
  if (!isExecfleetError(error) || error.code === 'unavailable') throw error;
  // A blob that is missing has a field, and a route that is missing has none.
  if (error.code === 'not_found' && !error.details.field) throw error;
  return emptyResult(randomUUID(), 'denied', error.toJSON(), salvageMetadata(job));
}
