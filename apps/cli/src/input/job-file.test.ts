import { Readable } from 'node:stream';
import { isExecfleetError, JOB_BOUNDS } from '@execfleet/protocol';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { temporaryFile } from '../../../../test/support/host/temporary.ts';
import { openJobFile } from './job-file.ts';
import { splitLines } from './lines.ts';

const JOBS = [{ argv: ['echo', 'é\u2028😀'] }, { shell: 'a\r\nb' }];
const CLEAN = JOBS.map((job) => `${JSON.stringify(job)}\n`).join('');

async function read(content: string | Buffer) {
  const entries = [];
  for await (const { origin, job } of await openJobFile(temporaryFile('jobs', content), new AbortController().signal)) {
    entries.push(isExecfleetError(job) ? `${origin.replace(/.*\//, '')}: ${job.message}` : job);
  }
  return entries;
}

test.each<[string, string | Buffer]>([
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['CR', CLEAN.replaceAll('\n', '\r')],
  ['a byte order mark on each of two joined files', `\ufeff${CLEAN.replace('\n', '\n\ufeff')}`],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16()],
  ['blank lines', `\n \t\n${CLEAN.replaceAll('\n', '\n\n')}`],
  ['no last newline', CLEAN.trimEnd()],
  ["an editor's layout of a list", JSON.stringify(JOBS, null, 2)],
  ['a list on one line', JSON.stringify(JOBS)],
  ['a list with no indentation', `[\n${CLEAN.replace('\n', ',\n')}]`],
  ["jq's layout of one job after another", JOBS.map((job) => JSON.stringify(job, null, 2)).join('\n')],
])('a file with %s reads like the clean one', async (_, saved) => {
  expect(await read(saved)).toEqual(JOBS);
});

test('one job laid out over several lines is one job', async () => {
  expect(await read(JSON.stringify(JOBS[0], null, 2))).toEqual([JOBS[0]]);
});

test('a list with a mistake in it is one refusal that names the line, and none of it runs', async () => {
  expect(await read('[\n{"shell": "a"},\n{"shell": "b",},\n{"shell": "c"}\n]\n{"shell": "d"}')).toEqual([
    expect.stringMatching(/^jobs:1: the job is not valid JSON.* line 3$/),
    { shell: 'd' },
  ]);
});

test('each unreadable line is refused by its number, and the rest are kept', async () => {
  const lines = ['{', '', 'x'.repeat(JOB_BOUNDS.jsonBytes + 1), '{"shell": "caf\xe9"}', '{"shell": "ls"}'];
  expect(await read(Buffer.from(lines.join('\r\n'), 'latin1'))).toEqual([
    expect.stringMatching(/^jobs:1: the job is not valid JSON/),
    'jobs:3: the job is longer than 8 MiB of JSON, apart from stdin and files',
    'jobs:4: the line is not UTF-8; save the file as UTF-8',
    { shell: 'ls' },
  ]);
});

test('invalid UTF-16 is refused, and not read as another command', async () => {
  const saved = Buffer.from('\ufeff{"shell": "rm a\ud800b"}\n', 'utf16le');
  await expect(read(saved)).rejects.toThrow('is not valid UTF-16');
});

test('a replacement character that the file really has is kept', async () => {
  expect(await read('{"shell": "echo \ufffd"}')).toEqual([{ shell: 'echo \ufffd' }]);
});

test('lines come out the same wherever the input is cut', async () => {
  const text = fc.string({ unit: fc.constantFrom('a', '😀', '\n', '\r') });
  const property = fc.asyncProperty(
    text,
    fc.constantFrom('utf8', 'utf16le'),
    fc.integer({ min: 1, max: 5 }),
    async (body, encoding, size) => {
      const bytes = Buffer.from(`\ufeff${body}.`, encoding as BufferEncoding);
      const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) =>
        bytes.subarray(index * size, (index + 1) * size),
      );
      const lines = [];
      for await (const line of splitLines(Readable.from(chunks), 1000))
        lines.push(line.bytes?.toString().replace('\ufeff', ''));
      expect(lines).toEqual(`${body}.`.split(/\r\n|\r|\n/));
    },
  );
  await fc.assert(property, { seed: 1 });
});
