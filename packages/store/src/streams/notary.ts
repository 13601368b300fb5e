// What the notary asks of Redis.
import { z } from 'zod';
import type { StoreContext } from '../context.ts';

export interface NotaryUpdate {
  problem?: string;
  sealed?: { checkpoint: string; size: number; bytes: number; trimThrough: number; starts?: string };
  repair?: { id: string; size: number; payload: string };
}

export interface RawEntry {
  id: string;
  fields: string[];
}

/** `length` is -1 if the key is not a stream. */
const stateSchema = z
  .tuple([z.number(), z.number(), z.number(), z.string().nullable(), z.number(), z.string().nullable()])
  .transform(([last, length, trimmed, checkpoint, brokenAt, starts]) => ({
    last,
    length,
    trimmed,
    checkpoint,
    brokenAt,
    starts,
  }));

export type AuditStreamState = z.output<typeof stateSchema>;

/** Undefined if another notary holds the lease. A failover cannot undo what had been read before this call. */
export async function renewNotaryLease(
  { replicated }: StoreContext,
  holder: string,
  leaseMs: number,
  update: NotaryUpdate = {},
): Promise<AuditStreamState | undefined> {
  const reply = await replicated('notary', holder, leaseMs, JSON.stringify(update));
  return reply ? stateSchema.parse(reply) : undefined;
}

/** Entries exactly as they are, whoever wrote them. `start` is an id, as XRANGE takes it. */
export async function readRaw(
  { call, prefix }: StoreContext,
  key: 'audit' | 'audit-aside',
  start: string,
  count: number,
): Promise<RawEntry[]> {
  const entries = await call((client) => client.xrange(prefix + key, start, '+', 'COUNT', count));
  return entries.map(([id, fields]) => ({ id, fields }));
}
