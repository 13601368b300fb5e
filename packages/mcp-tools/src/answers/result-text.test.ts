import fc from 'fast-check';
import { expect, test } from 'vitest';
import { endsOf } from './excerpt.ts';
import { fileText, listingText } from './result-text.ts';

test('the two ends are whole characters, fit the room, and do not overlap', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary', maxLength: 40 }), fc.nat(60), (text, room) => {
      const [head, tail] = endsOf(Buffer.from(text), room);
      expect([text.startsWith(head), text.endsWith(tail)]).toEqual([true, true]);
      const bytes = Buffer.byteLength(head + tail);
      expect(bytes).toBeLessThanOrEqual(Math.min(room, Buffer.byteLength(text)));
      expect(bytes).toBeGreaterThanOrEqual(Math.min(room, Buffer.byteLength(text)) - 7);
    }),
    { seed: 1 },
  );
});

test('neither end reaches across a gap', () => {
  expect(endsOf(Buffer.from('abcdef'), 100, 2)).toEqual(['ab', 'cdef']);
});

test('a range of lines is given exactly', () => {
  const read = (range: object, text = 'one\r\ntwo\nthree') =>
    Object.values(fileText(Buffer.from(text), range)).join('');
  expect([
    read({}),
    read({ end_line: 1 }),
    read({ start_line: 2, end_line: 2 }),
    read({ start_line: 3, end_line: 9 }),
  ]).toEqual(['one\r\ntwo\nthree', 'one\r\n', 'two\n', 'three']);
  expect([read({ start_line: 4 }), read({ start_line: 2 }, 'one\n')]).toEqual([
    '[the file ends at line 3]',
    '[the file ends at line 1]',
  ]);
});

test('a long file names the lines that were cut', () => {
  const lines = Array.from({ length: 5000 }, (_, at) => `${String(at + 1).padStart(7, '0')}\n`);
  expect(fileText(Buffer.from(lines.join('')), {}).text).toMatch(
    /0001280\n\n\[\.\.\. cut from line 1281 to line 3720;.*\n0003721\n/,
  );
});

test('a name cannot pass for two entries', () => {
  expect(listingText([{ path: 'a\nb', type: 'file', bytes: 1 }])).toBe('a\\u000ab (1 bytes)');
});
