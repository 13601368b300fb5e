// What a list of jobs shows, and the audit trail does not have.
import { MIB } from '@execfleet/protocol';
import { z } from 'zod';
import type { Connection } from '../redis/connection.ts';
import { isJobId } from './load.ts';

const PAGE_BYTES = MIB;
const POOLS_AT_ONCE = 1000;

/** The pool of a job that runs in a session, and so waits for no slot. See sessions.lua. */
const IN_SESSION = 'session';

const detailsSchema = z.array(z.tuple([z.string(), z.string(), z.string()]));
const entrySchema = z.object({ pool: z.string().optional() });

/** Each is empty if the fleet does not have it. */
export interface JobDetails {
  subject: string;
  /** As JSON, until the job ends. */
  job: string;
  /** As JSON, from then until its result expires. */
  metadata: string;
}

/** In the order of the ids. It stops early once it has read about a megabyte, but always reads the first. */
export async function readDetails({ script }: Connection, ids: string[]): Promise<JobDetails[]> {
  const reply = await script('readDetails', PAGE_BYTES, ...ids.map((id) => (isJobId(id) ? id : '')));
  return detailsSchema.parse(reply).map(([subject, job, metadata]) => ({ subject, job, metadata }));
}

/** By the jobs' ids. A job that is delayed, or is behind another of its workspace's, is in no pool yet. */
export async function readPoolsOf({ call, prefix }: Connection, ids: string[]): Promise<Map<string, string>> {
  const pools = new Map<string, string>();
  for (let from = 0; from < ids.length; from += POOLS_AT_ONCE) {
    const some = ids.slice(from, from + POOLS_AT_ONCE);
    const entries = await call((client) => client.hmget(`${prefix}ledger`, ...some));
    for (const [at, id] of some.entries()) {
      const { pool } = entrySchema.parse(JSON.parse(entries[at] ?? '{}'));
      if (pool !== undefined && pool !== IN_SESSION) pools.set(id, pool);
    }
  }
  return pools;
}
