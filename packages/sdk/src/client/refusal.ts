import { randomUUID } from 'node:crypto';
import {
  type ExecfleetError,
  emptyResult,
  isExecfleetError,
  type Result,
  salvageMetadata,
  salvageTags,
} from '@execfleet/protocol';

/** A `denied` result for a job that never reached the queue. Errors that are not about the job are rethrown. */
export function refusalResult(error: unknown, job: unknown): Result {
  if (!isAboutOneJob(error)) throw error;
  return { ...emptyResult(randomUUID(), 'denied', error.toJSON(), salvageMetadata(job)), ...salvageTags(job) };
}

export function isAboutOneJob(error: unknown): error is ExecfleetError {
  if (!isExecfleetError(error) || error.code === 'unavailable') return false;
  // A blob that is missing has a field, and a route that is missing has none.
  return error.code !== 'not_found' || Boolean(error.details.field);
}
