import fc from 'fast-check';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { emptyResult, resultSchema } from '../index.ts';
import { compiledIfHot } from './compiled.ts';

test('a schema in much use is compiled, and then accepts and refuses the same results in the same words', () => {
  // Other test files share this process, its count of uses and zod's settings.
  const [schema, { jitless }] = [resultSchema.clone(), z.config()];
  z.config({ jitless: false });
  const copies = Array.from({ length: 500 }, () => compiledIfHot(schema));
  z.config({ jitless });
  expect([copies[0] === schema, copies.at(-1) === schema]).toEqual([true, false]);

  const sound = emptyResult('a', 'exited', null, {});
  const changed = (object: object) =>
    fc
      .tuple(fc.constantFrom(...Object.keys(object), 'added'), fc.option(fc.jsonValue(), { nil: undefined }))
      .map(([name, value]) => ({ ...object, [name]: value }));
  const results = fc.oneof(
    changed(sound),
    changed(sound.provenance).map((provenance) => ({ ...sound, provenance })),
  );
  const verdictOf = ({ data, error }) => data ?? error.issues;
  fc.assert(
    fc.property(results, (result) => {
      expect(verdictOf(copies.at(-1).safeParse(result))).toEqual(verdictOf(resultSchema.safeParse(result)));
    }),
    { seed: 1, numRuns: 500 },
  );
});
