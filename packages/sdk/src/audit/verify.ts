// Checks that need no fleet.
import { KeyObject } from 'node:crypto';
import { checkQuorum, checkReceipt, checkResultSignature, type ProvenJob } from '@execfleet/audit';
import { loadPublicKeys } from '@execfleet/policy/tokens';
import { type Receipt, readResult, readVerbatim, receiptSchema, type StoredResult } from '@execfleet/protocol';
import { readOptions } from '../client/call-options.ts';
import { quorumFrom, type WitnessOptions, witnessOptionsSchema } from './witness-options.ts';

/** A PEM file, a directory of `*.pub`, or the keys themselves. */
export type PublicKeys = string | KeyObject | readonly KeyObject[];

/**
 * Throws `not_verified` unless the notary sealed each of the receipt's events, they record `result` if it is given, and
 * enough of any witnesses in `options` cosigned the checkpoint.
 */
export function verifyReceipt(
  receipt: Receipt,
  notaryKey: PublicKeys,
  result?: StoredResult,
  options?: WitnessOptions,
): ProvenJob {
  const quorum = quorumFrom(readOptions(witnessOptionsSchema, options));
  const sound = readVerbatim(receiptSchema, JSON.stringify(receipt ?? null), 'the receipt');
  const proven = checkReceipt(sound, notaryKeysFrom(notaryKey), result === undefined ? undefined : asResult(result));
  return quorum ? { ...proven, witnesses: checkQuorum(sound.checkpoint, quorum) } : proven;
}

/** Throws `not_verified` unless one of the workers signed this very result. Returns that key's fingerprint. */
export function verifyResult(result: StoredResult, workerKeys: PublicKeys): string {
  return checkResultSignature(asResult(result), workerKeysFrom(workerKeys));
}

export function notaryKeysFrom(given: PublicKeys): readonly KeyObject[] {
  return keysFrom(given, "it is the file notary.pub in the notary's directory");
}

function workerKeysFrom(given: PublicKeys): readonly KeyObject[] {
  return keysFrom(given, 'each worker writes its own to the directory "workers" in its state directory');
}

export function keysFrom(given: PublicKeys, remedy: string): readonly KeyObject[] {
  if (typeof given === 'string') return loadPublicKeys(given, remedy);
  return given instanceof KeyObject ? [given] : given;
}

function asResult(given: unknown): StoredResult {
  return readResult(JSON.stringify(given ?? null), 'the result');
}
