import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sha256 } from '../encoding/canonical.ts';
import { parseJob, parseJobWithContents, parseStoredJob } from '../job/job.ts';
import { writeInputs } from '../job/job-inputs.ts';
import { readJobJson } from '../job/job-text.ts';
import { TRANSFER_BOUNDS } from './contents.ts';
import { isMatch, startGlobs, stepGlobs } from './globs.ts';

const argv = ['cat'];

test('every way to write the same inputs gives the same job, which holds their digests and not them', () => {
  const job = { argv, stdin: { bytes: 2, sha256: sha256('é') }, files: { 'a/b': { bytes: 2, sha256: sha256('é') } } };
  const ways = [
    'é',
    { text: 'é' },
    Buffer.from('é'),
    { data: new Uint8Array([0xc3, 0xa9]) },
    { base64: 'w6\r\nk=\n' },
    { base64: 'w6k' },
  ];
  for (const [at, way] of ways.entries()) {
    const path = ['a/b', './a//b', '/workspace/a/b'][at % 3];
    expect(parseJob({ argv, stdin: way, files: { [path]: way } })).toEqual(job);
  }
  expect(parseStoredJob(job)).toEqual(job);
});

test('a parsed job survives a trip through JSON', () => {
  const file = fc.record(
    { data: fc.uint8Array(), executable: fc.boolean() },
    { requiredKeys: ['data'], noNullPrototype: true },
  );
  const files = fc.dictionary(fc.stringMatching(/^[a-c1-3é]{1,3}$/), file);
  fc.assert(
    fc.property(fc.option(fc.uint8Array(), { nil: undefined }), files, (stdin, files) => {
      const parsedJob = parseJobWithContents({ argv, stdin, files });
      const sent = JSON.stringify({ ...parsedJob.job, ...writeInputs(parsedJob.job, parsedJob.contents) });
      expect(parseJobWithContents(readJobJson(sent))).toEqual(parsedJob);
    }),
    { seed: 1 },
  );
});

test.each([
  [{ files: { '../a': '' } }, /files\["\.\.\/a"\] must stay inside \/workspace/],
  [{ files: { 'a/../../workspace/b': '' } }, /must stay inside/],
  [{ files: { '/etc/passwd': '' } }, /must stay inside/],
  [{ files: { '/workspace2/a': '' } }, /must stay inside/],
  [{ files: { '.': '' } }, /must be the path of a file/],
  [{ files: { 'a/': '' } }, /must be the path of a file/],
  [{ files: { 'a\0b': '' } }, /NUL/],
  [{ files: { ['x'.repeat(256)]: '' } }, /longer than 255 bytes/],
  [{ files: { a: '', './a': '' } }, /names "a" a second time/],
  [{ files: { a: '', 'a/b': '' } }, /lies in "a", which is a file too/],
  [{ files: ['a'] }, /files must be an object/],
  [{ files: { a: 7 } }, /files\.a must be text, bytes, or/],
  [{ files: { a: { text: 'a', base64: '' } } }, /one of/],
  [{ files: { a: { text: 'a', executable: 'yes' } } }, /executable must be true or false/],
  [{ stdin: { base64: 'not base64!' } }, /stdin\.base64 is not base64/],
  [{ stdin: { base64: 'YQ==YQ==' } }, /is not base64/],
  [{ stdin: '\ud800' }, /surrogate/],
  [{ stdin: null }, /stdin must be text/],
  [{ collect: ['../*'] }, /must stay inside/],
  [{ collect: ['{a,b}'.repeat(30)] }, /at most 16 alternatives/],
  [{ workspace: '../a' }, /workspace must be 1 to 64/],
  [{ secrets: { A: 'a' }, env: { A: '' } }, /secrets\.A is in env too/],
  [{ argv: undefined, operation: { kind: 'list' } }, /workspace is required/],
  [{ argv: undefined, workspace: 'w', operation: { kind: 'delete', path: 'a' } }, /operation\.path is only for/],
])('%j is refused', (more, message) => {
  expect(() => parseJob({ argv, ...more })).toThrow(message);
});

test('the limits on inputs are exact, count stdin and files together, and are named', () => {
  const half = Buffer.alloc(TRANSFER_BOUNDS.bytes / 2);
  expect(parseJob({ argv, stdin: half, files: { a: half } }).stdin?.bytes).toBe(half.length);
  expect(() => parseJob({ argv, stdin: half, files: { a: half, b: 'x' } })).toThrow(
    /files\.b is past the limit.*64 MiB/,
  );
  const many = (count: number) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`f${at}`, '']));
  expect(Object.keys(parseJob({ argv, files: many(10_000) }).files ?? {})).toHaveLength(10_000);
  expect(() => parseJob({ argv, files: many(10_001) })).toThrow('files must have at most 10000 entries');
});

test('only content may make the text of a job long', () => {
  expect(readJobJson(JSON.stringify({ stdin: '"\\x'.repeat(2_000_000) }))).toHaveProperty('stdin');
  for (const filler of ['{},', '"",'])
    expect(() => readJobJson(`[${filler.repeat(3_000_000)}1]`)).toThrow('longer than 8 MiB');
});

test.each([
  ['*.c', ['a.c', '.c', 'a.c/inside'], ['a.cc', 'd/a.c']],
  ['**/*.c', ['a.c', 'd/e/a.c'], ['d/a.h']],
  ['out/**', ['out', 'out/a', 'out/d/.b'], ['outer/a']],
  ['a/**/b/?', ['a/b/😀', 'a/b/b/c'], ['a/b', 'a/b/cd']],
  ['{a,b/c}.{x,y}', ['a.y', 'b/c.x'], ['b.x']],
  ['[id]{a}.ts', ['[id]{a}.ts'], ['i.ts']],
  ['.', ['a', 'a/b'], []],
  [`${'*a'.repeat(100)}b`, [`${'a'.repeat(254)}b`], ['a'.repeat(255)]],
])('the pattern %s', (pattern, matching, others) => {
  const matches = (path: string) => isMatch(path.split('/').reduce(stepGlobs, startGlobs([pattern])));
  expect([...matching, ...others].filter(matches)).toEqual(matching);
});
