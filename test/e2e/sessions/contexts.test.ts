import { expect, test } from 'vitest';
import { fleetOnHost, localFleet } from '../../support/fleet/fleet.ts';
import { watching } from '../../support/fleet/sessions.ts';
import { beacon } from '../../support/servers/beacon.ts';

test("a shell context keeps its directory and exported variables, and nothing of a job's own", async () => {
  const fleet = await localFleet();
  const session = await fleet.openSession({ env: { GIVEN: 'g' } });
  const run = (shell: string, more = {}) => session.run({ shell, context: 'a', ...more });
  const printed = async (shell: string, more = {}) => (await run(shell, more)).stdout;

  const first = await run(
    `set -eux; mkdir 'a b'; cd 'a b'; export A='1\n=2' PATH=/nowhere:$PATH; B=3; unset GIVEN; exit 3`,
  );
  expect(first.exitCode).toBe(3);
  const [, { payload }] = await fleet.eventsOf(first.id);
  expect(payload.args).toMatchObject({
    context: 'a',
    argv: ['/bin/bash', '-c', '--', expect.stringMatching(/^set -eux/)],
  });
  expect(first.stderr).not.toContain('context');
  const SHOW = 'echo "$PWD|$A|$B|$(printenv GIVEN || echo unset)"';
  expect(await printed(SHOW)).toBe('/workspace/a b|1\n=2||unset\n');
  expect(await printed(SHOW, { cwd: '/tmp', env: { A: 'once', B: 'once' } })).toBe('/tmp|once|once|unset\n');
  expect(await printed(SHOW, { context: 'b' })).toBe('/workspace|||g\n');
  expect(await printed(SHOW)).toBe('/workspace/a b|1\n=2||unset\n');
  expect((await run('\nnothing')).stderr).toContain('line 2: nothing');

  // Neither a script with a trap of its own nor one that is killed leaves half a state.
  await run('trap true EXIT; cd /');
  await run('cd /; sleep 900', { limits: { timeoutMs: 100 } });
  await run('rmdir "$PWD"');
  expect((await run('true')).error).toMatchObject({ field: 'cwd' });
  expect(await printed(SHOW)).toBe('/workspace|1\n=2||unset\n');
  await run('cd /');
  expect(await printed('pwd')).toBe('/\n');
  await expect(fleet.run({ shell: 'true', context: 'a' })).rejects.toThrow('needs a session');
});

test('the guard judges a script by the directory that its context is in', async () => {
  const fleet = await localFleet({
    policy: { commands: [{ name: '*', capabilities: [] }], tools: { exec: { restrict_to_workspace: true } } },
  });
  const session = await fleet.openSession();
  const run = (shell: string) => session.run({ shell, context: 'a' });
  await session.run({ argv: ['sh', '-c', 'mkdir a; ln -s /tmp a/out'] });
  await run('cd a/out');
  expect(await run('ls')).toMatchObject({ outcome: 'denied', error: { rule: 'outside-workspace' } });
  expect((await run('ls')).stdout).toBe('a\n');
});

test('a Python context keeps its variables through errors, exits and interruptions', async () => {
  const fleet = await localFleet();
  const session = await fleet.openSession();
  const run = (python: string, more = {}) => session.run({ python, context: 'a', ...more });
  await session.write('socket.py', 'raise SystemExit(9)');
  await session.write('mine.py', 'y = 7');
  expect(
    await run('import sys, mine\nx = 6\nprint(input(), sys.argv[1:])', { stdin: 'in\nmore\n', args: ['é'] }),
  ).toMatchObject({ ok: true, stdout: "in ['é']\n" });
  expect((await run('sys.stdin.read(), x * mine.y, __name__')).stdout).toBe("('', 42, '__main__')\n");
  expect((await run('x', { context: 'b' })).stderr).toContain('NameError');

  const failed = await run('x += 1\n1 / 0');
  expect([failed.exitCode, failed.stderr]).toEqual([
    1,
    expect.stringMatching(/^Traceback.*\n {2}File "<call 3>", line 2.*\n {4}1 \/ 0/),
  ]);
  expect((await run('def')).stderr).toContain('SyntaxError');
  expect((await run('exit(5)')).exitCode).toBe(5);
  const sleeping = await session.spawn({
    python: 'import time; print("asleep", flush=True); time.sleep(900)',
    context: 'a',
  });
  await watching(sleeping)(/asleep/);
  expect(await sleeping.cancel()).toMatchObject({
    outcome: 'cancelled',
    stderr: expect.stringContaining('KeyboardInterrupt'),
  });
  const pooled =
    'from multiprocessing import Pool\ndef add(n): return n + x\nwith Pool(2) as pool: print(pool.map(add, [1, 2]))';
  expect((await run(`${pooled}\n# ${'é'.repeat(400_000)}`)).stdout).toBe('[8, 9]\n');
});

test('a Python job that is stopped in its first instant is interrupted, and keeps the variables', async () => {
  const session = await (await localFleet()).openSession();
  const run = (python: string) => session.run({ python, context: 'a' });
  // The interpreter reads the clock just before it tells the job's process that the code starts. That is frozen there.
  await run(`import os, signal, socket, struct, sys, time
def freeze_job(clock, read=time.clock_gettime):
    global job
    peer = sys._getframe(1).f_locals['connection'].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    job, time.clock_gettime = struct.unpack('3i', peer)[0], read
    os.kill(job, signal.SIGSTOP)
    return read(clock)
time.clock_gettime = freeze_job`);
  const stopped = await run('os.kill(job, signal.SIGTERM); os.kill(job, signal.SIGCONT)\nwhile True: time.sleep(0.01)');
  expect(stopped.stderr).toContain('KeyboardInterrupt');
  expect((await run('job > 1')).stdout).toBe('True\n');
});

test('stopping a Python job ends what that job started and nothing else, even if it was the first', async () => {
  const { host, fleet } = await fleetOnHost();
  const session = await fleet.openSession();
  async function startAndStop(before: string) {
    const { hold, started, ended } = beacon(host.path);
    const child = `subprocess.Popen(${JSON.stringify(`${hold}; sleep 900`)}, shell=True, start_new_session=True)`;
    const job = await session.submit({
      python: `import subprocess, time\n${before}\n${child}\ntime.sleep(900)`,
      context: 'a',
    });
    expect(await Promise.race([started, job.result()])).toBeUndefined();
    const [stopped] = await Promise.all([job.cancel(), ended]);
    expect(stopped.stderr).not.toContain('variables are lost');
  }
  await startAndStop('x = 1');
  await session.run({ python: 'server = subprocess.Popen(["sleep", "900"])', context: 'a' });
  await startAndStop('x += 1');
  const python = 'import asyncio\nawait asyncio.sleep(0, (x, server.poll()))';
  expect((await session.run({ python, context: 'a' })).stdout).toBe('(2, None)\n');
});

test('stopping a Python job also ends a process that is started at that very moment', async () => {
  const session = await (await localFleet()).openSession();
  // Each shell starts its successor and then ends the last one's sleep, so a list of them is soon out of date.
  const busy = 'sleep 900 & echo busy; while :; do old=$!; sleep 900 & kill -9 $old; wait $old 2>&-; done';
  const python = `import subprocess\nshell = subprocess.Popen(${JSON.stringify(busy)}, shell=True)\nshell.wait()`;
  for (let round = 0; round < 10; round++) {
    const job = await session.spawn({ python, context: 'a' });
    await watching(job)(/busy/);
    await job.cancel();
  }
  const left = await session.run({ shell: "grep -ls '(sleep) S' /proc/[0-9]*/stat" });
  expect([left.stdout, left.stderr]).toEqual(['', '']);
});

test('a Python job is interrupted in its main thread, whatever other threads there are', async () => {
  const session = await (await localFleet()).openSession();
  const run = (python: string) => session.run({ python, context: 'a' });
  await run(
    'import threading, time\nfor x in range(8): threading.Thread(target=time.sleep, args=[900], daemon=True).start()',
  );
  for (let round = 0; round < 5; round++) {
    const job = await session.spawn({ python: 'print("asleep", flush=True); time.sleep(900)', context: 'a' });
    await watching(job)(/asleep/);
    await job.kill('SIGTERM');
    await job.result();
    expect((await run('x')).stdout).toBe('7\n');
  }
});

test('a Python job is interrupted again if Python drops the first interruption', async () => {
  const session = await (await localFleet()).openSession();
  // An exception in a destructor is printed and ignored.
  const slowToGo = 'class Slow:\n def __del__(self): print("going", flush=True); time.sleep(900)';
  const job = await session.spawn({ python: `import time\nx = 1\n${slowToGo}\nSlow()\ntime.sleep(900)`, context: 'a' });
  await watching(job)(/going/);
  await job.kill('SIGTERM');
  expect((await job.result()).stderr).toMatch(/ignored.*KeyboardInterrupt.*KeyboardInterrupt\n$/s);
  expect((await session.run({ python: 'x', context: 'a' })).stdout).toBe('1\n');
});

test.each([0, 5000])('Python that cannot be interrupted ends with its job, with a grace of %i ms', async (graceMs) => {
  const { host, fleet } = await fleetOnHost();
  const session = await fleet.openSession();
  const { hold, started, ended } = beacon(host.path);
  await session.run({ python: 'x = 1', context: 'a' });
  const python = `import signal, subprocess\nsignal.signal(2, signal.SIG_IGN)\nsubprocess.run(${JSON.stringify(`${hold}; sleep 900`)}, shell=True)\nsignal.pause()`;
  const job = await session.submit({ python, context: 'a', limits: { graceMs } });
  await started;
  await Promise.all([job.cancel(), ended]);
  expect((await session.run({ python: 'x', context: 'a' })).stderr).toContain('NameError');
});

test("Python that takes more than the session's memory says so, and the next job has a new interpreter", async () => {
  const fleet = await localFleet();
  const session = await fleet.openSession({ limits: { memoryBytes: '64m' } });
  const result = await session.run({ python: 'x = b"a" * 200_000_000', context: 'a' });
  expect(result).toMatchObject({ outcome: 'memory_limit', stderr: expect.stringContaining('variables are lost') });
  expect((await session.run({ python: '1 + 1', context: 'a' })).stdout).toBe('2\n');
});
