import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { release as kernel } from 'node:os';
import { MIB, sha256 } from '@execfleet/protocol';
import { isOldKernel, removeTree } from '@execfleet/sandbox';
import { script } from '../../../support/fixtures/images.ts';
import { beacon } from '../../../support/servers/beacon.ts';
import { conformsInImages, imageOf } from './images.ts';

const asRoot = (shell: string, more: object = {}) => ({ shell, user: 'root' as const, ...more });
const ALL = { persist: 'all' as const };

conformsInImages(
  'root inside is the same user on the host as any job, with no power over its sandbox',
  async (harness) => {
    const { run, output, sandbox, writable, processes } = harness;
    const options = { image: await imageOf(harness), withHost: true };
    const { wait, started, release } = beacon(writable);
    const running = run(asRoot(`echo $(id -u) $(id -g) $HOME; ${wait}`), options);
    await Promise.race([started, running]);
    const onHost = readFileSync(`/proc/${processes().findLast(({ name }) => name === 'sh')?.pid}/status`, 'utf8');
    release();
    const { stdout, isolation } = await running;
    assert.deepEqual([stdout.text, isolation?.user, isolation?.namespaces[0]], ['0 0 /root\n', 'root', 'user']);
    assert.match(onHost, new RegExp(`^Uid:(\\t${sandbox.isolation.uid}){4}$`, 'm'));
    assert.match(onHost, /^CapBnd:\t0+800001fb\n.*\nNoNewPrivs:\t1\nSeccomp:\t2$/m);

    const forbidden = [
      ...['mount -t tmpfs none /opt', 'umount /proc/sys', 'unshare -U true', 'chroot / true', 'mknod /null c 1 3'],
      ...['hostname other', 'ip link set lo down', 'kill -0 1', 'ls /proc/1/fd', 'chmod 600 /dev/null'],
      ...['echo 1 > /proc/sys/net/ipv4/ip_forward', 'ulimit -n 100000', 'renice -1 $$'],
    ];
    const tries = forbidden.map((command) => `(${command}) >/dev/null 2>&1 && echo '${command}'`).join('; ');
    assert.equal(await output(asRoot(`${tries}; ls /proc/self/fd`), options), '0\n1\n2\n3\n');
    await output(asRoot('httpd -p 127.0.0.1:80 -h /etc && wget -qO- http://127.0.0.1/hostname'), options);
  },
);

conformsInImages(
  'root changes its own copy of the image, as a package manager would, and no other job sees that',
  async (harness) => {
    const options = { image: await imageOf(harness, { layers: [[{ path: 'opt/old/file' }]] }) };
    // The inode shows that the directory was renamed, as dpkg needs, and not copied.
    const changes = 'mkdir /opt/new.part && stat -c %i /opt/new.part > /before && mv /opt/new.part /opt/new';
    const shell = `${changes} && stat -c %i /opt/new | cmp - /before && rm -r /opt/old && mkdir /opt/old && rm /bin/uname && find /opt`;
    assert.deepEqual((await harness.output(asRoot(shell), options)).trim().split('\n').sort(), [
      '/opt',
      '/opt/new',
      '/opt/old',
    ]);
    for (const user of ['job', 'root'] as const)
      assert.equal(
        await harness.output({ shell: 'find /opt; ls /bin/uname', user }, options),
        '/opt\n/opt/old\n/opt/old/file\n/bin/uname\n',
      );
  },
);

conformsInImages("root's changes count against the job's scratch space", async (harness) => {
  const job = asRoot('head -c 4000000 /dev/zero > /opt/large', { limits: { scratchBytes: '1m' } });
  const { outcome, exitCode, limitsHit } = await harness.run(job, { image: await imageOf(harness) });
  const isOnDisk = process.geteuid?.() !== 0 && isOldKernel(kernel(), '6.6');
  assert.deepEqual(
    [outcome, exitCode, limitsHit],
    isOnDisk ? ['disk_limit', null, undefined] : ['exited', 1, ['scratchBytes']],
  );
});

conformsInImages("root can be the image's other users, if the worker has ids for them", async (harness) => {
  const { run, output, sandbox } = harness;
  const options = { image: await imageOf(harness) };
  const shell =
    'stat -c %U /home/ada && touch /f && chown ada:ada /f && su ada -c "id -u > /dev/stdout; touch /tmp/f /f; ! touch /etc/f"';
  if (!sandbox.root?.whySingleUser) return assert.equal(await output(asRoot(shell), options), 'ada\n1000\n');
  console.log(`with root alone: ${sandbox.root.whySingleUser}`);
  const { stdout, stderr } = await run(asRoot(shell), options);
  assert.deepEqual([stdout.text, stderr.text], ['root\n', 'chown: /f: Invalid argument\n']);
});

conformsInImages(
  'without FilesystemDelete, root can remove files from its copy of the image, and none from /workspace',
  async (harness) => {
    const claims = { caps: ['ShellExecute' as const, 'FilesystemRead' as const, 'FilesystemWrite' as const] };
    const onHost = `touch ${harness.writable}/kept && ! rm ${harness.writable}/kept && ! rm /var${harness.writable}/kept`;
    const shell =
      'ln -s /workspace /lib32; rm /usr/bin/uname && mv /etc/hosts /etc/other && touch f && ! rm f && ! rm /lib32/f';
    await harness.output(asRoot(`${shell} && ${onHost}`), { image: await imageOf(harness), claims, withHost: true });
  },
  'landlock',
);

conformsInImages(
  'persist: "all" keeps /tmp with the workspace, for the jobs that ask for it',
  async ({ output, newWorkspace }) => {
    const [workspace, other] = [{ workspace: newWorkspace() }, { workspace: newWorkspace() }];
    await output({ shell: 'echo kept > ~/note; chmod 0 /tmp', ...ALL }, workspace);
    assert.equal(await output({ argv: ['cat', '/var/tmp/note'], ...ALL }, workspace), 'kept\n');
    await output('test ! -e /tmp/note', workspace);
    await output({ shell: 'test ! -e /tmp/note', ...ALL }, other);
  },
);

conformsInImages(
  'persist: "all" keeps what root has changed, and later jobs run it under its own digest',
  async (harness) => {
    const { output, verdictOn, planFor, viewFor, newWorkspace } = harness;
    const options = {
      image: await imageOf(harness, { layers: [[script('usr/bin/tool', 'echo old')]] }),
      workspace: newWorkspace(),
    };
    const tool = '#!/bin/sh\necho new\n';
    await output(
      asRoot(
        `mkdir -p /usr/local/bin /app; cat > /usr/local/bin/tool; chmod +x /usr/local/bin/tool; rm /bin/uname; touch ~/rc`,
        { ...ALL, stdin: tool },
      ),
      options,
    );
    for (const user of ['job', 'root'] as const) {
      assert.equal(await output({ argv: ['tool'], cwd: '/app', user, ...ALL }, options), 'new\n');
      assert.equal(await output({ argv: ['tool'], user }, options), 'old\n');
    }
    await output({ shell: 'test -e /root/rc && ! touch /app/f', ...ALL }, options);
    const digestOf = async (program: string) =>
      viewFor(options).digestProgram(await planFor({ argv: [program], workspace: 'w', ...ALL }, options));
    assert.deepEqual([await digestOf('tool'), await digestOf('/bin/uname')], [sha256(tool), null]);

    const verdict = await verdictOn(
      { argv: ['true'], workspace: 'w', ...ALL },
      { ...options, image: await imageOf(harness) },
    );
    assert.match(JSON.stringify(verdict), new RegExp(`earlier version of the image.*${options.image.sha256}`));
  },
);

conformsInImages("what lasts outside /workspace counts against the workspace's quota", async (harness) => {
  const policy = { workspaces: { quota: '4m' } };
  for (const place of ['/opt', '/tmp']) {
    const options = { image: await imageOf(harness), workspace: harness.newWorkspace(), policy };
    const fill = (name: string) => harness.run(asRoot(`head -c 3000000 /dev/zero > ${name}`, ALL), options);
    const workspaceBytes = (await fill(`${place}/large`)).diskUsage?.bytes ?? 0;
    assert.ok(workspaceBytes > 2.8 * MIB && workspaceBytes < 3.2 * MIB, `${workspaceBytes}`);
    assert.equal((await fill('/workspace/large')).outcome, 'disk_limit');
  }
});

conformsInImages("root's files count against the quota while they are open, though removed", async (harness) => {
  const image = await imageOf(harness);
  for (const place of ['/opt', '/workspace']) {
    const options = { image, workspace: harness.newWorkspace(), policy: { workspaces: { quota: '1m' } } };
    const shell = `exec > ${place}/a; rm ${place}/a; head -c 2000000 /dev/urandom; sleep 50`;
    assert.equal((await harness.run(asRoot(shell, ALL), options)).outcome, 'disk_limit', place);
  }
});

conformsInImages("a program is looked up in what is left of the image after root's changes", async (harness) => {
  const { output, verdictOn, newWorkspace } = harness;
  const layers = [[script('usr/local/bin/say', 'echo removed'), script('usr/bin/say', 'echo left')]];
  const options = { image: await imageOf(harness, { layers }), workspace: newWorkspace() };
  await output(asRoot('rm -r /usr/local', ALL), options);
  assert.equal(await output({ argv: ['say'], ...ALL }, options), 'left\n');
  const throughProc = { argv: ['/proc/self/root/usr/bin/say'], workspace: 'w', ...ALL };
  assert.match(JSON.stringify(await verdictOn(throughProc, options)), /fs_denied/);
});

conformsInImages(
  'a workspace can still be used, measured and removed after root has given its files away',
  async (harness) => {
    const { run, output, sandbox, newWorkspace } = harness;
    const workspace = newWorkspace();
    const shell =
      'for d in / /tmp /workspace; do mkdir -m 700 $d/own; touch $d/own/f; chmod 700 $d; chown 1000:1000 $d/own/f $d/own $d; done; true';
    const options = { image: await imageOf(harness), workspace };
    await output(asRoot(shell, ALL), options);
    await output({ shell: 'touch mine /tmp/mine; ls /', ...ALL }, options);
    const { outcome, diskUsage } = await run({ shell: 'touch other' }, { workspace });
    assert.deepEqual([outcome, (diskUsage?.bytes ?? Infinity) < MIB], ['exited', true]);
    for (const directory of [workspace, `${workspace}-changes`]) {
      await removeTree(directory, sandbox.root);
      assert.ok(!existsSync(directory));
    }
  },
);
