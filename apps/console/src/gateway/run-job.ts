import type { JobInput, Result } from '@execfleet/protocol';
import { badgeStyleOf } from '../job-badge.ts';
import { ApiError, request } from './api.ts';

/** Runs a job to its end, however long that takes. Throws if the fleet reports an error. */
export async function runJob(job: JobInput, token: string, signal?: AbortSignal): Promise<Result> {
  const response = await request('run', { method: 'POST', body: JSON.stringify(job), token, signal });
  const result: Result = await response.json().catch(() => {
    throw new ApiError({ code: 'unavailable', message: 'the connection was lost' });
  });
  if (result.error) throw new ApiError(result.error);
  if (result.outcome === 'exited' || result.outcome === 'expired') return result;
  throw new Error(`the job ended as “${badgeStyleOf(result.outcome).label}”`);
}
