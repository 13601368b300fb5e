import assert from 'node:assert/strict';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { Lease, monotonicUs, openNativeSandbox } from '@execfleet/sandbox';
import {
  cgroupsHolding,
  cgroupsOf,
  descendantsOf,
  eventually,
  hostProcesses,
  isLauncher,
  mountPoints,
  stillAlive,
} from '../../../support/host/host-traces.ts';
import { beacon } from '../../../support/servers/beacon.ts';
import { assertOutcome, conforms, NO_AUDIT } from '../../harness.ts';

conforms(
  'a sandbox ends by itself when its lease runs out, while the worker is frozen',
  async ({ run, writable, slowdown, processes }) => {
    const { hold, started } = beacon(writable);
    const lease = new Lease(1000 * slowdown);
    const running = run({ shell: `trap '' TERM; echo partial; ${hold}; sleep 900` }, { withHost: true, lease });
    await started;
    const job = processes().filter(({ name }) => name === 'sh');
    assert.ok(job.length > 0);
    // Blocks the event loop, so that nothing in the worker can be what ends the job.
    const frozen = new Int32Array(new SharedArrayBuffer(4));
    const giveUpAt = lease.endsAtUs + 30e6;
    while (stillAlive(job).length > 0 && monotonicUs() < giveUpAt) Atomics.wait(frozen, 0, 0, 20);
    assert.deepEqual(stillAlive(job), []);
    assertOutcome(await running, 'worker_lost', null, 'SIGKILL');
    assert.equal((await running).stdout.text, 'partial\n');
  },
);

conforms('a renewed lease lets the job go on', async ({ run, writable, slowdown }) => {
  const { hold, started } = beacon(writable);
  const lease = new Lease(1000 * slowdown);
  const running = run({ shell: `${hold}; sleep ${1.2 * slowdown}` }, { withHost: true, lease });
  await started;
  lease.renew(monotonicUs() + 600e6);
  assertOutcome(await running, 'exited', 0);
});

conforms('a job whose lease has already run out does not start', async ({ run }) => {
  const ended = await run({ shell: 'echo ran' }, { lease: new Lease(0) });
  assert.deepEqual([ended.outcome, ended.stdout.text], ['worker_lost', '']);
});

conforms(
  'if its launcher or its init is killed, the job dies, is reported as failed, and leaves no cgroup',
  async ({ run, output, writable }) => {
    for (const generations of [1, 2]) {
      const { hold, started, ended: allDead } = beacon(writable);
      const running = run({ shell: `${hold}; sleep 900` }, { withHost: true });
      await started;
      const all = descendantsOf(process.pid);
      let victim = all.find(
        ({ name, parent }) => name === 'sh' && all.some((each) => each.pid === parent && isLauncher(each)),
      );
      const cgroups = cgroupsHolding(victim?.pid);
      for (let up = 0; up < generations; up++) victim = all.find(({ pid }) => pid === victim?.parent);
      assert.ok(victim && isLauncher(victim));
      process.kill(victim.pid, 'SIGKILL');

      assertOutcome(await running, 'failed', null);
      assert.equal((await running).error?.code, 'sandbox_unavailable');
      await allDead;
      assert.deepEqual(
        cgroups.filter((path) => existsSync(path)),
        [],
      );
      assert.equal(await output('echo next'), 'next\n');
    }
  },
  'native',
);

conforms(
  "an idle sandbox keeps no job's cgroup or process, but only an init and empty cgroups for the next",
  async ({ run, writable }) => {
    const { hold, started } = beacon(writable);
    const stop = new AbortController();
    const running = run({ shell: `${hold}; sleep 900` }, { withHost: true, signal: stop.signal });
    await started;
    const shell = descendantsOf(process.pid).find(({ name }) => name === 'sh');
    assert.ok(shell);
    const inodesOf = (paths: string[]) => paths.map((path) => statSync(path, { throwIfNoEntry: false })?.ino);
    const its = cgroupsHolding(shell.pid);
    const inodes = inodesOf(its);
    stop.abort();
    await running;
    await eventually(() => {
      assert.ok(inodesOf(its).every((inode, at) => inode !== inodes[at]));
      for (const cgroup of cgroupsOf(process.pid)) assert.equal(readFileSync(`${cgroup}/cgroup.procs`, 'utf8'), '');
      const inits = descendantsOf(process.pid).filter((each) => isLauncher(each) && each.parent !== process.pid);
      assert.ok(inits.every(({ pid }) => pid !== shell.parent && descendantsOf(pid).length === 0));
    });
  },
  'native',
);

conforms(
  'a launcher that dies between jobs is reported, and replaced',
  async ({ config, planFor }) => {
    const before = hostProcesses().map(({ pid }) => pid);
    const reasons: string[] = [];
    const sandbox = await openNativeSandbox({ ...config, onIdleFault: (reason) => reasons.push(reason) });
    const launcher = hostProcesses().find(({ pid, parent }) => parent === process.pid && !before.includes(pid));
    assert.ok(launcher);
    process.kill(launcher.pid, 'SIGKILL');
    await eventually(() => assert.match(reasons.join(), /SIGKILL/));
    assertOutcome(await sandbox.run(await planFor({ shell: ':' }), new Lease(600_000), NO_AUDIT), 'exited', 0);
    await sandbox.close();
    assert.equal(reasons.length, 1);
  },
  'native',
);

conforms(
  'closing ends running jobs, and leaves no process, cgroup or mount',
  async ({ config, planFor, writable }) => {
    const before = { processes: hostProcesses().map(({ pid }) => pid), mounts: mountPoints() };
    const sandbox = await openNativeSandbox(config);
    const { hold, started } = beacon(writable);
    const running = sandbox.run(
      await planFor({ shell: `setsid sleep 900 & ${hold}; wait` }, { withHost: true }),
      new Lease(600_000),
      NO_AUDIT,
    );
    await started;
    const launchers = hostProcesses().filter(
      ({ pid, parent }) => parent === process.pid && !before.processes.includes(pid),
    );
    const its = launchers.flatMap((launcher) => [launcher, ...descendantsOf(launcher.pid)]);
    const cgroups = cgroupsHolding(its.find(({ name }) => name === 'sh')?.pid);
    assert.ok(its.length >= 4);
    await sandbox.close();

    assertOutcome(await running, 'failed', null);
    assert.deepEqual(stillAlive(its), []);
    assert.deepEqual(
      cgroups.filter((path) => existsSync(path)),
      [],
    );
    assert.deepEqual(mountPoints(), before.mounts);
  },
  'native',
);

conforms(
  'the start-up probe accepts nothing less than every layer, unless told to',
  async ({ config, sandbox }) => {
    const strict = openNativeSandbox({ ...config, allowMissingCgroup: false });
    if (sandbox.isolation.controllers.length === 3) {
      assert.deepEqual((await strict).warnings, []);
      await (await strict).close();
    } else {
      await assert.rejects(strict, { code: 'sandbox_unavailable', message: /Delegate=yes.*--allow-missing cgroup/ });
      assert.match(sandbox.warnings.join(), /no cgroup can limit/);
    }
    await assert.rejects(openNativeSandbox({ ...config, launcherPath: '/absent' }), {
      code: 'sandbox_unavailable',
      message: /npm run build/,
    });
  },
  'native',
);
