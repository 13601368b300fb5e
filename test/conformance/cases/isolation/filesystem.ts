import assert from 'node:assert/strict';
import {
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { DEFAULT_GRANTS } from '@execfleet/policy';
import { type Grant, SYSTEM_DIRECTORIES } from '@execfleet/protocol';
import { Lease } from '@execfleet/sandbox';
import { assertOutcome, conforms, NO_AUDIT, sharedDirectory } from '../../harness.ts';

const withGrants = (...more: Grant[]) => ({ claims: { fs: [...DEFAULT_GRANTS, ...more] } });
const writableAmong = (...paths: string[]) =>
  `for d in ${paths.join(' ')}; do touch $d/probe 2>/dev/null && echo $d; done; true`;

function mountsIn(mountinfo: string): { path: string; options: string[] }[] {
  return mountinfo
    .trim()
    .split('\n')
    .map((line) => ({ path: line.split(' ')[4] ?? '', options: line.split(' ')[5]?.split(',') ?? [] }));
}

conforms('the root holds only what was allowed, and the old root is gone', async ({ output, image }) => {
  const onHost = [
    ...SYSTEM_DIRECTORIES.filter((path) => existsSync(path)),
    '/dev',
    '/etc',
    '/proc',
    '/sys',
    '/tmp',
    '/var',
    '/workspace',
  ];
  const expected = image ? readdirSync(image.rootfs).map((name) => `/${name}`) : onHost;
  assert.deepEqual(
    (await output('ls -A /../..'))
      .trim()
      .split('\n')
      .map((name) => `/${name}`)
      .sort(),
    expected.sort(),
  );
  const mounts = mountsIn(await output('cat /proc/self/mountinfo'));
  assert.deepEqual(
    mounts.filter(({ path }) => !expected.some((top) => path.startsWith(top))).map(({ path }) => path),
    ['/'],
  );
});

conforms(
  'every mount is nosuid, and read-only and nodev unless it exists to be otherwise',
  async ({ output, writable, image }) => {
    const mounts = mountsIn(await output('cat /proc/self/mountinfo', { withHost: true }));
    const missing = (option: string) =>
      mounts
        .filter(({ options }) => !options.includes(option))
        .map(({ path }) => path)
        .sort();
    assert.deepEqual(missing('nosuid'), []);
    assert.deepEqual(
      missing('ro'),
      [
        '/dev/pts',
        '/dev/shm',
        '/proc',
        '/tmp',
        writable,
        `${writable}/project`,
        '/workspace',
        ...(image ? ['/var/tmp'] : []),
      ].sort(),
    );
    assert.deepEqual(
      missing('nodev'),
      ['full', 'null', 'pts', 'random', 'tty', 'urandom', 'zero'].map((name) => `/dev/${name}`),
    );
  },
);

conforms('mounts below a read-only mount are read-only too', async ({ open, planFor }) => {
  // No policy can name /sys, but it has writable submounts on every host.
  const sandbox = await open({ mounts: [{ path: '/sys' }] });
  const plan = await planFor({ shell: 'grep " /sys" /proc/self/mountinfo' });
  plan.mounts.push({ path: '/sys', kind: 'host', area: '/sys', writable: false });
  const mounts = mountsIn((await sandbox.run(plan, new Lease(600_000), NO_AUDIT).finally(sandbox.close)).stdout.text);
  assert.ok(mounts.length > 1);
  assert.deepEqual(
    mounts.filter(({ options }) => !['ro', 'nosuid', 'nodev'].every((option) => options.includes(option))),
    [],
  );
});

conforms('only scratch space can be written', async ({ output }) => {
  const found = await output(writableAmong('/', '/usr', '/usr/bin', '/etc', '/dev', '/dev/shm', '/tmp', '/workspace'));
  assert.equal(found, '/dev/shm\n/tmp\n/workspace\n');
});

conforms("/etc has none of the host's accounts or credentials", async ({ output, image }) => {
  if (image) return assert.equal(await output('cat /etc/passwd'), readFileSync(`${image.rootfs}/etc/passwd`, 'utf8'));
  const names = (await output('ls -A /etc /etc/ssl /etc/chromium.d; true')).split('\n');
  const sensitive = [
    'shadow',
    'gshadow',
    'sudoers',
    'ssh',
    'apikeys',
    'gitconfig',
    'npmrc',
    'pip.conf',
    'private',
    'environment',
  ];
  assert.deepEqual(
    names.filter((name) => sensitive.includes(name)),
    [],
  );
  assert.equal(await output('cut -d: -f1 /etc/passwd; whoami'), 'root\njob\nnobody\njob\n');
});

conforms(
  'the machine id is made up, and /var/tmp is scratch space',
  async ({ output }) => {
    const id = Buffer.from('execfleetsandbox').toString('hex');
    assert.equal(await output('cat /etc/machine-id; echo a > /var/tmp/f; cat /tmp/f'), `${id}\na\n`);
  },
  'native',
);

conforms(
  'a scratch directory of the policy takes the place of what the sandbox would put there',
  async ({ output }) => {
    for (const path of ['/var/tmp', '/var/tmp/deep', '/var']) {
      const options = { ...withGrants({ prefix: path, mode: 'rw' }), policy: { sandbox: { writable_paths: [path] } } };
      assert.equal(await output(`touch ${path}/f; ls -A ${path} /tmp | grep -cx f`, options), '1\n');
    }
  },
);

conforms(
  "a system path is there for every job, read-only, unless it would show the fleet's own files",
  async ({ open, planFor, state, writable }) => {
    const sandbox = await open({ systemPaths: ['/etc/group', '/var/log'] });
    const shell = `cat /etc/group; test -d /var/log && ${writableAmong('/var/log')}`;
    const plan = await planFor({ shell }, { claims: { caps: ['ShellExecute'] } });
    try {
      assert.equal(
        (await sandbox.run(plan, new Lease(600_000), NO_AUDIT)).stdout.text,
        readFileSync('/etc/group', 'utf8'),
      );
      const adding = (path: string) => () => sandbox.withMounts({ mounts: [], hidden: [state], systemPaths: [path] });
      for (const path of [writable, join(state, 'issuer.key')]) assert.throws(adding(path), /fleet's own files/);
      assert.throws(adding('/etc/absent'), /does not exist/);
    } finally {
      await sandbox.close();
    }
  },
  'host',
);

conforms('/dev is minimal, and its devices work', async ({ output }) => {
  assert.equal(
    await output('echo $(ls /dev)'),
    'fd full null ptmx pts random shm stderr stdin stdout tty urandom zero\n',
  );
  assert.equal(await output('echo x > /dev/null; head -c 9 /dev/urandom | wc -c; ls /dev/pts'), '9\nptmx\n');
});

conforms("/proc is the job's own, with the host kernel's details masked", async ({ output }) => {
  assert.equal(await output('echo /proc/[0-9]*'), '/proc/2\n');
  assert.equal(await output('cat /proc/cmdline /proc/kallsyms /proc/keys /proc/interrupts 2>/dev/null | wc -c'), '0\n');
  assert.match(await output('cat /proc/self/mountinfo'), / \/proc\/sys ro,/);
});

conforms(
  'nothing that one job writes is there for the next',
  async ({ output }) => {
    const job =
      'find /tmp /workspace /dev/shm -mindepth 1; ipcs -m | grep -c ^0x; touch /tmp/a /workspace/b /dev/shm/c; ipcmk -M 4096 >/dev/null';
    assert.deepEqual([await output(job), await output(job), await output(job)], ['0\n', '0\n', '0\n']);
  },
  'ipcmk',
);

conforms(
  'a host directory is seen, and written, only as far as both policy and token say',
  async ({ output, readOnly, writable, base }) => {
    writeFileSync(join(readOnly, 'data'), 'from the host');
    const owner = statSync(writable).uid;
    assert.equal(await output(`cat ${readOnly}/data; echo out > ${writable}/out`, { withHost: true }), 'from the host');
    assert.equal(readFileSync(join(writable, 'out'), 'utf8'), 'out\n');
    assert.equal(statSync(writable).uid, owner);

    const probe = writableAmong(readOnly, writable);
    assert.equal(await output(probe, { withHost: true }), `${writable}\n`);
    assert.equal(await output(probe, withGrants({ prefix: base, mode: 'r' })), '');
    await output(`test ! -e ${base}`);
    await output(`test ! -e ${base}`, {
      withHost: true,
      claims: { caps: ['ShellExecute', 'FilesystemWrite', 'FilesystemDelete'] },
    });
  },
);

conforms('without FilesystemWrite only /tmp can be written', async ({ output, writable }) => {
  const options = { withHost: true, claims: { caps: ['ShellExecute' as const, 'FilesystemRead' as const] } };
  assert.equal(await output(writableAmong('/workspace', '/tmp', writable), options), '/tmp\n');
});

conforms('a grant for part of a mount shows that part alone', async ({ output, writable }) => {
  const tenants = sharedDirectory(writable, 'tenants');
  const [mine] = [sharedDirectory(tenants, 'a'), sharedDirectory(tenants, 'ab')];
  const out = sharedDirectory(mine, 'out');
  const options = withGrants({ prefix: mine, mode: 'r' }, { prefix: out, mode: 'rw' });
  assert.equal(await output(`ls ${tenants}; ${writableAmong(mine, out)}`, options), `a\n${out}\n`);
});

conforms('links that a job has planted lead nowhere on the host', async ({ output, verdictOn, base, writable }) => {
  const outside = sharedDirectory(base, 'outside', 'inner');
  writeFileSync(join(outside, 'secret'), '#!/bin/sh\n', { mode: 0o755 });
  const link = join(writable, 'planted');
  symlinkSync(join(base, 'outside'), link);
  for (const prefix of [writable, link, join(link, 'inner')]) {
    await output(`test ! -e ${link}/inner/secret`, withGrants({ prefix, mode: 'rw' }));
    const verdict = await verdictOn({ argv: [join(link, 'inner/secret')] }, withGrants({ prefix, mode: 'rw' }));
    assert.ok(!verdict.allowed || verdict.plan.program.file === undefined);
  }
});

conforms('a refusal is the same whether or not the path exists', async ({ verdictOn, image }) => {
  // An image's own /var is granted.
  const there = image ? '/sys' : '/var';
  const refusal = async (job: object) => JSON.stringify(await verdictOn(job)).replace(/\/(var|sys|absent)/, '/X');
  assert.match(await refusal({ argv: [there] }), /fs_denied/);
  assert.equal(await refusal({ argv: [there] }), await refusal({ argv: ['/absent'] }));
  assert.equal(await refusal({ argv: [`/usr/..${there}/x`] }), await refusal({ argv: ['/usr/../absent/x'] }));
  assert.equal(await refusal({ argv: ['true'], cwd: there }), await refusal({ argv: ['true'], cwd: '/absent' }));
});

conforms(
  "the fleet's own directory is hidden, and neither it nor its parents can be moved",
  async ({ output, state, writable }) => {
    const project = join(writable, 'project');
    await output(`! cat ${state}/issuer.key && ! touch ${state}/new && touch ${project}/beside`, { withHost: true });
    await output(`! mv -T ${state} ${state}.moved && ! mv -T ${project} ${project}.moved`, { withHost: true });
    await output(`! cat ${state}/issuer.key`, withGrants({ prefix: join(state, 'issuer.key'), mode: 'r' }));
    assert.deepEqual(readdirSync(state), ['issuer.key']);
  },
);

conforms(
  "nothing runs on a mount where the fleet's own directory has been moved from outside",
  async ({ run, state, writable }) => {
    const [project, moved] = [join(writable, 'project'), join(writable, 'moved')];
    renameSync(project, moved);
    sharedDirectory(state);
    try {
      const ended = await run({ shell: `cat ${moved}/state/issuer.key` }, { withHost: true });
      assertOutcome(ended, 'failed', null);
      assert.match(ended.error?.message ?? '', /has been replaced/);
    } finally {
      rmSync(project, { recursive: true });
      renameSync(moved, project);
    }
  },
);

conforms(
  'without FilesystemDelete a job can write, but not remove or rename',
  async ({ output, writable }) => {
    const claims = { caps: ['ShellExecute' as const, 'FilesystemRead' as const, 'FilesystemWrite' as const] };
    const keep =
      'mkdir kept && echo a > kept/f && mkdir kept/d && ! rm -f kept/f && ! rmdir kept/d && ! mv kept/f kept/g && cat kept/f';
    assert.equal(
      await output(`${keep} && cd /tmp && mkdir a b && touch a/f && mv a/f b && rm -r a b`, { claims }),
      'a\n',
    );
    assert.equal(await output({ shell: keep, cwd: writable }, { claims, withHost: true }), 'a\n');
    await output('touch f && mv f g && rm g');
  },
  'landlock',
);
