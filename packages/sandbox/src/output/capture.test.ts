import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { OutputCapture } from './capture.ts';
import { SecretMasks } from './secret-masks.ts';

const cutsOf = fc.array(fc.nat(12));

function piecesOf(bytes: Buffer, sizes: number[]): Buffer[] {
  const ends = sizes.map((_, at) => sizes.slice(0, at + 1).reduce((sum, size) => sum + size));
  return [0, ...ends].map((start, at) => bytes.subarray(start, ends[at]));
}

function capture(pieces: Buffer[], cap: number, options: object, secrets: string[] = []) {
  const output = new OutputCapture(cap, options, new SecretMasks(secrets).masker());
  for (const piece of pieces) output.write(piece);
  return output.end();
}

test('each way of keeping gives exactly its bytes, however they arrive', () => {
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 90, size: 'max' }), cutsOf, fc.nat(30), (array, cuts, cap) => {
      const bytes = Buffer.from(array);
      for (const [keep, head] of Object.entries({ head: cap, tail: 0, ends: Math.ceil(cap / 2) })) {
        const truncated = bytes.length > cap;
        const kept = truncated
          ? Buffer.concat([bytes.subarray(0, head), bytes.subarray(bytes.length - (cap - head))])
          : bytes;
        const output = capture(piecesOf(bytes, cuts), cap, { keep, encoding: 'base64' });
        expect(output).toMatchObject({ text: kept.toString('base64'), bytes: bytes.length, truncated });
        expect(output.cutAt).toBe(truncated && keep !== 'head' ? head : undefined);
      }
    }),
    { seed: 1 },
  );
});

test('no cut splits a character, and all characters are counted', () => {
  fc.assert(
    fc.property(
      fc.array(fc.constantFrom('a', 'é', '€', '😀'), { maxLength: 30, size: 'max' }),
      cutsOf,
      fc.nat(30),
      (characters, cuts, cap) => {
        const whole = characters.join('');
        const { text, cutAt, characters: count } = capture(piecesOf(Buffer.from(whole), cuts), cap, { keep: 'ends' });
        const head = String(Buffer.from(text).subarray(0, cutAt));
        expect([whole.startsWith(head), whole.endsWith(text.slice(head.length)), count]).toEqual([
          true,
          true,
          characters.length,
        ]);
        expect(Buffer.byteLength(text)).toBeGreaterThanOrEqual(Math.min(Buffer.byteLength(whole), cap - 6));
      },
    ),
    { seed: 1 },
  );
});

test('every byte of every occurrence of a secret is masked, and no other, however the stream is split', () => {
  const word = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom('a', 'b'), minLength, maxLength, size: 'max' });
  fc.assert(
    fc.property(word(0, 60), fc.array(word(4, 7), { maxLength: 3 }), cutsOf, (text, secrets, cuts) => {
      const isSecret = (at: number) =>
        secrets.some((secret) => [...secret].some((_, back) => back <= at && text.startsWith(secret, at - back)));
      const expected = [...text].map((character, at) => (isSecret(at) ? '*' : character)).join('');
      expect(capture(piecesOf(Buffer.from(text), cuts), 100, {}, secrets).text).toBe(expected);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('a cut cannot leave half of a secret, and each line of a long one is masked by itself', () => {
  expect(capture([Buffer.from('a hunter2 b')], 6, {}, ['hunter2']).text).toBe('a ****');
  expect(capture([Buffer.from('first-line second-line')], 99, {}, ['first-line\nsecond-line']).text).toBe(
    '********** ***********',
  );
});

test('only what could be the start of a secret is held back', () => {
  const masker = new SecretMasks(['hunter2']).masker();
  expect(['a hat, hu', 'ge'].map((piece) => String(masker.write(Buffer.from(piece))))).toEqual(['a hat, ', 'huge']);
});

test('a secret that reaches a terminal slowly gives away no more than its first three bytes', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const capture = new OutputCapture(100, undefined, new SecretMasks(['tok_0123456789']).masker(), undefined, true);
  for (const character of 'tok_0123456789') {
    capture.write(Buffer.from(character));
    await vi.runAllTimersAsync();
  }
  expect(capture.end().text).toBe('tok***********');
});
