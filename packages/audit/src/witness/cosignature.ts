// The Ed25519 cosignatures of c2sp.org/tlog-cosignature.
import { type KeyObject, sign, verify } from 'node:crypto';
import { ExecfleetError, quote } from '@execfleet/protocol';
import { type Note, signatureLine } from '../checkpoint.ts';
import { keyIdOf, type VerifierKey } from '../verifier-key.ts';

const TIME_BYTES = 8;

export interface Cosigner {
  name: string;
  /** When the witness says that it signed, in ISO 8601. */
  time: string;
}

/** Returns the signature line for a checkpoint's body. */
export function cosign(body: string, name: string, key: KeyObject): string {
  const time = Buffer.alloc(TIME_BYTES);
  time.writeBigUInt64BE(BigInt(Math.floor(Date.now() / 1000)));
  const signature = sign(null, messageFor(body, time.readBigUInt64BE()), key);
  return signatureLine(name, keyIdOf('witness', name, key), Buffer.concat([time, signature]));
}

/** Undefined if the note has no line with this witness's name and key id. Throws `not_verified` if that line is false. */
export function findCosignature(
  { body, signatures }: Note,
  { name, id, key }: VerifierKey,
): (Cosigner & { line: string }) | undefined {
  const found = signatures.find((each) => each.name === name && each.keyId.equals(id));
  if (!found) return undefined;
  const seconds = found.value.length > TIME_BYTES ? found.value.readBigUInt64BE() : 0n;
  if (!verify(null, messageFor(body, seconds), key, found.value.subarray(TIME_BYTES)))
    throw new ExecfleetError('not_verified', `the cosignature of ${quote(name)} does not match the checkpoint`);
  const time = new Date(Number(seconds) * 1000);
  if (Number.isNaN(time.getTime()))
    throw new ExecfleetError('not_verified', `the cosignature of ${quote(name)} has an impossible time`);
  return { name, time: time.toISOString(), line: found.line };
}

function messageFor(body: string, seconds: bigint): Buffer {
  return Buffer.from(`cosignature/v1\ntime ${seconds}\n${body}`);
}
