import { setTimeout as delay } from 'node:timers/promises';
import {
  type Archive,
  type Cosigner,
  cosignersOf,
  describeShortfall,
  type Quorum,
  readEvent,
  readUnverifiedCheckpoint,
} from '@execfleet/audit';
import { ExecfleetError, type Receipt } from '@execfleet/protocol';
import pMap from 'p-map';

const POLL_MS = 100;
const PROOFS_AT_ONCE = 8;

export interface CosignedWait {
  quorum: Quorum;
  waitMs: number;
  signal?: AbortSignal;
}

/** Resolves to a checkpoint that covers at least what `note` does, and that a quorum has cosigned. */
export function cosignedCheckpoint(archive: Archive, note: string, wait: CosignedWait): Promise<string> {
  return awaitCosigned(archive, note, readUnverifiedCheckpoint(note).size, wait);
}

/** Resolves to a receipt for the same events, whose checkpoint a quorum has cosigned. */
export async function cosignedReceipt(archive: Archive, receipt: Receipt, wait: CosignedWait): Promise<Receipt> {
  const seqOf = (event = ''): number => readEvent(event)?.seq ?? 0;
  const checkpoint = await awaitCosigned(archive, receipt.checkpoint, seqOf(receipt.events.at(-1)?.event), wait);
  const { size } = readUnverifiedCheckpoint(checkpoint);
  if (size === readUnverifiedCheckpoint(receipt.checkpoint).size) return { ...receipt, checkpoint };
  const prove = async ({ event }: { event: string }) => ({
    event,
    proof: (await archive.inclusion(seqOf(event), size)).map((hash) => hash.toString('base64')),
  });
  return {
    ...receipt,
    checkpoint,
    events: await pMap(receipt.events, prove, { concurrency: PROOFS_AT_ONCE, signal: wait.signal }),
  };
}

async function awaitCosigned(
  archive: Archive,
  atHand: string,
  size: number,
  { quorum, waitMs, signal }: CosignedWait,
): Promise<string> {
  if (cosignersOf(atHand, quorum).length >= quorum.needed) return atHand;
  for (const deadline = performance.now() + waitMs; ; await delay(POLL_MS)) {
    signal?.throwIfAborted();
    let most: Cosigner[] = [];
    for (const note of await archive.cosigned()) {
      const cosigners = readUnverifiedCheckpoint(note).size >= size ? cosignersOf(note, quorum) : [];
      if (cosigners.length >= quorum.needed) return note;
      if (cosigners.length > most.length) most = cosigners;
    }
    if (performance.now() < deadline) continue;
    throw new ExecfleetError(
      'not_verified',
      `after ${waitMs / 1000} s, the log up to event ${size} has ${describeShortfall(most, quorum)}; a witness is away or refuses this log, or the notary does not send to it`,
    );
  }
}
