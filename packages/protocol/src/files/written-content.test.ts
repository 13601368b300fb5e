import fc from 'fast-check';
import { expect, test } from 'vitest';
import { digestOf, sha256 } from '../encoding/canonical.ts';
import { idempotencyDigest, parseJob, parseJobWithContents, parseStoredJob } from '../job/job.ts';
import { writeInputs } from '../job/job-inputs.ts';
import { formatFileTime, parseFileTime } from './file-times.ts';
import { findNested, isPlainPath } from './workspace-paths.ts';

const argv = ['cat'];
const content = { bytes: 1, sha256: sha256('a') };
const collected = { base64: 'YQ==', ...content, executable: true, modifiedAt: '2020-01-02T03:04:05.000000006Z' };

test('a collected file is an input as it stands, and survives a trip through JSON', () => {
  const { base64: _, ...stored } = collected;
  const parsedJob = parseJobWithContents({
    argv,
    stdin: collected,
    files: { a: { ...collected, masked: true, force: true } },
  });
  expect(parsedJob.job).toEqual({ argv, stdin: content, files: { a: { ...stored, masked: true, force: true } } });
  expect(
    parseJobWithContents(JSON.parse(JSON.stringify({ argv, ...writeInputs(parsedJob.job, parsedJob.contents) }))),
  ).toEqual(parsedJob);
});

test.each([
  [{ bytes: 2 }, /^files\.a\.bytes is 2, but the content has 1/],
  [{ base64: 'Yg==' }, /^files\.a\.sha256 is not the digest of the content/],
  [{ base64: undefined }, /^files\.a must be text, bytes, or an object with one of/],
  [{ mtime: 5 }, /^files\.a\.mtime is not a known field.*modifiedAt/],
  ...[
    1_600_000_000,
    '2020-01-02',
    '2020-01-02T03:04:05',
    '2021-02-29T00:00Z',
    '1969-12-31T23:59Z',
    new Date(Number.NaN),
  ].map((modifiedAt) => [{ modifiedAt }, /^files\.a\.modifiedAt must be a time from 1970 on, in ISO 8601 with a zone/]),
])('a file with %j is refused', (change, message) => {
  expect(() => parseJob({ argv, files: { a: { ...collected, ...change } } })).toThrow(message);
});

test('a worker refuses a stored time that is none', () => {
  expect(() => parseStoredJob({ argv, files: { a: { ...content, modifiedAt: 'soon' } } })).toThrow('must be a time');
});

test.each([
  new Date('2020-01-02T03:04:05.5Z'),
  '2020-01-02T03:04:05.500Z',
  '2020-01-02T04:04:05.500000+01:00',
  '2020-01-01 22:04:05.500000000 -0500',
  '2020-01-02T03:04:05,5+00',
])('the time %s has one spelling', (modifiedAt) => {
  expect(parseJob({ argv, files: { a: { text: 'a', modifiedAt } } }).files?.a.modifiedAt).toBe(
    '2020-01-02T03:04:05.500Z',
  );
});

test('any time that a job gives a file can be sent back', () => {
  const exact = fc.property(fc.bigInt(0n, 10n ** 20n), (ns) => parseFileTime(formatFileTime(ns)) === ns);
  fc.assert(exact, { seed: 1 });
  for (const ns of [-1n, 2n ** 93n]) expect(parseFileTime(formatFileTime(ns))).toBeDefined();
});

test("a job with no times has the first release's digest, and times do not change what an idempotency key compares", () => {
  const released = sha256(`{"argv":["cat"],"files":{"a":{"bytes":1,"executable":true,"sha256":"${content.sha256}"}}}`);
  expect(digestOf(parseJob({ argv, files: { a: { text: 'a', executable: true } } }))).toBe(released);
  expect(idempotencyDigest(parseJob({ argv, files: { a: { ...collected, force: true } } }))).toBe(released);
  expect(idempotencyDigest(parseJob({ argv, files: { a: { text: 'b', executable: true } } }))).not.toBe(released);
  expect(idempotencyDigest({ argv })).toBe(digestOf({ argv }));
});

test('the quick checks of paths agree with their definitions', () => {
  const path = fc.string({
    unit: fc.constantFrom('a', '.', '/', '-', '\n', 'é'.repeat(64), 'b/'.repeat(31)),
    maxLength: 6,
  });
  fc.assert(
    fc.property(fc.uniqueArray(path), (paths) => {
      const isName = (name: string) => !['', '.', '..'].includes(name) && Buffer.byteLength(name) < 256;
      const plain = paths.filter((each) => each.split('/').every(isName) && each.split('/').length <= 64);
      expect(paths.filter(isPlainPath)).toEqual(plain);
      expect(findNested(plain) !== undefined).toBe(
        plain.some((one) => plain.some((other) => other.startsWith(`${one}/`))),
      );
    }),
    { seed: 1, numRuns: 1000 },
  );
});
