import type { KeyObject } from 'node:crypto';
import {
  type AuditEvent,
  alteredFileIn,
  ExecfleetError,
  quote,
  type Receipt,
  resultDigest,
  type StoredResult,
} from '@execfleet/protocol';
import { openCheckpoint } from './checkpoint.ts';
import { originalOf, readEvent } from './event-line.ts';
import { fromBase64 } from './keys.ts';
import { leafHash } from './merkle.ts';
import { provesInclusion } from './proofs.ts';
import type { Cosigner } from './witness/cosignature.ts';

export interface ProvenJob {
  jobId: string;
  /** The log's name, and its number of events at the receipt's checkpoint. */
  origin: string;
  size: number;
  events: AuditEvent[];
  /** If witnesses were named: those of them that cosigned the checkpoint. */
  witnesses?: Cosigner[];
}

/** Throws `not_verified` unless every event is in the signed log, and `result` is the one that they record. */
export function checkReceipt(receipt: Receipt, notaryKeys: readonly KeyObject[], result?: StoredResult): ProvenJob {
  const { jobId } = receipt;
  const head = openCheckpoint(receipt.checkpoint, notaryKeys);
  const events: AuditEvent[] = [];
  for (const { event: line, proof } of receipt.events) {
    const event = readEvent(line);
    const which = `event ${events.length + 1} of the receipt`;
    if (!event || !provesInclusion(leafHash(line), event.seq - 1, head, proof.map(fromBase64))) {
      throw notVerified(`${which} is not in the signed log: it or its proof has been changed`);
    }
    if (event.jobId !== jobId) throw notVerified(`${which} is not about job ${quote(jobId)}`);
    if (event.seq <= (events.at(-1)?.seq ?? 0)) throw notVerified(`${which} is repeated or out of order`);
    events.push(event);
  }

  if (result) {
    const finishes = events.map(originalOf).filter(({ kind }) => kind === 'job.finished');
    if (finishes.length === 0)
      throw notVerified('the receipt records no result: the job had not ended when it was made');
    if (finishes.length > 1)
      throw notVerified('the receipt records more than one result, as a rollback of Redis can cause');
    if (result.evicted) throw notVerified('the result was evicted, and what is left of it cannot be checked');
    if (finishes[0]?.payload.resultSha256 !== resultDigest(result) || alteredFileIn(result) !== undefined) {
      throw notVerified(`the result is not the one that job ${quote(jobId)} gave`);
    }
  }
  return { jobId, origin: head.origin, size: head.size, events };
}

function notVerified(problem: string): ExecfleetError {
  return new ExecfleetError('not_verified', problem);
}
