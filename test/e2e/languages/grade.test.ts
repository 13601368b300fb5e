import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'execfleet';
import { startLocalFleet } from 'execfleet/local';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { commandLine, parseLines } from '../../support/fleet/cli.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';

let fleet: Awaited<ReturnType<typeof startLocalFleet>>;
beforeAll(async () => {
  fleet = await startLocalFleet({ gateway: {}, logLevel: 'silent' });
});
afterAll(() => fleet.close());

/** A submission that does whatever each case's input says. */
const obedient = (...inputs: string[]) => ({
  language: 'bash',
  source: 'read -r line; eval "$line"',
  cases: inputs.map((input) => ({ input, answer: '1\n' })),
});
const verdictsOf = ({ cases }) => cases.map(({ verdict }) => verdict);

test('each case gets its verdict, and the first that fails decides', async () => {
  const expected = {
    'echo "1 "; touch left': 'accepted',
    'test -e left || echo 2': 'wrong_answer',
    'while :; do :; done': 'time_limit',
    'exec tail /dev/zero': 'memory_limit',
    'exec yes 1': 'output_limit',
    'echo 1; exit 3': 'runtime_error',
  };
  const limits = { cpuMs: 300, memoryBytes: '16m' };
  const grade = await fleet.grade({
    ...obedient(...Object.keys(expected)),
    limits,
    maxOutputBytes: '64k',
    parallel: 2,
  });
  expect(verdictsOf(grade)).toEqual(Object.values(expected));
  expect(grade).toMatchObject({ verdict: 'wrong_answer', passed: 1 });
  expect(grade.cases[1]).toMatchObject({
    name: 'case-2',
    difference: { line: 1, actual: expect.stringContaining('2') },
  });
});

test('stopOnFailure skips the rest, and compare and tolerance say what matches', async () => {
  const stopped = await fleet.grade({
    ...obedient('echo 1', 'echo "1 "', 'echo 1'),
    compare: 'exact',
    stopOnFailure: true,
  });
  expect(verdictsOf(stopped)).toEqual(['accepted', 'wrong_answer', 'skipped']);
  const close = await fleet.grade({ ...obedient('echo 1.0004', 'echo 1.01'), tolerance: 1e-3 });
  expect(verdictsOf(close)).toEqual(['accepted', 'wrong_answer']);
});

test('a source is compiled with its options and files, or is a compile error, through a gateway too', async () => {
  const client = await connect({ url: fleet.url, token: fleet.token });
  onTestFinished(client.close);
  const source = '#include "a.h"\nint main(int n, char **v) { printf("%d %s", N, v[1]); }';
  const request = {
    language: 'c',
    source,
    files: { 'a.h': '#include <stdio.h>' },
    args: ['$x'],
    cases: [{ answer: '7 $x' }],
  };
  expect(await client.grade({ ...request, compilerOptions: ['-DN=7'] })).toMatchObject({
    verdict: 'accepted',
    compile: { ok: true },
  });
  expect(await client.grade(request)).toMatchObject({
    verdict: 'compile_error',
    message: expect.stringContaining('undeclared'),
    cases: [],
  });
});

test("a checker is compiled once and apart from the submission, and its failure is not the submission's", async () => {
  const source = `#include <stdio.h>
    int main(int n, char **v) {
      int output, answer;
      fscanf(fopen(v[2], "r"), "%d", &output), fscanf(fopen(v[3], "r"), "%d", &answer);
      return output == 0 ? *(volatile int *)0 : output * output != answer;
    }`;
  // Large enough to be sent as a blob.
  const checker = { language: 'c', source, files: { padding: Buffer.alloc(400_000) } };
  const grade = await fleet.grade({ ...obedient('echo -1', 'echo 2', 'test "$(ls)" = main.sh && echo 1'), checker });
  expect(verdictsOf(grade)).toEqual(['accepted', 'wrong_answer', 'accepted']);

  const jobs = async () => Object.values((await fleet.status()).outcomes).reduce((sum, count) => sum + count);
  const before = await jobs();
  expect(await fleet.grade({ ...obedient('echo 2', 'echo 0'), checker })).toMatchObject({ verdict: 'judge_error' });
  expect(await jobs()).toBe(before + 1);
  expect(await fleet.grade({ ...obedient('echo 1'), checker: { language: 'c', source: 'oops' } })).toMatchObject({
    verdict: 'judge_error',
    message: expect.stringContaining('the checker does not compile'),
  });
});

test('a syntax error in a judge that is not compiled is not a wrong answer', async () => {
  for (const judge of [
    { checker: { language: 'python', source: 'exit(0' } },
    { interactor: { language: 'bash', source: 'if' } },
  ])
    expect(await fleet.grade({ ...obedient('echo 1'), ...judge })).toMatchObject({
      verdict: 'judge_error',
      message: expect.stringMatching(/syntax ?error/i),
    });
});

test("a compiler's messages are whole however many cases there are, and whatever their names", async () => {
  const source = `${'#warning a long line of advice\n'.repeat(100)}#error the last word`;
  const cases = Array.from({ length: 1000 }, (_, at) => ({ name: at ? `${at}` : 'compile', answer: '' }));
  expect(await fleet.grade({ language: 'c', source, cases })).toMatchObject({
    verdict: 'compile_error',
    message: expect.stringContaining('the last word'),
  });
});

test('an interactor has the input and the answer, and the submission has neither', async () => {
  const interactor = { language: 'bash', source: 'cat "$1"; echo; read -r reply; test "$reply" = "$(cat "$3")"' };
  const inputs = ['echo 1', 'cat answer', 'echo 2; while echo; do :; done', 'while :; do :; done'];
  const grade = await fleet.grade({ ...obedient(...inputs), interactor, limits: { cpuMs: 200 } });
  expect(verdictsOf(grade)).toEqual(['accepted', 'runtime_error', 'wrong_answer', 'time_limit']);
});

test('a denial or a cancel is a fleet error, and limits that the caller did not choose keep within the token', async () => {
  const denied = await fleet.grade({ ...obedient('echo 1'), limits: { memoryBytes: '100g' } });
  expect(denied).toMatchObject({ verdict: 'fleet_error', message: expect.stringContaining('ceiling'), passed: 0 });

  const stop = new AbortController();
  const cancelled = fleet.grade(obedient('echo 2', 'sleep 60'), { signal: stop.signal });
  await expect.poll(async () => (await fleet.status()).running).toBe(1);
  stop.abort();
  expect(await cancelled).toMatchObject({ verdict: 'fleet_error', message: 'the job was cancelled' });

  const capabilities = ['FilesystemRead', 'FilesystemWrite', 'FilesystemDelete'];
  const token = await fleet.issueToken({
    subject: 'small',
    capabilities,
    limits: { memoryBytes: '128m', timeoutMs: 9000 },
  });
  const request = { language: 'c', source: 'int main() {}', cases: [{ answer: '' }] };
  expect(await fleet.grade(request, { token })).toMatchObject({ verdict: 'accepted' });
});

test.each([
  [{ language: 'klingon' }, /"klingon", which no worker offers \(offered: bash, c, /],
  [{ source: undefined }, /^source is required/],
  [{ cases: [] }, /^cases must not be empty/],
  [{ cases: [{ input: '' }] }, /^cases\[0\].answer is required/],
  [{ cases: [{ expected: '' }] }, /^cases\[0\].expected is not a known field/],
  [{ language: 'c', cases: [{ input: { txt: '' }, answer: '' }] }, /^cases\[0\].input.txt is not a known field/],
  [{ compilerOptions: ['-O2'] }, /^compilerOptions cannot be given for bash/],
  [{ checker: { language: 'c' } }, /^checker.source is required/],
  [{ checker: { argv: ['true'] }, tolerance: 1 }, /^checker takes the place of/],
])('a request with %j is refused', async (change, message) => {
  await expect(fleet.grade({ ...obedient(''), ...change })).rejects.toMatchObject({
    code: 'invalid_args',
    message: expect.stringMatching(message),
  });
});

test('the command line lists languages, and grades a file against a directory', async () => {
  const [{ cli }, cwd] = [commandLine(fleet.dir), temporaryDirectory()];
  mkdirSync(join(cwd, 'cases'));
  const files = {
    'a.sh': 'read n; echo $((n * n))',
    'yes.sh': 'exit 0',
    'cases/2.in': '2',
    'cases/2.ans': '4',
    'cases/10.in': '10',
    'cases/10.out': '20',
  };
  for (const [path, text] of Object.entries(files)) writeFileSync(join(cwd, path), text);
  const [listed, graded, checked, misused] = await Promise.all(
    ['languages --json', 'grade a.sh cases', 'grade a.sh cases --checker yes.sh --json', 'grade cases/2.in cases'].map(
      (words) => cli(words.split(' '), { cwd }),
    ),
  );
  expect(parseLines(listed.stdout)).toContainEqual(expect.objectContaining({ name: 'bash', workers: 1 }));
  expect(graded).toMatchObject({
    exitCode: 1,
    stdout: expect.stringMatching(
      /^2 +accepted.*\n10 +wrong_answer.*expected "20.*\nwrong_answer \(1 of 2 passed\)\n$/,
    ),
  });
  expect([checked.exitCode, JSON.parse(checked.stdout).verdict]).toEqual([0, 'accepted']);
  expect(misused).toMatchObject({ exitCode: 2, stderr: expect.stringContaining('no worker offers a language for') });
});
