import assert from 'node:assert/strict';
import { assertOutcome, conforms } from '../../harness.ts';

const FORK_UNTIL_REFUSED = `import os, time
for n in range(30):
  try: os.fork() or (time.sleep(900), os._exit(0))
  except OSError: break
`;

conforms(
  'limitsHit has refused forks, also when the job then hangs',
  async ({ run, slowdown }) => {
    const ended = await run({ python: FORK_UNTIL_REFUSED, limits: { processes: 6 } });
    assertOutcome(ended, 'exited', 0);
    assert.deepEqual([ended.limitsHit, ended.backgroundKilled], [['processes'], 5]);

    const limits = { processes: 6, timeoutMs: 700 * slowdown };
    const hung = await run({ python: `${FORK_UNTIL_REFUSED}time.sleep(900)`, limits });
    assert.deepEqual([hung.outcome, hung.limitsHit, hung.backgroundKilled], ['timed_out', ['processes'], undefined]);
  },
  'python3',
);

conforms(
  'limitsHit has a fork that was refused long before the end, and not a limit that was only used up',
  async ({ run }) => {
    const limits = { processes: 2 };
    assert.deepEqual((await run({ shell: "sh -c '/bin/true; :'; echo on", limits })).limitsHit, ['processes']);
    assert.equal((await run({ shell: '/bin/true; echo on', limits })).limitsHit, undefined);
  },
  'pids',
);

conforms('limitsHit has scratch space that was full, even for a while', async ({ run, slowdown }) => {
  const limits = { scratchBytes: '64k' };
  for (const shell of [
    ...['/workspace', '/tmp', '/dev/shm'].map((directory) => `head -c 1M /dev/zero > ${directory}/f`),
    `head -c 1M /dev/zero > f; sleep ${0.1 * slowdown}; rm f`,
  ])
    assert.deepEqual((await run({ shell, limits })).limitsHit, ['scratchBytes'], shell);
  assert.equal((await run({ shell: 'head -c 60k /dev/zero > f', limits })).limitsHit, undefined);
});

conforms(
  'limitsHit has scratch space that is out of files',
  async ({ run }) => {
    const { limitsHit } = await run({ shell: 'seq 500 | xargs touch', limits: { scratchBytes: '64k' } });
    assert.deepEqual(limitsHit, ['scratchBytes']);
  },
  'native',
);

conforms('limitsHit has a file that was stopped at its limit, whoever wrote it', async ({ run, newWorkspace }) => {
  const limits = { fileBytes: 65_536 };
  const workspace = newWorkspace();
  const child = 'mkdir -p a/b; head -c 1M /dev/zero > a/b/f; echo on';
  for (const [shell, options] of [
    [child, {}],
    [child, { workspace }],
    // As Python and Node do.
    [`trap '' XFSZ; cd /tmp; ${child}`, {}],
    ['exec > f; rm f; exec head -c 1M /dev/zero', {}],
    ['truncate -s 1M f; exit $?', {}],
  ] as const)
    assert.deepEqual((await run({ shell, limits }, options)).limitsHit, ['fileBytes'], shell);

  assert.equal((await run({ shell: 'head -c 65535 /dev/zero | tee f > g', limits })).limitsHit, undefined);
  assert.equal((await run({ shell: 'true', files: { f: 'x'.repeat(65_536) }, limits })).limitsHit, undefined);
  // An earlier job's file is not this one's doing.
  await run({ shell: 'sleep 0.02' });
  assert.equal((await run({ shell: 'chmod -R u+w .', limits }, { workspace })).limitsHit, undefined);
});

conforms(
  'limitsHit has open files, if a job hangs with all of them in use',
  async ({ run }) => {
    const hangWith = async (count: number) => {
      const python = `import os, time\ntry: [os.dup(0) for _ in range(${count})]\nexcept OSError: pass\nos.dup2(0, 31)\nos.write(1, b'stuck')\ntime.sleep(900)`;
      const cancel = new AbortController();
      const options = { signal: cancel.signal, hooks: { onOutput: () => cancel.abort() } };
      return (await run({ python, limits: { openFiles: 32, graceMs: 0 } }, options)).limitsHit;
    };
    assert.deepEqual(await Promise.all([hangWith(100), hangWith(10)]), [['openFiles'], undefined]);
  },
  'python3',
);

conforms(
  'limitsHit has the share of cores only if that may be why the job timed out',
  async ({ run, slowdown }) => {
    const [throttled, finished] = await Promise.all([
      run({ shell: 'while :; do :; done', limits: { cpus: 0.1, timeoutMs: 600 * slowdown } }),
      run({ shell: 'head -c 8M /dev/zero | sha256sum', limits: { cpus: 0.1 } }),
    ]);
    assert.deepEqual([throttled.outcome, throttled.limitsHit], ['timed_out', ['cpus']]);
    assert.deepEqual([finished.outcome, finished.limitsHit], ['exited', undefined]);
  },
  'cpu',
);

conforms(
  'limitsHit has memory only if the outcome names something else',
  async ({ run, slowdown }) => {
    const hog = 'head -c 128M /dev/zero | tail';
    const limits = { memoryBytes: '16m', cpus: 8, graceMs: 5000 };
    const killed = await run({ shell: hog, limits });
    assert.deepEqual([killed.outcome, killed.limitsHit], ['memory_limit', undefined]);
    const late = await run({
      shell: `trap '${hog}' TERM; sleep 900 & wait`,
      limits: { ...limits, timeoutMs: 200 * slowdown },
    });
    assert.deepEqual([late.outcome, late.limitsHit], ['timed_out', ['memoryBytes']]);
  },
  'memory',
  'native',
);

conforms('limitsHit has CPU time that was used up when something else ended the job', async ({ run, slowdown }) => {
  const ticks = `read -r ${'_ '.repeat(13)} user system _ < /proc/$$/stat; [ $((user + system)) -gt ${51 * slowdown} ]`;
  const { outcome, limitsHit } = await run(
    {
      shell: `trap 'until ${ticks}; do :; done' TERM; sleep 900 & wait`,
      // The timeout is the shorter, so that it comes first however much the shell's start costs.
      limits: { cpus: 8, cpuMs: 500 * slowdown, timeoutMs: 400 * slowdown, graceMs: 60_000 },
    },
    { policy: { ceilings: { graceMs: 60_000 } } },
  );
  assert.deepEqual([outcome, limitsHit], ['timed_out', ['cpuMs']]);
});

conforms('backgroundKilled counts what the main process left running', async ({ run }) => {
  for (const [shell, count] of [
    ['sleep 900 &', 1],
    ['setsid sleep 900 & (sleep 900 &); sleep 900 | cat & exit 3', 4],
    ['while :; do :; done &', 1],
  ] as const) {
    const { outcome, backgroundKilled, limitsHit } = await run({ shell });
    assert.deepEqual([outcome, backgroundKilled, limitsHit], ['exited', count, undefined], shell);
  }
});

conforms(
  'backgroundKilled and limitsHit are absent for ordinary pipelines, and helpers that end with the job',
  async ({ run, slowdown }) => {
    const scripts = [
      'yes | head -n 1',
      'sleep 0.01 & wait',
      'sleep 900 & kill $!',
      'sleep 900 & kill -9 $!',
      'true & exec sleep 0.02',
      'cat <(echo a) > >(cat)',
      'exec > >(tee log); echo a',
    ];
    // The time that helpers get to end does not stretch for an emulated machine.
    for (const script of slowdown > 1 ? scripts.slice(0, 2) : scripts) {
      const { exitCode, backgroundKilled, limitsHit } = await run({ argv: ['bash', '-c', script] });
      assert.deepEqual([exitCode, backgroundKilled, limitsHit], [0, undefined, undefined], script);
    }
  },
  'bash',
);
