// How long blobs last: what they take, what holds them, and their deletion.
import { randomUUID } from 'node:crypto';
import {
  BLOB_BOUNDS,
  type BlobDeletion,
  type BlobUsage,
  canonicalJson,
  ExecfleetError,
  noSuchBlob,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import type { Attempt } from '../jobs/attempts.ts';
import { check } from './subject-blobs.ts';

const usageSchema = z.tuple([z.number(), z.number(), z.number(), z.number(), z.number()]);

export async function readUsage({ script, backend }: StoreContext, subject: string) {
  const reply = usageSchema.parse(await script('blobUsage', subject, backend?.id ?? ''));
  const [bytes, quotaBytes, sharing, workers, others] = reply;
  return { bytes, quotaBytes, workers: { all: workers, withThisStore: sharing, withAnother: others } };
}

export async function blobUsage(context: StoreContext, subject: string): Promise<BlobUsage> {
  const { workers, ...usage } = await readUsage(context, subject);
  return { available: context.backend !== undefined && workers.withThisStore === workers.all, ...usage };
}

/** There is one index, so a second store would make each worker miss the other's blobs. */
export async function requireOneStore(context: StoreContext): Promise<void> {
  const { backend } = context;
  if (!backend || (await readUsage(context, '')).workers.withAnother === 0) return;
  const message = `other workers of this fleet have a blob store that is not ${backend.label}; give all the same EXECFLEET_BLOB_STORE`;
  throw new ExecfleetError('invalid_args', message, { field: 'blobStore' });
}

/** What a `transfer` stored is dropped early if its subject needs the quota. */
export async function holdOutputs(
  { replicated }: StoreContext,
  { jobId, attemptId }: Attempt,
  refs: string[],
  why: 'result' | 'transfer' = 'result',
): Promise<void> {
  for (let at = 0; at < refs.length; at += BLOB_BOUNDS.atOnce)
    check(await replicated('holdOutputs', jobId, attemptId, why, '', ...refs.slice(at, at + BLOB_BOUNDS.atOnce)));
}

export async function deleteBlob(
  { replicated }: StoreContext,
  { sub: subject, jti: tokenId }: { sub: string; jti: string },
  ref: string,
): Promise<BlobDeletion> {
  const payload = canonicalJson({ blob: ref, subject, tokenId });
  const reply = await replicated('deleteBlob', randomUUID(), subject, ref, payload);
  if (reply === 'missing') throw noSuchBlob({ ref });
  return { inUse: reply === 'in_use' };
}
