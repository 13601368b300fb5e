import { createHash, type KeyObject, randomUUID, sign, verify } from 'node:crypto';
import {
  alteredFileIn,
  canonicalJson,
  canonicalPieces,
  ExecfleetError,
  GAP,
  quote,
  resultDigest,
  type StoredResult,
  sha256,
} from '@execfleet/protocol';
import { pacer } from '@execfleet/runtime';
import { fingerprintOf, fromBase64 } from './keys.ts';

/** Returns the signed result as canonical JSON, and its digest. The result's files must not include their contents. */
export type ResultSigner = (result: StoredResult) => Promise<{ json: string | Buffer; digest: string }>;

/** A result with more characters of output, or more entries, is signed over several turns of the event loop. */
const AT_ONCE = { characters: 65_536, entries: 500 };

export function resultSigner(privateKey: KeyObject): ResultSigner {
  const key = fingerprintOf(privateKey);
  const signatureOn = (digest: string): string =>
    canonicalJson({ key, value: sign(null, statementOn(digest), privateKey).toString('base64') });
  return async (result) => {
    if (isLarge(result)) return signInPieces(result, signatureOn);
    // It marks the signature's place, so that one pass will do. Nothing in a job can be made to look like it.
    const marker = randomUUID();
    const marked = canonicalJson({ ...result, provenance: { ...result.provenance, signature: marker } });
    const [before, after] = marked.split(`"${marker}"`);
    const json = before + signatureOn(sha256(`${before}null${after}`)) + after;
    return { json, digest: sha256(json) };
  };
}

function isLarge({ stdout, stderr, files, skippedFiles = {}, entries = [], provenance }: StoredResult): boolean {
  const lists = [files, skippedFiles, entries, provenance.sha256.files ?? {}];
  return (
    stdout.length + stderr.length > AT_ONCE.characters ||
    lists.some((list) => Object.keys(list).length > AT_ONCE.entries)
  );
}

async function signInPieces(result: StoredResult, signatureOn: (digest: string) => string): ReturnType<ResultSigner> {
  const [unsigned, signed, pace] = [createHash('sha256'), createHash('sha256'), pacer()];
  const pieces: (Buffer | typeof GAP)[] = [];
  let [pending, length] = ['', 0];
  function flush(): void {
    const bytes = Buffer.from(pending);
    unsigned.update(bytes);
    pieces.push(bytes);
    [pending, length] = ['', length + bytes.length];
  }
  for (const piece of canonicalPieces({ ...result, provenance: { ...result.provenance, signature: GAP } })) {
    if (piece !== GAP) pending += piece;
    if (piece === GAP || pending.length > AT_ONCE.characters) flush();
    if (piece === GAP) {
      unsigned.update('null');
      pieces.push(GAP);
    }
    if (pace.isDue()) await pace.pause();
  }
  flush();

  const signature = Buffer.from(signatureOn(unsigned.digest('hex')));
  const json = Buffer.allocUnsafe(length + signature.length);
  let at = 0;
  for (const piece of pieces) {
    const bytes = piece === GAP ? signature : piece;
    signed.update(bytes);
    at += bytes.copy(json, at);
    if (pace.isDue()) await pace.pause();
  }
  return { json, digest: signed.digest('hex') };
}

/** Returns the fingerprint of the key that signed the result, or throws `not_verified`. */
export function checkResultSignature(result: StoredResult, workerKeys: readonly KeyObject[]): string {
  const { signature } = result.provenance;
  if (result.evicted) throw notVerified('was evicted, and what is left of it has no signature');
  if (!signature) throw notVerified('has no signature, so no worker vouches for it');
  const key = workerKeys.find((each) => fingerprintOf(each) === signature.key);
  if (!key) throw notVerified(`is signed with the key ${quote(signature.key)}, which is not among the workers' keys`);
  if (!verify(null, statementOf(result), key, fromBase64(signature.value)))
    throw notVerified('has been changed since it was signed');
  const altered = alteredFileIn(result);
  if (altered !== undefined)
    throw notVerified(`has a file, ${quote(altered)}, that has been changed since it was signed`);
  return signature.key;
}

/** The signature covers the whole result. Otherwise a genuine provenance could be attached to a forged outcome. */
function statementOf(result: StoredResult): Buffer {
  const unsigned = { ...result, provenance: { ...result.provenance, signature: null } };
  return statementOn(resultDigest(unsigned));
}

function statementOn(digest: string): Buffer {
  return Buffer.from(`execfleet result v1\n${digest}\n`);
}

function notVerified(problem: string): ExecfleetError {
  return new ExecfleetError('not_verified', `the result ${problem}`);
}
