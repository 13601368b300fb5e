import { parseWitnessList, type Quorum, quorumOf, type Witness } from '@execfleet/audit';
import { readTextFile } from '@execfleet/policy/tokens';
import { count, DEFAULTS, duration, ExecfleetError, MAX_WITNESSES } from '@execfleet/protocol';
import { z } from 'zod';
import { waitOptionsSchema } from '../client/call-options.ts';

export interface WitnessOptions {
  /** A file that has a witness's verifier key on each line, or those lines. */
  witnesses?: string | readonly string[];
  /** How many of them must have cosigned. By default, all. */
  quorum?: number;
}

export interface CosignedOptions extends WitnessOptions {
  /** How long to wait for their cosignatures. 30 s by default. */
  waitMs?: number | string;
  signal?: AbortSignal;
}

export const witnessListSchema = z.union(
  [z.string().min(1), z.array(z.string())],
  'must be a file, or an array of verifier keys',
);
export const witnessWaitSchema = (bareUnit: 'ms' | 's') =>
  duration({ min: 0, max: 3_600_000 }, bareUnit).default(DEFAULTS.witnessWaitMs);

// Strict, because a misspelt option would otherwise require no witness.
export const witnessOptionsSchema = z.strictObject({
  witnesses: witnessListSchema.optional(),
  quorum: count({ min: 0, max: MAX_WITNESSES }).optional(),
});
export const cosignedOptionsSchema = witnessOptionsSchema.extend({
  ...waitOptionsSchema.shape,
  waitMs: witnessWaitSchema('ms'),
});

export function loadWitnesses(given: string | readonly string[]): Witness[] {
  if (typeof given !== 'string') return parseWitnessList({ source: '`witnesses`', lines: given });
  const text = readTextFile(given, 'the list of witnesses', "it is a file with each witness's verifier key on a line");
  return parseWitnessList({ source: given, lines: [text] });
}

/** Undefined if no witness is named. */
export function quorumFrom({ witnesses, quorum }: WitnessOptions): Quorum | undefined {
  if (witnesses !== undefined) return quorumOf(loadWitnesses(witnesses), quorum);
  if (!quorum) return undefined;
  throw new ExecfleetError('invalid_args', 'a quorum needs the list of witnesses, from `witnesses` or --witnesses');
}
