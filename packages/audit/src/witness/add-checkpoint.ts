// The request of c2sp.org/tlog-witness.
import { isUtf8 } from 'node:buffer';
import { ExecfleetError, KIB } from '@execfleet/protocol';
import { fromBase64 } from '../keys.ts';
import { HASH_BYTES } from '../merkle.ts';

/** For a request or its answer. It leaves room for 16 post-quantum signatures. */
export const MAX_MESSAGE_BYTES = 64 * KIB;
/** Of the answer that gives the size at which the witness has the log. */
export const SIZE_MEDIA_TYPE = 'text/x.tlog.size';

const MAX_PROOF_HASHES = 63;

export interface AddCheckpoint {
  /** The size of the last checkpoint that the witness cosigned, as far as the sender knows. */
  oldSize: number;
  /** That the checkpoint extends the log of that size. */
  proof: Buffer[];
  note: string;
}

export function formatAddCheckpoint({ oldSize, proof, note }: AddCheckpoint): string {
  return `old ${oldSize}\n${proof.map((hash) => `${hash.toString('base64')}\n`).join('')}\n${note}`;
}

export function parseAddCheckpoint(bytes: Buffer): AddCheckpoint {
  if (!isUtf8(bytes)) throw malformed('be UTF-8 text');
  const text = bytes.toString();
  const gap = text.indexOf('\n\n');
  if (gap < 0) throw malformed('have an empty line before its checkpoint');
  const [first = '', ...hashes] = text.slice(0, gap).split('\n');
  const oldSize = /^old (0|[1-9]\d{0,14})$/.exec(first)?.[1];
  if (oldSize === undefined) throw malformed('start with "old" and a size of up to 15 digits');
  if (hashes.length > MAX_PROOF_HASHES) throw malformed(`have at most ${MAX_PROOF_HASHES} lines of proof`);
  const proof = hashes.map(fromBase64);
  if (proof.some(({ length }) => length !== HASH_BYTES))
    throw malformed('have one hash in base64 on each line of its proof');
  return { oldSize: Number(oldSize), proof, note: text.slice(gap + 2) };
}

function malformed(rule: string): ExecfleetError {
  return new ExecfleetError('invalid_args', `the request must ${rule}`);
}
