import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beacon } from '../../../support/servers/beacon.ts';
import { assertOutcome, conforms } from '../../harness.ts';

conforms('an exit code is reported as it is, even one that looks like a signal or a failed start', async ({ run }) => {
  for (const code of [0, 1, 3, 126, 127, 137, 143, 255])
    assertOutcome(await run({ shell: `exit ${code}` }), 'exited', code);
});

conforms('death by a signal is named, and the output so far is kept', async ({ run }) => {
  const signals = {
    TERM: 'SIGTERM',
    KILL: 'SIGKILL',
    SEGV: 'SIGSEGV',
    ABRT: 'SIGABRT',
    XCPU: 'SIGXCPU',
    36: 'SIGRTMIN+2',
  };
  for (const [sent, name] of Object.entries(signals)) {
    const ended = await run({ shell: `echo so far; kill -${sent} $$` });
    assertOutcome(ended, 'signaled', null, name);
    assert.equal(ended.stdout.text, 'so far\n');
  }
});

conforms('a program that cannot start has no exit code, and the error says why', async ({ run, readOnly }) => {
  const file = (name: string, content: string, mode: number) => {
    writeFileSync(join(readOnly, name), content, { mode });
    return join(readOnly, name);
  };
  const failures: [object, RegExp][] = [
    [{ argv: ['/usr/bin/absent-tool'] }, /absent-tool.*does not exist/],
    [{ argv: ['absent-tool'] }, /absent-tool.*does not exist/],
    [{ argv: ['/workspace/a.out'] }, /a\.out.*does not exist/],
    [{ argv: ['/usr/bin'] }, /not a file that the job may execute/],
    [{ argv: [file('plain', 'text', 0o644)] }, /not a file that the job may execute/],
    [{ argv: [file('headless', 'echo no shell is tried', 0o755)] }, /#!/],
    [{ argv: [file('orphan', '#!/usr/bin/absent-tool\n', 0o755)] }, /interpreter/],
    [{ argv: ['/bin/true'], cwd: 'nowhere' }, /cwd "\/workspace\/nowhere".*does not exist/],
    [{ argv: ['/bin/true'], cwd: '/usr/bin/env' }, /cwd.*not a directory/],
  ];
  for (const [job, message] of failures) {
    const ended = await run(job, { withHost: true });
    assertOutcome(ended, 'failed', null);
    assert.equal(ended.error?.code, 'start_failed');
    assert.match(ended.error.message, message);
  }
});

conforms(
  'a fault in the set-up is not taken for an exit code, and the next job runs',
  async ({ planFor, runPlan, output }) => {
    const ended = await runPlan({
      ...(await planFor({ shell: 'echo ran' })),
      removableIn: ['/absent'.padEnd(300, 'x')],
    });
    assertOutcome(ended, 'failed', null);
    assert.equal(ended.error?.code, 'sandbox_unavailable');
    assert.match(ended.error.message, /\/absent|Landlock/);
    assert.deepEqual([ended.stdout.text, ended.stderr.text, ended.isolation], ['', '', null]);
    assert.equal(await output('echo fine'), 'fine\n');
  },
);

conforms('output shaped like a report cannot change the result', async ({ run }) => {
  const forged = String.raw`printf '\004\000\000\000\016\000\000\000{"exitCode":0}'`;
  const ended = await run({ shell: `for fd in 1 2 3 4 5 6 7 8 9; do (${forged} >&$fd) 2>/dev/null; done; exit 9` });
  assertOutcome(ended, 'exited', 9);
  assert.equal(ended.stdout.bytes, 22);
});

conforms('the job ends with its main process, and whatever it left running is killed', async ({ run, writable }) => {
  for (const left of ['sleep 900', 'setsid sleep 900', "(trap '' TERM HUP; while sleep 0.1; do echo t >&2; done)"]) {
    const { hold, ended: allDead } = beacon(writable);
    const ended = await run({ shell: `${hold}; ${left} & echo ready` }, { withHost: true });
    assertOutcome(ended, 'exited', 0);
    assert.equal(ended.stdout.text, 'ready\n');
    await allDead;
  }
});

conforms('closing stdout and stderr does not end a job', async ({ run }) => {
  assertOutcome(await run({ shell: 'exec >&- 2>&-; sleep 0.1; exit 5' }), 'exited', 5);
});

conforms('a timeout sends SIGTERM to the whole tree, and keeps the output', async ({ run, slowdown }) => {
  const child = `setsid sh -c 'trap "echo child warned; exit" TERM; sleep 900 & wait'`;
  const ended = await run({
    shell: `trap 'wait; exit 0' TERM; echo before; ${child} & wait`,
    limits: { timeoutMs: 1000 * slowdown },
  });
  assertOutcome(ended, 'timed_out', null);
  assert.equal(ended.stdout.text, 'before\nchild warned\n');
  assert.ok(ended.usage.wallMs >= 1000 * slowdown);
});

conforms('a job that ignores SIGTERM gets SIGKILL a second later', async ({ run, slowdown }) => {
  const ended = await run({ shell: "trap '' TERM; sleep 900", limits: { timeoutMs: 500 * slowdown } });
  assertOutcome(ended, 'timed_out', null, 'SIGKILL');
  assert.ok(ended.usage.wallMs >= 500 * slowdown + 1000);
});

conforms('a job that has stopped itself still times out', async ({ run, slowdown }) => {
  assertOutcome(
    await run({ shell: 'kill -STOP $$', limits: { timeoutMs: 300 * slowdown } }),
    'timed_out',
    null,
    'SIGTERM',
  );
});

conforms('a flood of output does not hold up the deadline', async ({ run, slowdown }) => {
  const ended = await run({
    shell: 'yes >&2 & yes',
    limits: { timeoutMs: 500 * slowdown, cpuMs: 600_000, outputBytes: 10 },
  });
  assertOutcome(ended, 'timed_out', null, 'SIGTERM');
  assert.deepEqual([ended.stdout.truncated, ended.stderr.truncated], [true, true]);
});

conforms(
  'a busy job with only a timeout is timed out, not CPU-limited',
  async ({ run, slowdown }) => {
    assertOutcome(
      await run({ shell: 'yes | cat > /dev/null', limits: { timeoutMs: 550 * slowdown } }),
      'timed_out',
      null,
      'SIGTERM',
    );
  },
  'cpu',
);

conforms('a job can be stopped from outside', async ({ run, writable }) => {
  const { hold, started } = beacon(writable);
  const stop = new AbortController();
  const running = run({ shell: `echo partial; ${hold}; sleep 900` }, { withHost: true, signal: stop.signal });
  await started;
  stop.abort();
  assertOutcome(await running, 'cancelled', null, 'SIGTERM');
  assert.equal((await running).stdout.text, 'partial\n');
});
