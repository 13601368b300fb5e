import canonicalize from 'canonicalize';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalJson, canonicalPieces } from './canonical.ts';

const objects = fc.dictionary(fc.string({ unit: 'binary', maxLength: 3 }), fc.jsonValue({ stringUnit: 'binary' }));

const joinedPieces = (value: object): string => [...canonicalPieces(value)].join('');

test('any JSON has the form that another implementation gives it', () => {
  const many = Object.fromEntries(
    Array.from({ length: 300 }, (_, at) => [`${at}${'é😀\uffff'.slice(0, 3 * (at % 2))}`, at]),
  );
  const escapes = { '\\ud800': '\\\\ud800', toJSON: 1, numbers: [1e21, 1e-7, -0], many };
  fc.assert(
    fc.property(objects, (value) => canonicalJson(value) === canonicalize(value)),
    { seed: 1, numRuns: 500, examples: [[escapes]] },
  );
});

test('the pieces of any JSON add up to its canonical form', () => {
  fc.assert(
    fc.property(objects, (value) => joinedPieces(value) === canonicalJson(value)),
    { seed: 1, numRuns: 500 },
  );
  const value = { b: undefined, a: [undefined, -0, new Date(0)], long: `"${'😀'.repeat(70_000)}` };
  expect(joinedPieces(value)).toBe(canonicalJson(value));
});

test.each([Number.NaN, Infinity, '\ud800', '\\\udfff', { '\udc00': 1 }, 1n])('%s has no canonical form', (value) => {
  expect(() => canonicalJson({ value })).toThrow();
});
