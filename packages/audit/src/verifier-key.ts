// A key with its name, in the one-line form of c2sp.org/signed-note: NAME+ID+KEY.
import { createPublicKey, hash, type KeyObject } from 'node:crypto';
import { ExecfleetError, messageOf, quote } from '@execfleet/protocol';
import { fromBase64, rawPublicKey } from './keys.ts';

export const KEY_ID_BYTES = 4;
const PUBLIC_KEY_BYTES = 32;

/** Both are Ed25519. The type says what the key signs: checkpoints, or cosignatures. */
const TYPES = { log: 0x01, witness: 0x04 };

const NAME = /^[^\s+\p{C}]{1,200}$/u;
const WRITTEN = /^(?<name>[^+]+)\+(?<id>[\da-f]{8})\+(?<material>.+)$/i;

type Role = keyof typeof TYPES;

export interface VerifierKey {
  name: string;
  id: Buffer;
  key: KeyObject;
}

/** Lines that each start with a verifier key. `source` names them in errors. */
export interface KeyList {
  source: string;
  lines: readonly string[];
}

export function keyIdOf(role: Role, name: string, key: KeyObject): Buffer {
  return hash('sha256', Buffer.concat([Buffer.from(`${name}\n`), materialOf(role, key)]), 'buffer').subarray(
    0,
    KEY_ID_BYTES,
  );
}

export function formatVerifierKey(role: Role, name: string, key: KeyObject): string {
  return `${name}+${keyIdOf(role, name, key).toString('hex')}+${materialOf(role, key).toString('base64')}`;
}

export function checkKeyName(name: string): void {
  if (NAME.test(name) && !name.startsWith('#')) return;
  throw invalid(`a name is 1 to 200 characters without spaces, "+" or a leading "#", not ${quote(name)}`);
}

/** Skips blank lines and comments. `read` is given each key, and the words that follow it on its line. */
export function parseKeyList<Entry>(
  role: Role,
  { source, lines }: KeyList,
  read: (key: VerifierKey, words: string[]) => Entry,
): Entry[] {
  // An element may hold several lines. A comment in it would otherwise hide the later keys, and lower the quorum.
  const entries = lines
    .flatMap((text) => text.split(/\r\n?|\n/))
    .flatMap((line, at) => {
      const [written, ...words] = line
        .replace(/(^|\s)#.*/s, '')
        .trim()
        .split(/\s+/);
      try {
        return written ? [read(parseVerifierKey(role, written), words)] : [];
      } catch (error) {
        throw invalid(`${source}, line ${at + 1}: ${messageOf(error)}`);
      }
    });
  if (entries.length === 0) throw invalid(`there is no ${role}'s verifier key in ${source}`);
  return entries;
}

// The text is not echoed, as it may be a private key that was put here by mistake.
function parseVerifierKey(role: Role, written: string): VerifierKey {
  const { name, id = '', material = '' } = WRITTEN.exec(written)?.groups ?? {};
  if (name === undefined) throw invalid('expected a verifier key, which has the form NAME+ID+KEY');
  checkKeyName(name);
  const bytes = fromBase64(material);
  if (bytes[0] !== TYPES[role] || bytes.length !== 1 + PUBLIC_KEY_BYTES)
    throw invalid(`the key of ${quote(name)} is not a ${role}'s Ed25519 key, which has type ${TYPES[role]}`);
  const x = bytes.subarray(1).toString('base64url');
  const key = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x } });
  const keyId = keyIdOf(role, name, key);
  if (keyId.equals(Buffer.from(id, 'hex'))) return { name, id: keyId, key };
  throw invalid(`the key of ${quote(name)} does not match its id; copy it again`);
}

function materialOf(role: Role, key: KeyObject): Buffer {
  return Buffer.concat([Buffer.of(TYPES[role]), rawPublicKey(key)]);
}

function invalid(problem: string): ExecfleetError {
  return new ExecfleetError('invalid_args', problem);
}
