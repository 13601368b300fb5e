import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { MIB } from '@execfleet/protocol';
import { cgroupsHolding, descendantsOf } from '../../../support/host/host-traces.ts';
import { beacon } from '../../../support/servers/beacon.ts';
import { assertOutcome, conforms } from '../../harness.ts';

const hog = (mebibytes: number) => `head -c ${mebibytes}M /dev/zero | tail >/dev/null`;
const SPIN = 'while :; do :; done';

conforms(
  'a job past its memory limit is killed, and reported as such',
  async ({ run }) => {
    const { outcome, exitCode, stdout, usage } = await run({
      shell: `echo before; ${hog(128)}`,
      limits: { memoryBytes: '16m' },
    });
    assert.deepEqual([outcome, exitCode, stdout.text], ['memory_limit', null, 'before\n']);
    assert.ok(usage.peakMemoryBytes > 14 * MIB && usage.peakMemoryBytes < 18 * MIB, `peak ${usage.peakMemoryBytes}`);
  },
  'memory',
);

conforms(
  'a memory kill of one child ends the whole job, whatever its parent does next',
  async ({ run }) => {
    for (const next of ['exit 0', 'sleep 900']) {
      assert.equal(
        (await run({ shell: `${hog(128)}; ${next}`, limits: { memoryBytes: '16m' } })).outcome,
        'memory_limit',
      );
    }
  },
  'memory',
);

conforms(
  'files in scratch space count as memory',
  async ({ run }) => {
    const ended = await run({
      shell: 'head -c 48M /dev/zero > f',
      limits: { memoryBytes: '16m', scratchBytes: '64m' },
    });
    assert.equal(ended.outcome, 'memory_limit');
  },
  'memory',
);

conforms(
  'usage figures belong to the job alone, not to the one before it',
  async ({ run }) => {
    const large = await run({ shell: hog(24) });
    const small = await run({ shell: 'sleep 0.2' });
    assert.ok(large.usage.peakMemoryBytes >= 24 * MIB, `peak ${large.usage.peakMemoryBytes}`);
    assert.ok(
      small.usage.peakMemoryBytes > 0 && small.usage.peakMemoryBytes < 16 * MIB,
      `peak ${small.usage.peakMemoryBytes}`,
    );
    assert.ok(small.usage.wallMs >= 200 && small.usage.cpuMs < small.usage.wallMs);
  },
  'memory',
);

conforms(
  'the cgroup has its limits and no swap before the job runs',
  async ({ run, writable }) => {
    const { wait, started, release } = beacon(writable);
    const running = run({ shell: wait, limits: { memoryBytes: '48m', processes: 17, cpus: 0.5 } }, { withHost: true });
    await started;
    const read = (file: string) => (existsSync(file) ? readFileSync(file, 'utf8').trim() : undefined);
    const groups = cgroupsHolding(descendantsOf(process.pid).find(({ name }) => name === 'sh')?.pid);
    const setting = (...names: string[]) =>
      names.flatMap((name) => groups.flatMap((group) => read(`${group}/${name}`) ?? []))[0];
    const found = [
      setting('memory.max', 'memory.limit_in_bytes'),
      setting('memory.swap.max', 'memory.swappiness'),
      setting('pids.max'),
      setting('cpu.max', 'cpu.cfs_quota_us')?.split(' ')[0],
    ];
    release();
    await running;
    assert.deepEqual(found, [String(48 * MIB), '0', '17', '50000']);
  },
  'memory',
  'cpu',
  'pids',
  'native',
);

conforms('the kernel is told to kill jobs first when the host runs out of memory', async ({ output }) => {
  assert.equal(await output('cat /proc/self/oom_score_adj'), '1000\n');
});

conforms('a CPU limit is told from a timeout', async ({ run }) => {
  const { outcome, usage } = await run({ shell: SPIN, limits: { cpuMs: 1000 } });
  assert.equal(outcome, 'cpu_limit');
  assert.ok(usage.cpuMs >= 1000, `${usage.cpuMs} ms`);
});

conforms(
  'CPU time is summed over all processes, while the main one sleeps',
  async ({ run, slowdown }) => {
    const { outcome, usage } = await run({
      shell: `(${SPIN}) & (${SPIN}) & sleep 900`,
      limits: { cpuMs: 300 * slowdown },
    });
    assert.equal(outcome, 'cpu_limit');
    assert.ok(usage.cpuMs >= 300 * slowdown);
  },
  'cpu',
);

conforms('sleeping uses no CPU time', async ({ run, slowdown }) => {
  assertOutcome(await run({ shell: `sleep ${0.3 * slowdown}`, limits: { cpuMs: 200 * slowdown } }), 'exited', 0);
});

conforms(
  'a share of a core is all that a busy job gets',
  async ({ run }) => {
    const { usage } = await run({ shell: SPIN, limits: { cpus: 0.1, cpuMs: 200 } });
    assert.ok(usage.wallMs >= 1500, `200 ms of CPU at a tenth of a core took ${usage.wallMs} ms`);
  },
  'cpu',
);

conforms(
  'the process limit holds exactly, and counts threads',
  async ({ output }) => {
    const start = {
      fork: 'os.fork() or (time.sleep(900), os._exit(0))',
      thread: 'threading.Thread(target=time.sleep, args=[900], daemon=True).start()',
    };
    for (const one of Object.values(start)) {
      const python = `import os, threading, time\nfor n in range(30):\n  try: ${one}\n  except (OSError, RuntimeError): break\nprint(n)`;
      assert.equal(await output({ python, limits: { processes: 6 } }), '5\n');
    }
  },
  'python3',
);

conforms('the file size limit holds', async ({ output }) => {
  const shell = 'head -c 200000 /dev/zero > /tmp/f; wc -c < /tmp/f';
  assert.equal(await output({ shell, limits: { fileBytes: 65_536 } }), '65536\n');
});

conforms('rlimits are set, and the job cannot raise them', async ({ output }) => {
  const limits = await output({ shell: 'ulimit -n 41 2>/dev/null; cat /proc/self/limits', limits: { openFiles: 40 } });
  assert.match(limits, /open files\s+40\s+40 /);
  assert.match(limits, /file size\s+67108864\s+67108864 /);
  assert.match(limits, /core file size\s+[01]\s+[01] /);
  assert.match(limits, /cpu time\s+\d+\s+\d+ /);
  assert.match(limits, /address space\s+unlimited/);
});

conforms('the stack is 8 MiB and can be raised, unless it has a limit', async ({ output }) => {
  const shell = 'ulimit -s; ulimit -s unlimited 2>/dev/null; ulimit -s';
  assert.equal(await output(shell), '8192\nunlimited\n');
  assert.equal(await output({ shell, limits: { stackBytes: '64m' } }), '65536\n65536\n');
  assert.equal(await output(shell, { claims: { limits: { stackBytes: MIB } } }), '1024\n1024\n');
});

conforms(
  'a job is told of as many cores as it may keep busy, and is not pinned to them',
  async ({ output }) => {
    const python = `import os; print(os.cpu_count(), os.environ['GOMAXPROCS'], len(os.sched_getaffinity(0)))`;
    const cores = Number(execFileSync('nproc'));
    for (const cpus of [0.5, 1, 1.5, 8, 1]) {
      const told = Math.min(Math.ceil(cpus), availableParallelism());
      assert.equal(await output({ python, limits: { cpus } }), `${told} ${told} ${cores}\n`);
    }
  },
  'python3',
  'native',
);

conforms('asking for the 2 TiB file that .NET wants is an error, and any other size a signal', async ({ output }) => {
  assert.equal(await output('for size in 2T 1T 2049G 1k; do truncate -s $size f; echo $?; done'), '1\n153\n153\n0\n');
});

conforms('each scratch directory is capped, in bytes and in files', async ({ output }) => {
  for (const directory of ['/workspace', '/tmp', '/dev/shm']) {
    const shell = `cd ${directory}; head -c 1M /dev/zero > f; wc -c < f; seq 500 | xargs touch 2>&1 | grep -c -m1 'No space'`;
    assert.equal(await output({ shell, limits: { scratchBytes: '64k' } }), '65536\n1\n');
  }
});

conforms(
  'a job can read its limits where runtimes look for them, but not change them',
  async ({ output }) => {
    const shell =
      'cd /sys/fs/cgroup; for f in memory.max memory/memory.limit_in_bytes; do test -e $f && ! echo 1G > $f && cat $f; done; true';
    assert.equal(await output({ shell, limits: { memoryBytes: '48m' } }), `${48 * MIB}\n`);
  },
  'memory',
);

conforms(
  "Node sizes its heap for the job's memory, and not the host's",
  async ({ output }) => {
    const heapLimit = Number(await output({ argv: ['node', '-p', 'v8.getHeapStatistics().heap_size_limit'] }));
    assert.ok(heapLimit <= 512 * MIB, `${heapLimit}`);
  },
  'memory',
  'node',
);
