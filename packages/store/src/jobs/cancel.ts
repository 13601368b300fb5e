// Cancelling a job, and revoking a token.
import { canonicalJson, type JobStatus, type StoredResult } from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { scanHash } from '../redis/scan-hash.ts';
import { inspect } from '../results/results.ts';
import { finishIfOverdue } from './overdue.ts';

const entrySchema = z.object({ tokenId: z.string() });

/** `by` is the subject that asks, if the caller knows it. A running job is still running when this resolves. */
export async function cancel(context: StoreContext, id: string, by: string | null): Promise<JobStatus<StoredResult>> {
  const { state, subject } = await inspect(context, id);
  if (state !== 'finished') await context.replicated('stop', id, 'cancelled', canonicalJson({ by, subject }));
  return inspect(context, id);
}

/** Resolves to how many of the token's jobs were unfinished. */
export async function revoke(context: StoreContext, tokenId: string, by: string | null): Promise<number> {
  await context.replicated('revoke', tokenId, canonicalJson({ by, tokenId }));

  // If this process dies here, workers still refuse or stop each job when they come to it.
  const found = new Set<string>();
  for await (const entries of scanHash(context, 'ledger')) {
    const its = entries.filter(([, json]) => entrySchema.parse(JSON.parse(json)).tokenId === tokenId);
    await Promise.all(
      its.map(async ([id]) => {
        found.add(id);
        await context.script('stop', id, 'revoked');
        await finishIfOverdue(context, id);
      }),
    );
  }
  return found.size;
}

export async function isRevoked({ call, prefix }: StoreContext, tokenId: string): Promise<boolean> {
  return (await call((client) => client.sismember(`${prefix}revoked`, tokenId))) === 1;
}
