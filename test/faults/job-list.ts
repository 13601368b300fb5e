// The console's list of jobs in a fault run. The gateway builds it while the faults go on.
import { setTimeout as delay } from 'node:timers/promises';
import { bearer, call } from '../support/servers/servers.ts';
import type { Fleet } from './fleet.ts';

/** Every page of a search for the run's jobs. It asks again until each answer is complete. */
export async function searchJobs({ url, tokenFor }: Fleet) {
  const headers = bearer(await tokenFor('watcher', { roles: ['auditor'] }));
  const found = [];
  for (let before = Number.MAX_SAFE_INTEGER; before !== null; ) {
    const { body } = await call(`${url}/v1/jobs?search=run:faults&limit=200&before=${before}`, undefined, headers);
    if (body.error && body.error.code !== 'unavailable') throw new Error(body.error.message);
    if (body.coverage?.progress === 1) {
      found.push(...body.jobs);
      before = body.next;
    } else await delay(100);
  }
  return found;
}

export function* ofJobList({ results, found }) {
  const line = ({ id, outcome, metadata }) => `${id} ${outcome} ${metadata?.number}`;
  const listed = new Set(found.map(line));
  const wanted = results.filter(({ tags }) => tags?.run).map(line);
  if (found.length !== wanted.length) yield `found: a search has ${found.length} jobs, of ${wanted.length}`;
  for (const job of wanted) if (!listed.has(job)) yield `found: a search does not have ${job}`;
}
