// Where a log goes on after its first events have been removed.
import { z } from 'zod';
import { readEvent } from './event-line.ts';
import { fromBase64 } from './keys.ts';
import { HASH_BYTES, subtreesOf } from './merkle.ts';

const OWN_EVENT = '{"jobId":null,"kind":"audit.';

/**
 * The roots of the largest perfect subtrees over the events up to `through`, in base64. They need no signature: only
 * the true ones add up to a signed root with the later events.
 */
export const logStartSchema = z
  .object({ through: z.int().min(0), subtrees: z.array(z.string()).max(64) })
  .refine(
    ({ through, subtrees }) =>
      subtrees.length === subtreesOf(0, through).length &&
      subtrees.every((hash) => fromBase64(hash).length === HASH_BYTES),
  );

export type LogStart = z.infer<typeof logStartSchema>;

export interface Removal extends LogStart {
  /** The event that records it. */
  seq: number;
  cause: 'retention' | 'loss';
}

/** What this event says has been removed, if it says so. */
export function removalIn(line: string): Removal | undefined {
  const event = line.startsWith(OWN_EVENT) ? readEvent(line) : undefined;
  if (event?.kind !== 'audit.expired' && event?.kind !== 'audit.break') return undefined;
  const start = logStartSchema.safeParse(event.payload).data;
  if (!start || start.through >= event.seq) return undefined;
  return { ...start, seq: event.seq, cause: event.kind === 'audit.break' ? 'loss' : 'retention' };
}

/** Finds the hashes that go before an export's first event, in the event that records the removal of the earlier ones. */
export async function findSubtrees(lines: AsyncIterable<string[]>, first: number): Promise<Buffer[] | undefined> {
  for await (const batch of lines) {
    const removal = batch.map(removalIn).find((each) => each?.through === first - 1);
    if (removal) return removal.subtrees.map(fromBase64);
  }
  return undefined;
}
