import { createHash, createPublicKey, verify } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { entries, NOTARY, newArchive } from '../../../../test/support/fixtures/archive.ts';
import { witnessKey } from '../../../../test/support/fixtures/witnesses.ts';
import { signCheckpoint } from '../checkpoint.ts';
import { checkReceipt } from '../receipt.ts';
import { formatVerifierKey, parseKeyList } from '../verifier-key.ts';
import { checkQuorum, quorumOf } from './quorum.ts';
import { parseWitnessList } from './witness-list.ts';

const [one, two, stranger] = ['one.example', 'two.example', 'stranger.example'].map(witnessKey);
const list = (...lines: string[]) => parseWitnessList({ source: 'the list', lines });
const noteOf = (size: number) => signCheckpoint({ origin: 'log', size, root: Buffer.alloc(32) }, NOTARY.privateKey);
const note = noteOf(5);

test("a cosignature and its key are as the specification says, and the specification's own key is read", () => {
  const [, name, id, material] = /^(.*?)\+(.*?)\+(.*)$/.exec(one.key);
  const bytes = Buffer.from(material, 'base64');
  const value = Buffer.from(/^— one\.example (\S+)\n$/.exec(one.lineFor(note))[1], 'base64');
  const seconds = value.readBigUInt64BE(4);
  const key = createPublicKey({
    format: 'jwk',
    key: { kty: 'OKP', crv: 'Ed25519', x: bytes.toString('base64url', 1) },
  });
  const expectedId = createHash('sha256').update(`${name}\n`).update(bytes).digest('hex').slice(0, 8);
  expect([bytes[0], id, value.toString('hex', 0, 4)]).toEqual([4, expectedId, expectedId]);
  const message = `cosignature/v1\ntime ${seconds}\n${note.split('\n\n')[0]}\n`;
  expect(verify(null, Buffer.from(message), key, value.subarray(12))).toBe(true);
  expect(Math.abs(Number(seconds) - Date.now() / 1000)).toBeLessThan(600);

  const published = 'example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k';
  const written = parseKeyList('log', { source: '', lines: [published] }, (each) =>
    formatVerifierKey('log', each.name, each.key),
  );
  expect(written).toEqual([published]);
});

test('a quorum counts each known witness once, and nothing else', () => {
  const both = quorumOf(list(one.key, two.key));
  expect(checkQuorum(note + two.lineFor(note) + stranger.lineFor(note) + one.lineFor(note), both)).toMatchObject([
    { name: one.name },
    { name: two.name },
  ]);
  const short = '1 of the 2 required cosignatures, and none from two.example';
  for (const padding of [one.lineFor(note), stranger.lineFor(note), witnessKey(two.name).lineFor(note)])
    expect(() => checkQuorum(note + one.lineFor(note) + padding, both)).toThrow(short);
  expect(() => checkQuorum(note + one.lineFor(note) + two.lineFor(noteOf(6)), both)).toThrow('does not match');
  expect(checkQuorum(note + two.lineFor(note), quorumOf(both.witnesses, 1))).toHaveLength(1);
  expect(() => quorumOf(list(one.key, one.key), 2)).toThrow('a quorum of 2 cannot be met');
});

test('a list may have comments and URLs, and its mistakes are named', () => {
  expect(list('# ours\r', '', ` ${one.key}\thttps://one.example/w # first\r`, two.key)).toMatchObject([
    { name: one.name, url: 'https://one.example/w' },
    { name: two.name, url: undefined },
  ]);
  for (const end of ['\n', '\r\n', '\r'])
    expect(list(`\ufeff${one.key} # first${end}${two.key} # second${end}`)).toHaveLength(2);
  const mistakes: [string[], string][] = [
    [['# nobody'], "no witness's verifier key"],
    [[one.key, 'one.example'], 'line 2: expected a verifier key'],
    [[one.key.replace('one', 'uno')], 'does not match its id'],
    [[formatVerifierKey('log', 'log', NOTARY.publicKey)], "not a witness's Ed25519 key"],
    [[one.key, formatVerifierKey('witness', 'alias', one.privateKey)], 'has the key of'],
    [[one.key, witnessKey(one.name).key], 'already has another key'],
    [[`${one.key} https://user:secret@one.example`], 'without a user'],
    [Array.from({ length: 17 }, (_, at) => witnessKey(`w${at}`).key), 'the most is 16'],
  ];
  for (const [lines, problem] of mistakes) expect(() => list(...lines)).toThrow(problem);
});

test('a receipt has the most cosignatures that cover its job, and none from another history', async () => {
  const { directory, writer, reader } = newArchive();
  const notes: string[] = [];
  for (const last of [3, 6, 9]) {
    await writer.stage(entries(last - 2, last));
    await writer.seal();
    notes.push(writer.state.checkpoint);
  }
  const by = (signed: string, ...witnesses: (typeof one)[]) =>
    signed + witnesses.map((each) => each.lineFor(signed)).join('');
  const kept = [by(notes[1], one), by(notes[0], one, two)];
  const foreign = [9, 12].map((size) => by(noteOf(size), one, two, stranger));
  writeFileSync(`${directory}/cosigned`, [...foreign, ...kept, 'damaged\n'].join(''));

  const receipts = await Promise.all(['job-1', 'job-2', 'job-3'].map(reader.receipt));
  expect(receipts.map(({ checkpoint }) => checkpoint)).toEqual([kept[1], kept[0], notes[2]]);
  expect(receipts.map((receipt) => checkReceipt(receipt, [NOTARY.publicKey]).size)).toEqual([3, 6, 9]);
});
