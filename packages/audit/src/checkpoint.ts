// The format is c2sp.org/tlog-checkpoint, signed as c2sp.org/signed-note says.
import { type KeyObject, sign, verify } from 'node:crypto';
import { ExecfleetError } from '@execfleet/protocol';
import { fingerprintOf, fromBase64 } from './keys.ts';
import { HASH_BYTES } from './merkle.ts';
import type { TreeHead } from './proofs.ts';
import { KEY_ID_BYTES, keyIdOf, type VerifierKey } from './verifier-key.ts';

const MAX_SIGNATURES = 100;

const BODY = /^(?<origin>[^\n]+)\n(?<size>0|[1-9]\d{0,14})\n(?<root>[^\n]+)\n(?:[^\n]+\n)*$/;
const SIGNATURE = /^— (?<name>[^\s+]+) (?<value>\S+)$/;

export interface Checkpoint extends TreeHead {
  origin: string;
}

export interface NoteSignature {
  name: string;
  keyId: Buffer;
  value: Buffer;
  /** As it is written, with its line feed. */
  line: string;
}

export interface Note {
  checkpoint: Checkpoint;
  /** The signed text. */
  body: string;
  signatures: NoteSignature[];
}

export function originFor(namespace: string, key: KeyObject): string {
  return `execfleet/${namespace}/${fingerprintOf(key)}`;
}

/** The part of an origin that stays when the notary's key changes. */
export function logNameOf({ origin }: Checkpoint): string {
  return origin.replace(/\/[\da-f]{16}$/, '');
}

export function signCheckpoint({ origin, size, root }: Checkpoint, key: KeyObject): string {
  const body = `${origin}\n${size}\n${root.toString('base64')}\n`;
  return `${body}\n${signatureLine(origin, keyIdOf('log', origin, key), sign(null, Buffer.from(body), key))}`;
}

export function signatureLine(name: string, keyId: Buffer, value: Buffer): string {
  return `— ${name} ${Buffer.concat([keyId, value]).toString('base64')}\n`;
}

/** Throws `not_verified` unless one of the keys signed it. Other signatures, such as a witness's, are ignored. */
export function openCheckpoint(note: string, keys: readonly KeyObject[]): Checkpoint {
  const parsed = parseNote(note);
  const name = parsed.checkpoint.origin;
  checkLogSignatures(
    parsed,
    keys.map((key) => ({ name, id: keyIdOf('log', name, key), key })),
  );
  return parsed.checkpoint;
}

/** As `openCheckpoint`, for keys of any name. Returns the signatures that they made. */
export function checkLogSignatures({ body, signatures }: Note, keys: readonly VerifierKey[]): NoteSignature[] {
  const found = keys.flatMap(({ name, id, key }) => {
    const own = signatures.filter((each) => each.name === name && id.equals(each.keyId));
    if (own.every(({ value }) => verify(null, Buffer.from(body), key, value))) return own;
    throw notVerified('is forged: its signature does not match its text');
  });
  if (found.length > 0) return found;
  throw notVerified("is not signed with the notary's key: it is forged, or from another log");
}

/** Parses a checkpoint without checking its signature, so the result must not be trusted. */
export function readUnverifiedCheckpoint(note: string): Checkpoint {
  return parseNote(note).checkpoint;
}

/** Splits a file of consecutive checkpoints, tolerating changes to the whitespace around them. */
export function splitCheckpoints(text: string): string[] {
  return text
    .replace(/[ \t]{1,1000}$/gm, '')
    .trim()
    .split(/(?<=^— .*)\n+(?!— |\n)/m)
    .map((note) => `${note}\n`);
}

/** Checks the form, and no signature. */
export function parseNote(note: string): Note {
  const gap = note.lastIndexOf('\n\n');
  const [body, lines] = [note.slice(0, gap + 1), note.slice(gap + 2, -1).split('\n')];
  const { origin = '', size, root = '' } = BODY.exec(body)?.groups ?? {};
  const signatures = lines.slice(0, MAX_SIGNATURES).flatMap((line) => {
    const { name, value = '' } = SIGNATURE.exec(line)?.groups ?? {};
    const bytes = fromBase64(value);
    const [keyId, rest] = [bytes.subarray(0, KEY_ID_BYTES), bytes.subarray(KEY_ID_BYTES)];
    return name ? [{ name, keyId, value: rest, line: `${line}\n` }] : [];
  });
  const checkpoint = { origin, size: Number(size), root: fromBase64(root) };
  const isWellFormed = note.endsWith('\n') && !/[^\n\x20-\u{10ffff}]/u.test(note) && signatures.length === lines.length;
  if (isWellFormed && checkpoint.root.length === HASH_BYTES) return { checkpoint, body, signatures };
  throw notVerified('is malformed: it must have an origin, a size, a root hash, a blank line and a signature');
}

function notVerified(problem: string): ExecfleetError {
  return new ExecfleetError('not_verified', `the checkpoint ${problem}`);
}
