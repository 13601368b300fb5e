import assert from 'node:assert/strict';
import { readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MIB, sha256 } from '@execfleet/protocol';
import { assertOutcome, conforms, sharedDirectory } from '../../harness.ts';

conforms('arguments reach the program as they are, and never meet a shell', async ({ output }) => {
  const args = ['; id', '$(id)', '`id`', '*', '', 'a b', '"\'', '\n', '-n', '日本語', 'env', 'arg'];
  assert.equal(await output({ argv: ['/usr/bin/printf', '%s|', ...args] }), `${args.join('|')}|`);
});

conforms(
  'the environment is the safe list and what the job adds, and nothing of the worker',
  async ({ output, path }) => {
    const env = await output({ argv: ['/usr/bin/env', '-0'], env: { GREETING: 'a=b\nc', EMPTY: '', TERM: 'xterm' } });
    assert.deepEqual(env.split('\0').slice(0, -1).sort(), [
      'EMPTY=',
      'GOMAXPROCS=1',
      'GREETING=a=b\nc',
      'HOME=/tmp',
      'LANG=C.UTF-8',
      'LC_ALL=C.UTF-8',
      'NUMBA_NUM_THREADS=1',
      'OMP_NUM_THREADS=1',
      `PATH=${path}`,
      'PYTHON_CPU_COUNT=1',
      'RAYON_NUM_THREADS=1',
      'SHELL=/bin/sh',
      'TERM=xterm',
      'USER=job',
    ]);
  },
);

conforms('a job that chooses any part of its locale gets no LC_ALL to override it', async ({ output }) => {
  for (const env of [{ LANG: 'C' }, { LC_COLLATE: 'C' }])
    assert.equal(await output({ shell: 'echo "[$LC_ALL]"', env }), '[]\n');
  assert.equal(await output({ shell: 'echo $LC_ALL', env: { LANG: 'C' }, minimalEnv: true }), 'C.UTF-8\n');
});

conforms(
  "the policy's shell runs scripts of any length",
  async ({ output }) => {
    const [policy, script] = [{ shell: '/bin/bash' }, 'echo {a,b} $0 $SHELL'];
    for (const source of [script, `#${'x'.repeat(200_000)}\n${script}`])
      assert.equal(await output(source, { policy }), 'a b /bin/bash /bin/bash\n');
  },
  'bash',
);

conforms(
  "a toolchain's programs and variables are there for the tokens that are granted it, and no others",
  async ({ output, verdictOn, readOnly, path }) => {
    writeFileSync(join(sharedDirectory(readOnly, 'bin'), 'uname'), '#!/bin/sh\necho $KIT $PATH\n', { mode: 0o755 });
    const policy = {
      commands: [{ name: 'uname', capabilities: [] }],
      mounts: [{ path: readOnly, bin: ['bin'], env: { KIT: 'kit' } }],
    };
    for (const job of [{ argv: ['uname'] }, { argv: [`${readOnly}/bin/uname`] }, 'uname'])
      assert.equal(await output(job, { policy, withHost: true }), `kit ${readOnly}/bin:${path}\n`);
    assert.equal(await output('uname; echo $KIT$PATH', { policy }), `Linux\n${path}\n`);
    assert.equal((await verdictOn({ argv: ['/bin/uname'] }, { policy, withHost: true })).allowed, false);
  },
);

conforms(
  'a toolchain that is in /usr already needs no grant of its own',
  async ({ output, path }) => {
    const policy = { mounts: [{ path: '/usr/sbin', bin: ['.'], env: { KIT: 'kit' } }] };
    assert.equal(await output('echo $KIT $PATH', { policy }), `kit /usr/sbin:${path}\n`);
  },
  'host',
);

conforms("a bare name is looked up on the fixed PATH, not the job's", async ({ output, readOnly }) => {
  writeFileSync(join(readOnly, 'echo'), '#!/bin/sh\necho impostor\n', { mode: 0o755 });
  assert.equal(await output({ argv: ['echo', 'real'], env: { PATH: readOnly } }, { withHost: true }), 'real\n');
});

conforms('the working directory is /workspace unless the job names one', async ({ output }) => {
  const cwds = [undefined, '.', '/tmp', '/usr/bin/../lib', '../tmp'];
  const found = await Promise.all(cwds.map((cwd) => output({ argv: ['pwd'], cwd })));
  assert.deepEqual(found, ['/workspace\n', '/workspace\n', '/tmp\n', '/usr/lib\n', '/tmp\n']);
});

conforms('a shell source behaves the same whether it is short or a mebibyte long', async ({ output }) => {
  const script = `echo "$0 $# 'é'"; ls /proc/self/fd | wc -l`;
  const padded = `#${'€'.repeat((MIB - 100) / 3)}\n${script}`;
  assert.deepEqual([await output(script), await output(padded)], Array(2).fill("/bin/sh 0 'é'\n4\n"));
});

conforms('a script that starts with a dash is not an option', async ({ run }) => {
  assertOutcome(await run({ shell: '-x' }), 'exited', 127);
});

conforms(
  'a Python source behaves the same whether it is short or a mebibyte long',
  async ({ output }) => {
    const python = 'import sys\nprint(__name__, sys.argv, repr(sys.path[0]), [n for n in globals() if n[0] != "_"])';
    const padded = `#${'€'.repeat((MIB - 199) / 3)}\n${python}`;
    assert.deepEqual(
      [await output({ python }), await output({ python: padded })],
      Array(2).fill("__main__ ['-c'] '' ['sys']\n"),
    );
  },
  'python3',
);

conforms('the largest argv and env that a job may have fit together', async ({ output }) => {
  const argv = ['/bin/sh', '-c', 'echo $#', 'sh', ...Array(4092).fill('x'.repeat(256))];
  const env = Object.fromEntries(Array.from({ length: 512 }, (_, index) => [`V${index}`, 'y'.repeat(500)]));
  assert.equal(await output({ argv, env }), '4092\n');
});

conforms(
  'the program is hashed, and one that is swapped after that does not run',
  async ({ sandbox, planFor, runPlan, writable }) => {
    assert.equal(await sandbox.digestProgram(await planFor({ argv: ['true'] })), sha256(readFileSync('/bin/true')));

    const tool = join(writable, 'tool');
    writeFileSync(tool, '#!/bin/sh\necho authorised\n', { mode: 0o755 });
    const plan = await planFor({ argv: [tool] }, { withHost: true });
    assert.equal(await sandbox.digestProgram(plan), sha256(readFileSync(tool)));
    assert.equal((await runPlan(plan)).stdout.text, 'authorised\n');

    writeFileSync(`${tool}.new`, '#!/bin/sh\necho swapped\n', { mode: 0o755 });
    renameSync(`${tool}.new`, tool);
    const ended = await runPlan(plan);
    assertOutcome(ended, 'failed', null);
    assert.match(ended.error?.message ?? '', /changed after it was authorised/);
  },
);

conforms(
  'a link to an allowlisted program is checked and run as that program',
  async ({ planFor, verdictOn, writable }) => {
    const options = {
      withHost: true,
      policy: {
        commands: [
          { name: 'true', capabilities: [] },
          { name: 'uname', capabilities: [] },
        ],
      },
    };
    symlinkSync('/bin/true', join(writable, 'true'));
    symlinkSync('/bin/sh', join(writable, 'uname'));
    assert.match((await planFor({ argv: [join(writable, 'true')] }, options)).program.path, /^(\/usr)?\/(bin|lib)\//);
    assert.equal((await verdictOn({ argv: [join(writable, 'uname')] }, options)).allowed, false);
    assert.equal((await verdictOn({ argv: ['/usr/../bin/true'] }, options)).allowed, true);
  },
);
