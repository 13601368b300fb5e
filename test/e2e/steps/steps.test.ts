import { readdirSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { parseLines, toLines } from '../../support/fleet/cli.ts';
import { fleetOnHost, fleetOver, localFleet } from '../../support/fleet/fleet.ts';
import { beacon } from '../../support/servers/beacon.ts';

const SQUARE = '#include <stdio.h>\nint main() { long n; scanf("%ld", &n); printf("%ld\\n", n == 13 ? 0 : n * n); }';

const outcomes = ({ steps }) => steps.map(({ outcome }) => outcome);

test.for(['Redis', 'HTTP'] as const)('over %s, one job compiles once and judges each case', async (way) => {
  const { fleet, client } = await fleetOver(way);
  const blobOf = (text: string) => client.blobs.put(Buffer.from(text));
  const padded = `25${' '.repeat(300_000)}\n`;
  const cases = [
    { stdin: '12', expect: { stdout: '144\n' } },
    { stdin: '13', expect: { stdout: '169\n' } },
    { stdin: await blobOf('4'), expect: { stdout: await blobOf('16\r\n') } },
    { stdin: `5${' '.repeat(300_000)}`, expect: { stdout: padded } },
  ];
  const result = await client.run({
    files: { 'main.c': SQUARE },
    steps: [
      { name: 'compile', shell: 'cc -w main.c -o main && echo built' },
      ...cases.map((each) => ({ argv: ['./main'], discard: true, onFailure: 'continue' as const, ...each })),
    ],
    collect: ['*.c'],
  });

  expect(result).toMatchObject({ outcome: 'exited', exitCode: 0, ok: false, error: null, stdout: 'built\n' });
  expect(result.steps.map(({ name, ok, matched }) => [name, ok, matched])).toEqual([
    ['compile', true, undefined],
    ['step-2', true, true],
    ['step-3', false, false],
    ['step-4', true, true],
    ['step-5', true, true],
  ]);
  expect(result.steps[2]).toMatchObject({
    stdout: '0\n',
    difference: { line: 1, column: 1, expected: '169', actual: '0' },
  });
  expect(result.usage.cpuMs).toBe(result.steps.reduce((sum, { usage }) => sum + usage.cpuMs, 0));
  expect(Buffer.from(result.files['main.c'].base64, 'base64').toString()).toBe(SQUARE);
  expect(readdirSync(`${fleet.dir}/nodes/1/steps`)).toEqual([]);

  const [, dispatched, finished] = await fleet.eventsOf(result.id);
  expect(dispatched.payload.args).toMatchObject({
    kind: 'steps',
    steps: [{ name: 'compile', command: 0 }, ...cases.map(() => ({ command: 1, discard: true }))],
    commands: [
      { kind: 'shell', programSha256: expect.stringMatching(/^[\da-f]{64}$/) },
      { argv: ['./main'], program: '/workspace/main', limits: { cpus: 1 } },
    ],
  });
  expect(finished.payload.steps).toEqual({ count: 5, ok: 4, skipped: 0 });
});

test('a discarded step leaves nothing, and sees nothing of the other cases', async () => {
  const { host, fleet, tokenFor } = await fleetOnHost();
  const places = `/workspace /workspace/sub /tmp /dev/shm ${host.path}`;
  const look = `cat sub/kept; cat; find ${places} -type f | sort -u; grep -rs 'hid[d]en' ${places} /proc/*/environ /proc/*/cmdline`;
  const litter = `for place in ${places}; do echo x > $place/left; done; echo changed > sub/kept; rm given`;
  const step = (n: number) => ({
    shell: `${look}; ${litter}`,
    stdin: `input ${n}\n`,
    files: { [`case-${n}`]: 'x' },
    expect: { stdout: 'hidden' },
    discard: true,
    onFailure: 'continue' as const,
  });
  const result = await fleet.run(
    {
      files: { given: '' },
      steps: [{ shell: 'mkdir sub; echo kept > sub/kept; echo x > /tmp/own' }, ...[1, 2, 3, 4].map(step)],
      collect: ['**'],
    },
    { token: await tokenFor('grader') },
  );
  expect(result.steps.slice(1).map(({ stdout }) => stdout)).toEqual(
    [1, 2, 3, 4].map((n) => `kept\ninput ${n}\n/workspace/case-${n}\n/workspace/given\n/workspace/sub/kept\n`),
  );
  expect(Object.keys(result.files)).toEqual(['given', 'sub/kept']);
  expect(readdirSync(host.path)).toEqual([]);
});

test('each step has its own limits, and a failure skips the rest unless the step says otherwise', async () => {
  const fleet = await localFleet();
  const go = { discard: true, onFailure: 'continue' as const };
  const result = await fleet.run({
    limits: { memoryBytes: '48m' },
    env: { A: 'job', B: 'job' },
    steps: [
      { shell: 'while :; do :; done', limits: { cpuMs: 50 }, ...go },
      { argv: ['sleep', '60'], limits: { timeoutMs: 50 }, ...go },
      { python: 'b"x" * 200_000_000', ...go },
      { argv: ['yes'], output: { onLimit: 'stop', maxBytes: '1m' }, limits: { outputBytes: 4 }, ...go },
      { argv: ['./missing'], ...go },
      { shell: 'echo $A $B; exit 3', env: { B: 'step' } },
      { argv: ['true'] },
    ],
  });
  expect(outcomes(result)).toEqual([
    'cpu_limit',
    'timed_out',
    'memory_limit',
    'output_limit',
    'failed',
    'exited',
    'skipped',
  ]);
  expect(result.steps.slice(3, 6)).toMatchObject([
    { stdout: 'y\ny\n', stdoutTruncated: true },
    { error: { code: 'start_failed' } },
    { stdout: 'job step\n', exitCode: 3, limits: { memoryBytes: 48 * 2 ** 20 } },
  ]);
  expect(result).toMatchObject({ outcome: 'cpu_limit', ok: false });

  const large = { shell: 'head -c 30M /dev/zero > a', limits: { memoryBytes: '128m', scratchBytes: '40m' } };
  for (const steps of [[large], [large, { argv: ['true'] }]])
    expect(await fleet.run({ limits: { scratchBytes: '1m' }, steps })).toMatchObject({ ok: true });

  const sleeper = { argv: ['sleep', '60'], limits: { timeoutMs: 30_000 }, ...go };
  const late = await fleet.run({ limits: { timeoutMs: 300 }, steps: [sleeper, sleeper] });
  expect([late.outcome, ...outcomes(late)]).toEqual(['timed_out', 'cancelled', 'skipped']);

  expect(await fleet.run({ argv: ['yes'], output: { onLimit: 'stop' } })).toMatchObject({
    outcome: 'output_limit',
    ok: false,
  });
  const session = await fleet.openSession();
  const flood = { python: 'while True: print(1)', context: 'a', output: { onLimit: 'stop' as const } };
  expect((await session.run(flood)).outcome).toBe('output_limit');
  expect((await session.run({ ...flood, python: 'print(2)' })).stdout).toBe('2\n');
});

test('one step that is not allowed keeps all from running, and a cancel keeps those that had ended', async () => {
  const { host, fleet, tokenFor } = await fleetOnHost({}, { tools: {} });
  const token = await tokenFor('grader');
  const first = { shell: `echo ran >> ${host.path}/runs` };
  const denied = await fleet.run({ steps: [first, { name: 'last', shell: 'sudo true' }] }, { token });
  expect(denied).toMatchObject({ outcome: 'denied', error: { code: 'guard_blocked' } });
  expect([denied.error.message, denied.error.field]).toEqual([
    expect.stringMatching(/^in step "last": /),
    expect.stringMatching(/^steps\[1\]/),
  ]);
  await expect(fleet.run({ steps: [{ ...first, interactor: { python: 'pass' } }] }, { token })).rejects.toMatchObject({
    message: expect.stringMatching(/^in the interactor of step "step-1": .*PythonExec/),
  });
  expect(readdirSync(host.path)).toEqual([]);

  const pause = beacon(host.path);
  const job = await fleet.submit({ steps: [{ argv: ['echo', 'one'] }, { shell: pause.wait }, first] }, { token });
  await pause.started;
  const cancelled = await job.cancel();
  expect([cancelled.outcome, ...outcomes(cancelled)]).toEqual(['cancelled', 'exited', 'cancelled', 'skipped']);
  expect(cancelled.steps[0].stdout).toBe('one\n');
  await pause.ended;
});

test('steps run in a workspace, with secrets, and from the command line', async () => {
  vi.stubEnv('STEP_TEST_SECRET', 'a-long-enough-value');
  const { host, fleet, tokenFor, cli } = await fleetOnHost({}, { secrets: { key: { env: 'STEP_TEST_SECRET' } } });
  const token = await tokenFor('grader', { secrets: ['key'] });
  const steps = [
    { shell: 'echo $KEY; echo one >> log' },
    { shell: 'echo two >> log; cat log', discard: true, expect: { checker: { shell: 'echo "[$KEY]"' } } },
  ];
  for (const stdout of ['one\ntwo\n', 'one\none\ntwo\n']) {
    const result = await fleet.run({ workspace: 'w', secrets: { KEY: 'key' }, steps }, { token });
    expect(result.steps).toMatchObject([{ stdout: `${'*'.repeat(19)}\n` }, { stdout, checker: { stdout: '[]\n' } }]);
  }
  const halves = ['a-long-en', 'ough-value'].map((half) => ({ argv: ['printf', half] }));
  expect((await fleet.run({ secrets: { KEY: 'key' }, steps: halves }, { token })).stdout).toBe('*'.repeat(19));

  const input = toLines([{ steps: [{ argv: ['echo', '1'], expect: { stdout: '2' } }] }]);
  const [result] = parseLines((await cli(['batch', '-'], { input })).stdout);
  expect(result.steps).toMatchObject([{ matched: false }]);
  expect(parseLines((await cli(['check', '-'], { input, env: { EXECFLEET_POLICY: host.policyFile } })).stdout)).toEqual(
    [{ allowed: true, error: null }],
  );
});
