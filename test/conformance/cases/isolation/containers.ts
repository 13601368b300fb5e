// Cases for the docker back end alone. Some replace cases that inspect the native back end's internals.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DEFAULT_GRANTS } from '@execfleet/policy';
import { Lease, openSandbox } from '@execfleet/sandbox';
import { newOwnedName } from '../../../../packages/sandbox/src/native/owner-name.ts';
import { descendantsOf, eventually, isLauncher } from '../../../support/host/host-traces.ts';
import { beacon } from '../../../support/servers/beacon.ts';
import { assertOutcome, conforms, type Harness, NO_AUDIT, sharedDirectory } from '../../harness.ts';

const withGrants = (...more: object[]) => ({ claims: { fs: [...DEFAULT_GRANTS, ...more] } });

function containersOf({ backEnd }: Harness, pid: number | undefined): string[] {
  const names = execFileSync(backEnd.engine ?? '', ['ps', '--all', '--format={{.Names}}'], { encoding: 'utf8' });
  return names.split('\n').filter((name) => name.startsWith(`execfleet-${pid}-`));
}

conforms(
  'a container has its limits and no swap, and the result names its image',
  async ({ run }) => {
    const shell = 'cd /sys/fs/cgroup; cat memory.max memory.swap.max pids.max cpu.max';
    const { stdout, isolation } = await run({ shell, limits: { memoryBytes: '48m', processes: 17, cpus: 0.5 } });
    assert.equal(stdout.text, '50331648\n0\n18\n50000 100000\n');
    assert.match(isolation?.image ?? '', /^sha256:[\da-f]{64}$/);
  },
  'docker',
);

conforms(
  'no container outlives a worker that is killed, with the commands that it started or without',
  async (harness) => {
    for (const withChildren of [false, true]) {
      const { hold, started, ended } = beacon(harness.writable);
      const plan = await harness.planFor({ shell: `trap '' TERM HUP; ${hold}; sleep 9000` }, { withHost: true });
      const worker = spawn(
        process.execPath,
        [process.argv[1], '--hold', JSON.stringify([harness.backEnd, harness.config, plan])],
        { stdio: 'inherit' },
      );
      await started;
      assert.notDeepEqual(containersOf(harness, worker.pid), []);
      const children = withChildren ? descendantsOf(worker.pid).filter(({ parent }) => parent === worker.pid) : [];
      // So that it cannot clear up after them.
      worker.kill('SIGSTOP');
      for (const { pid } of [...children, worker]) process.kill(pid, 'SIGKILL');
      await ended;
      await eventually(() => assert.deepEqual(containersOf(harness, worker.pid), []), 10_000 * harness.slowdown);
    }
  },
  'docker',
);

/** The worker process that the case above kills. Its lease is far longer than the case may take. */
export async function holdJob(json: string): Promise<void> {
  const [backEnd, config, plan] = JSON.parse(json);
  await (await openSandbox(backEnd, config)).run(plan, new Lease(36e6), NO_AUDIT);
}

conforms(
  'a container that a dead worker never started is removed by the next worker',
  async (harness) => {
    const name = newOwnedName().replace(/\d+-\d+/, '1-987654321');
    execFileSync(harness.backEnd.engine, [
      'create',
      '--label=execfleet',
      '--network=none',
      `--name=${name}`,
      harness.sandbox.isolation.image,
      '/bin/true',
    ]);
    assert.deepEqual(containersOf(harness, 1), [name]);
    await (await harness.open()).close();
    assert.deepEqual(containersOf(harness, 1), []);
  },
  'docker',
);

conforms(
  "if a container's init is killed, the job is reported as failed; closing ends the rest, and leaves no container",
  async ({ openAnother }) => {
    const harness = await openAnother();
    async function begin() {
      const { hold, started } = beacon(harness.writable);
      const running = harness.run({ shell: `${hold}; sleep 900` }, { withHost: true });
      await started;
      return { running };
    }
    const first = await begin();
    const all = harness.processes();
    const init = all.find((each) => isLauncher(each) && all.some(({ parent }) => parent === each.pid));
    process.kill(init.pid, 'SIGKILL');
    assertOutcome(await first.running, 'failed', null);

    const second = await begin();
    await harness.close();
    assertOutcome(await second.running, 'failed', null);
    assert.deepEqual(
      harness.processes().filter(({ name }) => name === 'sleep'),
      [],
    );
    await eventually(() => assert.deepEqual(containersOf(harness, process.pid), []), 10_000 * harness.slowdown);
  },
  'docker',
);

conforms(
  'a part of a mount can be granted, but not one that is swapped for a link as the engine mounts it',
  async ({ backEnd, config, planFor, output, base, writable, readOnly }) => {
    const [mine, outside] = [sharedDirectory(writable, 'mine'), sharedDirectory(base, 'beyond')];
    const options = withGrants({ prefix: mine, mode: 'rw' });
    assert.equal(await output(`touch ${mine}/f; ls ${writable}`, options), 'mine\n');

    const engine = join(readOnly, 'swapping-engine');
    const swap = `case "$*" in *${mine}*) mv ${mine} ${mine}.moved; ln -s ${outside} ${mine};; esac`;
    writeFileSync(engine, `#!/bin/sh\n${swap}\nexec ${backEnd.engine} "$@"\n`, { mode: 0o755 });
    const sandbox = await openSandbox({ ...backEnd, engine }, config);
    const ended = await sandbox
      .run(await planFor({ shell: `touch ${mine}/f` }, options), new Lease(36e5), NO_AUDIT)
      .finally(sandbox.close);
    assert.match(ended.error?.message ?? '', /is not what the worker asked the engine to mount/);
    assert.deepEqual(readdirSync(outside), []);
  },
  'docker',
);

conforms(
  'what an engine cannot mount safely is refused',
  async ({ run, sandbox, config, writable }) => {
    const refusalOf = async (...grants: object[]) =>
      (await run({ shell: ':' }, withGrants(...grants))).error?.message ?? '';
    const [inner, odd] = [sharedDirectory(writable, 'inner'), sharedDirectory(writable, 'a,source=b')];
    assert.match(
      await refusalOf({ prefix: writable, mode: 'r' }, { prefix: inner, mode: 'rw' }),
      /cannot mount .* inside/,
    );
    assert.match(await refusalOf({ prefix: odd, mode: 'r' }), /has a comma/);
    assert.throws(() => sandbox.withMounts({ ...config, hidden: [inner] }), /cannot hide/);
    await assert.rejects(
      openSandbox({ type: 'docker', engine: 'podman', image: 'absent' }, config),
      /pull or build the image/,
    );
  },
  'docker',
);

conforms(
  'a large body passes through a listener both ways, on several connections, and leaves no socket',
  async ({ output }) => {
    const stdin = randomBytes(1_000_000);
    const site = createServer((request, response) => request.pipe(response));
    await once(site.listen(0, '127.0.0.1'), 'listening');
    const entry = `127.0.0.1:${(site.address() as AddressInfo).port}`;
    const shell = `cat > in; for n in 1 2 3; do curl -sS --data-binary @in ${entry} | sha256sum & done; wait`;
    const echoed = await output({ shell, stdin }, { policy: { hosts: [entry] } }).finally(() =>
      site.close().closeAllConnections(),
    );
    assert.equal(echoed, `${createHash('sha256').update(stdin).digest('hex')}  -\n`.repeat(3));
    assert.deepEqual(
      readdirSync(tmpdir()).filter((name) => name.startsWith('execfleet-')),
      [],
    );
  },
  'docker',
  'curl',
);
