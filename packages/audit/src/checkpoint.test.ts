import { createHash, verify } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NOTARY, OTHER_SIGNER, rootByTheBook } from '../../../test/support/fixtures/archive.ts';
import { openCheckpoint, signCheckpoint, splitCheckpoints } from './checkpoint.ts';

const head = { origin: 'example.com/log', size: 1234, root: rootByTheBook(['a']) };
const note = signCheckpoint(head, NOTARY.privateKey);
const open = (text: string) => () => openCheckpoint(text, [NOTARY.publicKey]);

test('a checkpoint is a signed note, as the specification lays it out', () => {
  const [body, signatureLine] = note.split(/(?<=\n)\n/);
  const [dash, name, value] = signatureLine.split(' ');
  const raw = NOTARY.publicKey.export({ type: 'spki', format: 'der' }).subarray(-32);
  const keyId = createHash('sha256').update('example.com/log\n\x01').update(raw).digest().subarray(0, 4);
  const bytes = Buffer.from(value, 'base64');
  expect([body, dash, name, bytes.subarray(0, 4)]).toEqual([
    `example.com/log\n1234\n${head.root.toString('base64')}\n`,
    '\u2014',
    head.origin,
    keyId,
  ]);
  expect(verify(null, Buffer.from(body), NOTARY.publicKey, bytes.subarray(4))).toBe(true);
  expect(open(note)()).toEqual(head);
});

test('a checkpoint with any one character changed is refused', () => {
  const change = fc.tuple(fc.nat(note.length - 1), fc.nat(1), fc.constantFrom('', ...'A0+/= \n\r—'));
  const property = fc.property(change, ([at, removed, added]) => {
    const changed = note.slice(0, at) + added + note.slice(at + removed);
    fc.pre(changed !== note);
    expect(open(changed)).toThrow(expect.objectContaining({ code: 'not_verified' }));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("another key's signature is ignored, and does not invalidate the notary's", () => {
  const forged = signCheckpoint(head, OTHER_SIGNER.privateKey);
  expect(open(forged)).toThrow("not signed with the notary's key");
  expect(open(note + forged.slice(forged.indexOf('—')))()).toEqual(head);
});

test('a file of checkpoints is taken apart, with or without blank lines between them and at its ends', () => {
  const cosigned = `${note}— witness AAAA\n`;
  expect(splitCheckpoints(`\n${note}${cosigned}\n${note.replaceAll('\n', ' \n').trimEnd()}`)).toEqual([
    note,
    cosigned,
    note,
  ]);
});
