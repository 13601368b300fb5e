// A DSSE envelope around an in-toto statement.
import { type KeyObject, sign, verify } from 'node:crypto';
import { ExecfleetError } from '@execfleet/protocol';
import { z } from 'zod';
import { fromBase64 } from '../keys.ts';

const PAYLOAD_TYPE = 'application/vnd.in-toto+json';

export const attestationSchema = z.object({
  payloadType: z.literal(PAYLOAD_TYPE),
  /** The statement, as JSON in base64. */
  payload: z.string(),
  signatures: z.array(z.object({ sig: z.string() })).max(16),
});

export type Attestation = z.infer<typeof attestationSchema>;

/** It has no `keyid`, since verifiers differ in how they derive one, and skip a signature whose id is not theirs. */
export function signEnvelope(statement: string, key: KeyObject): Attestation {
  const payload = Buffer.from(statement);
  const sig = sign(null, messageFor(payload), key).toString('base64');
  return { payloadType: PAYLOAD_TYPE, payload: payload.toString('base64'), signatures: [{ sig }] };
}

/** Returns the statement, or throws `not_verified` unless one of the keys signed it. */
export function openEnvelope({ payload, signatures }: Attestation, keys: readonly KeyObject[]): string {
  const bytes = fromBase64(payload);
  const message = messageFor(bytes);
  if (keys.some((key) => signatures.some(({ sig }) => verify(null, message, key, fromBase64(sig)))))
    return bytes.toString();
  throw new ExecfleetError(
    'not_verified',
    "the attestation has been changed, or is not signed with the attester's key",
  );
}

function messageFor(payload: Buffer): Buffer {
  return Buffer.concat([Buffer.from(`DSSEv1 ${PAYLOAD_TYPE.length} ${PAYLOAD_TYPE} ${payload.length} `), payload]);
}
