import { readdirSync } from 'node:fs';
import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { BIN, commandLine, parseLines, sharedHost, toLines } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory, temporaryFile } from '../../support/host/temporary.ts';
import { beacon } from '../../support/servers/beacon.ts';

async function onAFleet(options = {}) {
  const fleet = await localFleet(options);
  return { fleet, ...commandLine(fleet.dir) };
}

describe('run', () => {
  test('with no fleet configured uses a temporary one, passes none of its environment on, and leaves nothing', async () => {
    const { cli, dir } = commandLine();
    const TMPDIR = temporaryDirectory();
    const ended = await cli(['run', '-e', 'A=b=c', '--shell', '--', 'echo $A$SECRET;', 'echo e >&2; exit 7'], {
      env: { TMPDIR, SECRET: 'x' },
    });
    expect(ended).toMatchObject({ exitCode: 7, stdout: 'b=c\n', stderr: expect.stringMatching(/^e\n$/m) });
    expect([...readdirSync(TMPDIR), ...readdirSync(dir)]).toEqual([]);
  });

  test('has an exit code and a remark for each way that a job can end', async () => {
    const { cli } = await onAFleet();
    const cases: [string[], number, RegExp][] = [
      [['ls', '-d', '/usr'], 0, /^$/],
      [['--shell', 'kill -TERM $$'], 143, /killed by SIGTERM/],
      [['--timeout', '0.1', 'sleep', '900'], 124, /timed out after 100 ms/],
      [['--output', '1k', 'seq', '9999'], 0, /stdout was cut from 48888 bytes/],
      [['absent'], 127, /start_failed.*"absent"/],
      [['/root/tool'], 126, /fs_denied/],
      [['./tool'], 126, /invalid_args.*argv\[0\]/],
      [['--memory', 'lots', 'true'], 125, /--memory must be a size/],
      [['--policy', 'p.yaml', 'true'], 125, /a fleet is configured/],
      [['--no-such-flag', 'true'], 125, /unknown option/],
    ];
    for (const [args, exitCode, remark] of cases) {
      expect(await cli(['run', ...args]), args.join(' ')).toMatchObject({
        exitCode,
        stderr: expect.stringMatching(remark),
      });
    }
    const { stdout, exitCode } = await cli(['run', '--json', '--python', 'print(1); exit(2)']);
    expect([exitCode, JSON.parse(stdout)]).toMatchObject([2, { outcome: 'exited', stdout: '1\n' }]);
  });

  test("keeps a job's escape sequences from a terminal, but not its colours, and nothing from a pipe", async () => {
    const { cli, dir } = await onAFleet();
    const args = ['run', 'printf', '\\033[31mred\\033]0;title\\007'];
    expect((await cli(args)).stdout).toBe('\x1b[31mred\x1b]0;title\x07');
    const inTerminal = ['-c', 'import pty, sys; pty.spawn(sys.argv[1:])', process.execPath, BIN, ...args];
    const { stdout } = await execa('python3', inTerminal, { env: { EXECFLEET_DIR: dir }, input: '' });
    expect(stdout).toBe('\x1b[31mred\\u001b]0;title\\u0007\x1b[0m');
  });

  test('on a temporary fleet ends its job and cleans up when interrupted', async () => {
    const host = sharedHost();
    const { hold, started, ended } = beacon(host.path);
    const TMPDIR = temporaryDirectory();
    const running = commandLine().cli(['run', '--policy', host.policyFile, '--shell', `${hold}; sleep 900`], {
      env: { TMPDIR },
    });
    await started;
    running.kill('SIGINT');
    await ended;
    expect((await running).exitCode).toBe(130);
    expect(readdirSync(TMPDIR)).toEqual([]);
  });
});

describe('batch', () => {
  test('gives every line a result in order, and a bad line stops nothing', async () => {
    const { cli } = await onAFleet();
    const lines = [
      '{"shell": "sleep 0.2; printf a"}',
      '{"argv": [',
      '',
      '{"argv": ["true"], "limit": {}, "metadata": {"n": 4}}',
      '{"argv": ["/root/x"]}',
      '{"shell": "printf b"}',
    ];
    const { exitCode, stdout, stderr } = await cli([
      'batch',
      temporaryFile('jobs.jsonl', `\ufeff${lines.join('\r\n')}`),
    ]);
    expect([exitCode, stderr]).toEqual([0, 'execfleet: 5 done: 2 ok, 2 not submitted, 1 denied\n']);
    expect(parseLines(stdout)).toMatchObject([
      { stdout: 'a' },
      {
        outcome: 'denied',
        error: { code: 'invalid_args', message: expect.stringMatching(/jobs.jsonl:2: the job is not valid JSON/) },
      },
      {
        outcome: 'denied',
        error: { field: 'limit', message: expect.stringMatching(/jobs.jsonl:4: limit/) },
        metadata: { n: 4 },
      },
      { outcome: 'denied', error: { code: 'fs_denied' } },
      { stdout: 'b' },
    ]);
  });

  test('answers a line while its input is still open, and fails if Redis goes', async () => {
    const { cli, fleet } = await onAFleet();
    const running = cli(['batch', '-'], { input: undefined });
    const output = running[Symbol.asyncIterator]();
    running.stdin.write(toLines([{ argv: ['echo', 'early'] }]));
    expect(JSON.parse((await output.next()).value)).toMatchObject({ stdout: 'early\n' });

    await fleet.close();
    running.stdin.write(toLines([{ argv: ['true'] }]));
    expect(await running).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('unavailable') });
  });

  test('ends with no more than its summary when its reader does', async () => {
    const { dir } = await onAFleet();
    const file = temporaryFile('jobs', toLines(Array(300).fill({ argv: ['true'] })));
    const ended = await execa('sh', ['-c', '"$@" | head -c 6', 'sh', process.execPath, BIN, 'batch', file], {
      env: { EXECFLEET_DIR: dir },
    });
    expect(ended).toMatchObject({ stdout: '{"id":', stderr: expect.stringMatching(/^execfleet: \d+ done: .*$/) });
  });

  test('names a file that it cannot read', async () => {
    expect(await commandLine().cli(['batch', 'absent.jsonl'])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(/absent.jsonl: there is no such file/),
    });
  });
});

test('submit prints ids, and result gives each result to another process', async () => {
  const { cli, worker } = await onAFleet({ concurrency: 0, policy: { queue: { max_waiting: 2 } } });
  const submitted = await cli(['submit', '-'], {
    input: toLines([{ shell: 'echo 1' }, {}, { shell: 'echo 2' }, { shell: 'echo 3' }]),
  });
  expect(submitted).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/stdin:2: invalid_args.*\n.*stdin:4: queue_full/),
  });
  const [first, second, ...others] = submitted.stdout.trim().split('\n');
  expect(others).toEqual([]);
  expect(await cli(['result', first])).toMatchObject({
    exitCode: 3,
    stdout: '',
    stderr: expect.stringContaining('still waiting'),
  });
  expect((await cli(['status'])).stdout).toMatch(/^waiting +2 .*\n +2 dev\n[\s\S]*workers +0/);

  const waiting = cli(['result', first, '--wait']);
  const patient = cli(['submit', '--wait-for-room', '-'], { input: toLines([{ shell: 'echo 3' }]) });
  await worker();
  expect(JSON.parse((await waiting).stdout)).toMatchObject({ id: first, stdout: '1\n' });
  expect(JSON.parse((await cli(['result', '--wait', second])).stdout)).toMatchObject({ stdout: '2\n' });
  expect(JSON.parse((await cli(['result', '--wait', (await patient).stdout])).stdout)).toMatchObject({ stdout: '3\n' });
  expect(JSON.parse((await cli(['status', '--json'])).stdout)).toMatchObject({
    outcomes: { exited: 3 },
    workers: [{ slots: 10 }],
  });
  expect(await cli(['result', 'unknown'])).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('not_found') });
});

test('audit export prints every event, and audit tail follows with control characters escaped', async () => {
  const { cli, started, fleet } = await onAFleet();
  await fleet.run({ argv: ['true'] });
  const tail = await started(['audit', 'tail', '-n', '1'], /job.finished/, 'stdout');
  const argv = ['echo', '\x1b[2J\u009b\u202e'];
  await fleet.run({ argv });
  await tail.printed(/^ +6 /m);
  tail.subprocess.kill('SIGINT');
  const { stdout, exitCode } = await tail.subprocess;
  expect([exitCode, stdout.trim().split('\n').length]).toEqual([0, 4]);
  expect(stdout).toContain('dev ["echo","\\u001b[2J\\u009b\\u202e"]');

  const events = parseLines((await cli(['audit', 'export'])).stdout);
  expect(events.map(({ seq }) => seq)).toEqual([1, 2, 3, 4, 5, 6, 7]);
  expect(events[5].payload.args.argv).toEqual(argv);
});
