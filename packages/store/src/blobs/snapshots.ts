// A workspace's ways into the blob store and back out of it.
import {
  canonicalJson,
  ExecfleetError,
  noSuchBlob,
  type Snapshot,
  snapshotSchema,
  type Tags,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { releasedSchema } from '../delivery/enqueue.ts';
import type { Attempt } from '../jobs/attempts.ts';
import type { Connection } from '../redis/connection.ts';
import { runOnce } from '../redis/run-once.ts';
import { scanHash } from '../redis/scan-hash.ts';

const recordedSchema = z.union([z.tuple([z.literal('ok'), releasedSchema]), z.tuple([z.enum(['stale', 'missing'])])]);

export type SnapshotCause = { reason: 'asked'; attempt: Attempt; tags?: Tags } | { reason: 'idle' | 'drain' };

/** False if the workspace is no longer this generation, or for a drain if one of its jobs is running. */
export async function recordSnapshot(
  context: StoreContext,
  { subject, name, generation }: Record<'subject' | 'name' | 'generation', string>,
  { tree: id, entries, bytes }: { tree: string; entries: number; bytes: number },
  cause: SnapshotCause & { node: string },
): Promise<boolean> {
  const { reason, node } = cause;
  const payload = canonicalJson({ subject, workspace: name, snapshot: id, entries, bytes, reason, node });
  const description: Snapshot = { id, workspace: name, takenAt: new Date().toISOString(), entries, bytes };
  const job =
    reason === 'asked'
      ? [cause.attempt.jobId, cause.attempt.attemptId, JSON.stringify({ ...description, tags: cause.tags })]
      : [];
  const reply = recordedSchema.parse(
    await runOnce(context, 'recordSnapshot', subject, name, generation, id, reason, payload, ...job),
  );
  if (reply[0] === 'missing') throw noSuchBlob({ ref: id, isTree: true });
  if (reply[0] === 'ok') await context.enqueue(reply[1]);
  return reply[0] === 'ok';
}

/** The copy's generation is the attempt's id. */
export async function adoptWorkspace(
  { replicated }: StoreContext,
  { jobId, attemptId }: Attempt,
  restored: { subject: string; workspace: string; node: string; snapshot: string; reason: string },
): Promise<void> {
  const { node, snapshot } = restored;
  const reply = await replicated('adoptWorkspace', jobId, attemptId, node, snapshot, canonicalJson(restored));
  if (reply === 'missing') throw noSuchBlob({ ref: snapshot, isTree: true });
  if (reply !== 'ok') throw new ExecfleetError('unavailable', 'the job has ended already');
}

/** Oldest first. */
export async function listSnapshots(connection: Connection, subject: string): Promise<Snapshot[]> {
  const found = new Map<string, Snapshot>();
  for await (const entries of scanHash(connection, `blob:snapshots:${subject}`))
    for (const [id, json] of entries) found.set(id, snapshotSchema.parse(JSON.parse(json)));
  return [...found.values()].sort((one, other) => one.takenAt.localeCompare(other.takenAt));
}
