import { compiledIfHot, newerFormat } from '@execfleet/protocol';
import { z } from 'zod';
import type { Connection } from '../redis/connection.ts';
import { fromPairs } from '../redis/hashes.ts';

// The defaults spare a missing field the cost of an error.
const timeSchema = z.coerce.number().int().min(0).max(8e15).nullable().catch(null).default(null);
const countSchema = z.coerce.number().int().min(0).catch(0).default(0);

// Anyone who can write to Redis can write a record. What is missing reads as empty, and is then refused.
const fieldsSchema = z.object({
  /** The job as JSON. It and the token are dropped when the job ends. */
  job: z.string().default(''),
  token: z.string().default(''),
  submittedAt: timeSchema,
  retries: countSchema,
  /** Its large inline inputs are in the blob store. */
  offloaded: z.coerce.boolean().optional(),
  /** The id of a blob store from which its producer can read collected files. */
  readsStore: z.string().optional(),
  /** The session that it runs in, or beside, if it is an operation on that session's workspace. */
  session: z.string().optional(),
  /** Of the span that sent it. */
  traceparent: z.string().optional(),
  tracestate: z.string().optional(),
  /** How often it has been started. The next four are of the latest attempt. */
  attempts: countSchema,
  attemptId: z.string().default(''),
  worker: z.string().nullable().default(null),
  startedAt: timeSchema,
  leaseMs: countSchema,
  /** Why the job must not run. The last three values are reasons why its workspace is lost. */
  stop: z
    .enum(['cancelled', 'revoked', 'session_lost', 'expired', 'node_away', 'missing'])
    .optional()
    .catch('cancelled'),
});

const replySchema = z
  .tuple([
    z.enum(['waiting', 'running', 'finished', 'corrupt', 'newer']),
    z.string(),
    z.string(),
    z.coerce.boolean(),
    z.array(z.string()),
    z
      .tuple([z.string(), z.string(), z.coerce.boolean(), z.string(), z.coerce.boolean(), z.coerce.boolean()])
      .nullable(),
  ])
  .nullable();

export interface JobRecord extends z.infer<typeof fieldsSchema> {
  id: string;
  state: 'waiting' | 'running' | 'finished' | 'corrupt';
  subject: string;
  /** Its pool, if it has been released and the worker that asked may start it. */
  releasedTo: string | undefined;
  /** It is not to run, or its lease has run out, and anyone may end it. */
  overdue: boolean;
  workspace?: {
    name: string;
    /** Set once a job that makes the workspace has started. */
    generation?: string;
    /** That job may have been cut short before its node had made the directory. */
    isNew: boolean;
    /** The snapshot that it must be brought back from first, because it has been moved or lost. */
    restoreFrom?: string;
    isLost?: boolean;
    /** It is on no node. */
    isStored?: boolean;
  };
}

export function isJobId(id: unknown): id is string {
  return typeof id === 'string' && /^[\w-]{1,64}$/.test(id);
}

/** Undefined if there is no such job. Throws on a record that a newer version wrote, which is left for it. */
export async function loadRecord({ script }: Connection, id: string, worker = ''): Promise<JobRecord | undefined> {
  const record = readRecord(id, await script('load', id, worker));
  if (record === 'newer') throw newerFormat(`job ${id}`);
  return record;
}

/** The same, from a message on a worker's channel. Undefined if the record has to be loaded. */
export function readAnnouncedRecord(id: string, json: string): JobRecord | undefined {
  try {
    const record = readRecord(
      id,
      JSON.parse(json).map((part: unknown) => (part === false ? null : part)),
    );
    return record === 'newer' ? undefined : record;
  } catch {
    return undefined;
  }
}

/** Reads what describe.lua returns. */
export function readRecord(id: string, described: unknown): JobRecord | 'newer' | undefined {
  const reply = compiledIfHot(replySchema).parse(described);
  if (!reply) return undefined;
  const [state, subject, pool, overdue, fields, place] = reply;
  if (state === 'newer') return state;
  const workspace = place
    ? {
        ...{ name: place[0], generation: place[1] || undefined, isNew: place[2] },
        ...{ restoreFrom: place[3] || undefined, isLost: place[4] || undefined, isStored: place[5] || undefined },
      }
    : undefined;
  return {
    ...compiledIfHot(fieldsSchema).parse(fromPairs(fields)),
    id,
    state,
    subject,
    releasedTo: pool || undefined,
    overdue,
    workspace,
  };
}
