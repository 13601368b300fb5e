import { KeyObject } from 'node:crypto';
import {
  type Attestation,
  attestationSchema,
  openEnvelope,
  type ProvenJob,
  receiptIn,
  signEnvelope,
  statementFor,
} from '@execfleet/audit';
import { loadSigningKey } from '@execfleet/policy/tokens';
import { ExecfleetError, type Receipt, readVerbatim, type StoredResult } from '@execfleet/protocol';
import { z } from 'zod';
import { readOptions } from '../client/call-options.ts';
import { keysFrom, type PublicKeys, verifyReceipt, verifyResult } from './verify.ts';
import { type WitnessOptions, witnessOptionsSchema } from './witness-options.ts';

export interface AttestationChecks extends WitnessOptions {
  notaryKey: PublicKeys;
  /** Without these, the worker's signature on the result is not checked. */
  workerKeys?: PublicKeys;
}

export interface AttestOptions extends AttestationChecks {
  /** The attester's private Ed25519 key, or its PEM file. */
  signingKey: string | KeyObject;
}

export interface VerifyAttestationOptions extends AttestationChecks {
  attesterKey: PublicKeys;
}

const keySchema = z.custom<KeyObject>((key) => key instanceof KeyObject && key.asymmetricKeyType === 'ed25519');
const publicKeysSchema = z.union([z.string().min(1), keySchema, z.array(keySchema)], 'must be a path, or Ed25519 keys');
const checksSchema = witnessOptionsSchema.extend({
  notaryKey: publicKeysSchema,
  workerKeys: publicKeysSchema.optional(),
});
const attestSchema = checksSchema.extend({
  signingKey: z.union(
    [z.string().min(1), keySchema.refine(({ type }) => type === 'private', 'must be a private key')],
    'must be a path, or a private Ed25519 key',
  ),
});
const verifySchema = checksSchema.extend({ attesterKey: publicKeysSchema });

/** Verifies the receipt and the result, and then signs an in-toto statement about the job's output files. */
export function attest(receipt: Receipt, result: StoredResult, options: AttestOptions): Attestation {
  const { signingKey, ...checks } = readOptions(attestSchema, options);
  const remedy = 'make one with `execfleet keys create --for attester`';
  const key = typeof signingKey === 'string' ? loadSigningKey(signingKey, "the attester's key", remedy) : signingKey;
  return signEnvelope(statementFor(receipt, checkJob(receipt, result, checks), result), key);
}

/** Throws `not_verified` unless the attester signed the statement, and it is the one that its receipt and the result give. */
export function verifyAttestation(
  attestation: Attestation,
  result: StoredResult,
  options: VerifyAttestationOptions,
): ProvenJob {
  const { attesterKey, ...checks } = readOptions(verifySchema, options);
  const envelope = readVerbatim(attestationSchema, JSON.stringify(attestation ?? null), 'the attestation');
  const statement = openEnvelope(
    envelope,
    keysFrom(attesterKey, 'whoever made the attestation has it, as attester.pub'),
  );
  const receipt = receiptIn(statement);
  const proven = checkJob(receipt, result, checks);
  if (statement === statementFor(receipt, proven, result)) return proven;
  throw new ExecfleetError('not_verified', 'the attestation does not say what its receipt and the result say');
}

function checkJob(
  receipt: Receipt,
  result: StoredResult,
  { notaryKey, workerKeys, ...witnessing }: AttestationChecks,
): ProvenJob {
  // A result that is left out would otherwise go unchecked.
  if (result === undefined) throw new ExecfleetError('invalid_args', "an attestation needs the job's result");
  const proven = verifyReceipt(receipt, notaryKey, result, witnessing);
  if (workerKeys !== undefined) verifyResult(result, workerKeys);
  return proven;
}
