import { expect, test } from 'vitest';
import { localFleet } from '../../support/fleet/fleet.ts';

/** Accepts a program that finds the number in its file within ten guesses. */
const GUESSING = {
  shell: `read secret < secret
    for try in 1 2 3 4 5 6 7 8 9 10; do
      read guess || exit 1
      [ "$guess" = "$secret" ] && echo yes && exit 0
      [ "$guess" -lt "$secret" ] && echo higher || echo lower
    done; exit 1`,
  files: { secret: '742\n' },
};

const BISECT = `low=1 high=1000
  while guess=$(((low + high) / 2)); echo $guess; read reply && [ $reply != yes ]; do
    [ $reply = higher ] && low=$((guess + 1)) || high=$((guess - 1))
  done`;

async function runCases(cases: object[], cpus = 4) {
  const fleet = await localFleet();
  const steps = cases.map((each) => ({ discard: true, onFailure: 'continue' as const, ...each }));
  const result = await fleet.run({
    files: { submission: '' },
    limits: { cpus, graceMs: 0, memoryBytes: '128m' },
    steps,
  });
  return Object.fromEntries(result.steps.map((step) => [step.name, step]));
}

test('an interaction says which side ended first, whichever dies, hangs or closes its pipe', async () => {
  const short = { timeoutMs: 1500, graceMs: 0 };
  const steps = await runCases([
    { name: 'program hangs', shell: 'sleep 60', limits: short, interactor: GUESSING },
    {
      name: 'judge hangs',
      shell: 'echo 1; read a',
      limits: short,
      interactor: { shell: 'sleep 60', limits: { timeoutMs: 2000 } },
    },
    {
      name: 'both wait',
      shell: 'read a',
      limits: short,
      interactor: { python: 'input()', exitCodes: { wrong: [43] } },
    },
    { name: 'right', shell: BISECT, interactor: GUESSING },
    { name: 'cheats', shell: 'cat secret /proc/*/cwd/secret /proc/*/root/workspace/secret', interactor: GUESSING },
    { name: 'wrong', shell: 'while echo 1; read reply; do :; done; exit 9', interactor: GUESSING },
    { name: 'program dies', shell: 'kill -SEGV $$', interactor: GUESSING },
    { name: 'program closes', shell: 'exec >&-; cat >&2', interactor: { shell: 'cat; echo bye; exit 1' } },
    {
      name: 'judge closes',
      shell: 'cat >&2; echo 42',
      interactor: { shell: 'echo hi; exec >&-; read a; [ $a = 42 ]' },
    },
    { name: 'judge dies', shell: 'read a', interactor: { shell: 'kill -SEGV $$' } },
    { name: 'judge is missing', shell: 'read a', interactor: { argv: ['./judge'] } },
    {
      name: 'judge has a bug',
      shell: 'cat',
      interactor: { shell: 'exit 1', exitCodes: { accepted: 42, wrong: [43] } },
    },
    {
      name: 'much',
      shell: 'cat',
      interactor: { shell: 'ls >&2; head -c 3000000 /dev/zero & exec >&-; [ $(wc -c) = 3000000 ]' },
    },
  ]);
  const failed = { ok: false, error: { code: 'judge_failed' } };
  expect(steps).toMatchObject({
    right: { ok: true, matched: true, interactor: { exitCode: 0, stdout: expect.stringMatching(/yes\n$/) } },
    cheats: { ok: false, matched: false, stdout: '' },
    wrong: { matched: false, endedFirst: 'interactor', exitCode: 9 },
    'program dies': { matched: false, endedFirst: 'program', signal: 'SIGSEGV' },
    'program hangs': { matched: false, endedFirst: 'program', outcome: 'timed_out', interactor: { exitCode: 1 } },
    'both wait': { matched: false, endedFirst: 'program', outcome: 'timed_out' },
    'program closes': { matched: false, endedFirst: 'program', exitCode: 0, stderr: 'bye\n' },
    'judge closes': { ok: true, endedFirst: 'interactor', stderr: 'hi\n' },
    'judge dies': { ...failed, endedFirst: 'interactor', interactor: { signal: 'SIGSEGV' } },
    'judge hangs': { ...failed, interactor: { outcome: 'timed_out' } },
    'judge is missing': { ...failed, interactor: { error: { code: 'start_failed' } } },
    'judge has a bug': { ...failed, interactor: { exitCode: 1 } },
    much: { ok: true, stdoutBytes: 3_000_000, interactor: { stderr: '' } },
  });
  for (const step of Object.values(steps)) expect('matched' in step).toBe(step.error === null);
});

test('a checker is given the whole output, the input and the answer, apart from the submission', async () => {
  const sums = { shell: 'ls; [ $(cat input) = in ] && cmp -s output - && [ $(wc -c < output) = $(cat answer) ]' };
  const writing = (bytes: number) => ({ shell: `ls; head -c ${bytes - 11} /dev/zero`, stdin: 'in' });
  const steps = await runCases(
    [
      { name: 'right', ...writing(10_000_000), expect: { stdout: '10000000', checker: sums } },
      { name: 'wrong', ...writing(1_999_999), expect: { stdout: '2000000', checker: sums } },
      { name: 'fails', shell: 'exit 1', expect: { checker: sums } },
      { name: 'endless', argv: ['yes'], expect: { checker: sums } },
      { name: 'checker dies', shell: ':', expect: { checker: { shell: 'kill -KILL $$' } } },
      {
        name: 'past what is kept',
        shell: 'seq 200000; echo 0',
        expect: { stdout: Array.from({ length: 200_001 }, (_, n) => n + 1).join('\n') },
      },
      { name: 'close', shell: 'echo 0.3333334', expect: { stdout: '3.333333e-1', tolerance: 1e-6 } },
    ],
    2,
  );
  expect(steps).toMatchObject({
    right: { ok: true, matched: true, stdoutTruncated: true, checker: { stdout: 'answer\ninput\noutput\n' } },
    wrong: { ok: false, matched: false, checker: { exitCode: 1 } },
    fails: { ok: false, exitCode: 1 },
    endless: { outcome: 'output_limit' },
    'checker dies': { ok: false, error: { code: 'judge_failed', message: expect.stringContaining('SIGKILL') } },
    'past what is kept': {
      matched: false,
      stdoutTruncated: true,
      difference: { line: 200_001, expected: '200001', actual: '0' },
    },
    close: { ok: true },
  });
  expect(steps.fails.checker).toBeUndefined();
});

test('a judge is not blamed at the ceiling, and one that could not be given its files is refused', async () => {
  const fleet = await localFleet();
  const capabilities = ['ShellExecute', 'FilesystemRead', 'FilesystemWrite', 'FilesystemDelete'] as const;
  const token = await fleet.issueToken({ subject: 'a', capabilities, limits: { timeoutMs: 300 } });
  const { steps } = await fleet.run({ steps: [{ shell: 'read a', interactor: { shell: 'read a' } }] }, { token });
  expect(steps).toMatchObject([{ endedFirst: 'program', interactor: { limits: { timeoutMs: 6300 } } }]);

  const fs = [
    { prefix: '/usr', mode: 'r' },
    { prefix: '/workspace/out', mode: 'rw' },
  ] as const;
  const narrow = await fleet.issueToken({ subject: 'a', capabilities, fs });
  for (const step of [{ expect: { checker: { shell: ':' } } }, { discard: true, files: { 'out/a': '' } }])
    expect(await fleet.run({ steps: [{ shell: ':', ...step }] }, { token: narrow })).toMatchObject({
      outcome: 'denied',
      error: { code: 'fs_denied' },
    });
  const reading = { files: { 'out/a': 'given' }, steps: [{ argv: ['cat', 'out/a'], discard: true }] };
  expect((await fleet.run(reading, { token: narrow })).steps).toMatchObject([{ stdout: 'given' }]);

  const patient = await localFleet({ policy: { ceilings: { timeoutMs: '7d' } } });
  const longest = { limits: { timeoutMs: 'max' as const }, steps: [{ shell: ':', interactor: { shell: ':' } }] };
  expect(await patient.run(longest)).toMatchObject({ ok: true });
});
