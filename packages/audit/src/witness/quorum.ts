import { ExecfleetError } from '@execfleet/protocol';
import { parseNote } from '../checkpoint.ts';
import { type Cosigner, findCosignature } from './cosignature.ts';
import type { Witness } from './witness-list.ts';

/** The witnesses that a reader knows, and how many of them must have cosigned. */
export interface Quorum {
  witnesses: Witness[];
  needed: number;
}

export function quorumOf(witnesses: Witness[], needed = witnesses.length): Quorum {
  if (needed <= witnesses.length) return { witnesses, needed };
  throw new ExecfleetError(
    'invalid_args',
    `a quorum of ${needed} cannot be met: the number of different witnesses that are listed is ${witnesses.length}`,
  );
}

/** Each witness counts once, however many lines it has. Signatures of unknown keys are ignored. */
export function cosignersOf(note: string, { witnesses }: Quorum): Cosigner[] {
  const parsed = parseNote(note);
  return witnesses.flatMap((witness) => {
    const found = findCosignature(parsed, witness);
    return found ? [{ name: found.name, time: found.time }] : [];
  });
}

/** Throws `not_verified` unless enough of the witnesses cosigned the checkpoint. */
export function checkQuorum(note: string, quorum: Quorum): Cosigner[] {
  const cosigners = cosignersOf(note, quorum);
  if (cosigners.length >= quorum.needed) return cosigners;
  throw new ExecfleetError('not_verified', `the checkpoint has ${describeShortfall(cosigners, quorum)}`);
}

export function describeShortfall(cosigners: Cosigner[], { witnesses, needed }: Quorum): string {
  const missing = witnesses.map(({ name }) => name).filter((name) => !cosigners.some((each) => each.name === name));
  return `${cosigners.length} of the ${needed} required cosignatures, and none from ${missing.join(', ')}`;
}
