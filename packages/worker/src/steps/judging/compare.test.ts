import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Comparison, comparerFor } from './comparison.ts';

function compare(actual: string, expected: string, options = {}, size = Infinity) {
  const comparer = comparerFor(Buffer.from(expected), options);
  const bytes = Buffer.from(actual);
  for (let at = 0; at < bytes.length; at += size) comparer.write(bytes.subarray(at, at + size));
  return comparer.end();
}

const NORMAL_FORMS = {
  exact: (text: string) => text,
  lines: (text: string) => text.replace(/[ \t\r]+(?=\n)/g, '').trimEnd(),
  tokens: (text: string) => text.trim().split(/\s+/).join(' '),
};

test.for(Object.entries(NORMAL_FORMS))(
  '%s agrees with comparing whole texts, however the output is cut',
  ([mode, normal]) => {
    const text = fc.string({ unit: fc.constantFrom('a', 'b', ' ', '\n', '\r', '\t'), maxLength: 6 });
    fc.assert(
      fc.property(text, text, text, text, fc.integer({ min: 1, max: 4 }), (start, one, other, end, size) => {
        const [actual, expected] = [start + one + end, start + other + end];
        const difference = compare(actual, expected, { compare: mode }, size);
        expect(difference === undefined).toBe(normal(actual) === normal(expected));
        expect(difference).toEqual(compare(actual, expected, { compare: mode }));
        if (difference) expect(difference.actual).not.toBe(difference.expected);
      }),
      { seed: 1, numRuns: 5000 },
    );
  },
);

test.for([
  ['1\n145\n', '1\n144\n', {}, [2, 3, '144', '145']],
  ['1\n', '1\n2\n', {}, [2, 1, '2', null]],
  ['1', '1\n2\n', {}, [2, 1, '2', null]],
  ['1\n2\n', '1\n', {}, [2, 1, null, '2']],
  ['1', '1\n', { compare: 'exact' }, [1, 2, '1\n', '1']],
  ['1  2\n 30', '1 2 3', { compare: 'tokens' }, [2, 2, '3', '30']],
  [
    `${'x'.repeat(100)}a${'y'.repeat(100)}`,
    `${'x'.repeat(100)}b`,
    {},
    [1, 101, `${'x'.repeat(40)}b`, `${'x'.repeat(40)}a${'y'.repeat(39)}`],
  ],
] as const)('%j against %j says where it differs', ([actual, expected, options, place]) => {
  expect(Object.values(compare(actual, expected, options, 3) ?? {})).toEqual(place);
});

test.for([
  ['1.1', '1', 0.1, true],
  ['1.11', '1', 0.1, false],
  ['1000001', '1e6', 1e-6, true],
  ['1000001', '1e6', { absolute: 1e-6 }, false],
  ['1e-9', '0', { relative: 1e-6 }, false],
  ['-0.0 +.5 5.', '0 0.50 5', 0, true],
  ['nan', '1', 1, false],
  ['1e999', '1', 1, false],
  ['0x10', '16', 1, false],
  ['yes 1', 'YES 1', 1, false],
  ['9007199254740993', '9007199254740992', 0, false],
  ['+1000000000000000001', '1000000000000000002', { absolute: 1 }, true],
  ['7'.repeat(5000), '7'.repeat(5000), 1, true],
  ['7'.repeat(5000), '7'.repeat(5001), 1, false],
] as const)('a tolerance applies to decimal numbers alone (%#)', ([actual, expected, tolerance, isClose]) => {
  expect(compare(actual, expected, { compare: 'tokens', tolerance }, 2) === undefined).toBe(isClose);
});

test('an output that is far longer than the expected one is judged whole', async () => {
  const differenceAfter = (last: string) => {
    const comparison = new Comparison(Buffer.from('1\n'), {});
    for (const piece of ['1', ...Array(3000).fill('\n'.repeat(999)), last]) comparison.write(Buffer.from(piece));
    return comparison.end();
  };
  expect(await differenceAfter(' ')).toBeUndefined();
  expect(await differenceAfter('2')).toEqual({ line: 2_997_001, column: 1, expected: null, actual: '2' });
});
