import assert from 'node:assert/strict';
import { existsSync, mkdtempSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openImageCache } from '@execfleet/images';
import { DEFAULT_GRANTS } from '@execfleet/policy';
import { sha256 } from '@execfleet/protocol';
import { type ImageSpec, script, writeImage } from '../../../support/fixtures/images.ts';
import { conforms, type Harness, sharedDirectory } from '../../harness.ts';

export const imageOf = ({ base, pull }: Harness, spec?: ImageSpec) =>
  pull(writeImage(mkdtempSync(join(base, 'layout-')), spec).source);

export const conformsInImages = (name: string, body: (harness: Harness) => Promise<void>, ...needs: string[]) =>
  conforms(name, body, 'host', 'images', ...needs);

const KIT: ImageSpec = {
  layers: [[script('opt/kit/bin/hello', 'echo hello from $KIT'), { path: 'app/data', content: 'data' }]],
  env: ['PATH=/workspace/bin:/opt/kit/bin:/bin', 'KIT=the kit', 'HOME=/home/ada', 'LANG=C', 'OMP_NUM_THREADS=7'],
};

conformsInImages(
  "a job in an image has the image's files, PATH and variables, and can change none of it",
  async (harness) => {
    const { run, output, planFor, viewFor } = harness;
    const options = { image: await imageOf(harness, KIT) };
    const { stdout, isolation } = await run({ argv: ['hello'] }, options);
    assert.deepEqual([stdout.text, isolation?.image], ['hello from the kit\n', 'test']);
    assert.equal(await output('echo $HOME $LANG [$LC_ALL] $OMP_NUM_THREADS $(id -un)', options), '/tmp C [] 7 job\n');
    assert.equal(await output({ argv: ['cat', 'data'], cwd: '/app' }, options), 'data');
    assert.equal(
      await output({ shell: 'echo $PATH$KIT', minimalEnv: true }, options),
      '/usr/local/bin:/usr/bin:/bin\n',
    );
    const writable =
      'for d in / /usr /etc /opt /app /var /var/tmp /tmp; do touch $d/f 2>/dev/null && echo $d; done; test ! -e /usr/bin/apt';
    assert.equal(await output(writable, options), '/var/tmp\n/tmp\n');
    const digest = await viewFor(options).digestProgram(await planFor({ argv: ['id'] }, options));
    assert.equal(digest, sha256(readFileSync('/bin/busybox')));
  },
);

conformsInImages("in an image, the allowlist names the image's programs, and never a job's own", async (harness) => {
  const { output, verdictOn, newWorkspace } = harness;
  const commands = ['hello', 'cat'].map((name) => ({ name, capabilities: [] }));
  const options = { image: await imageOf(harness, KIT), policy: { commands }, workspace: newWorkspace() };
  await output('mkdir bin; printf "#!/bin/sh\\necho impostor" > bin/hello; chmod +x bin/hello', options);
  for (const program of ['hello', '/opt/kit/bin/hello'])
    assert.equal(await output({ argv: [program] }, options), 'hello from the kit\n');
  for (const program of ['id', '/bin/busybox', '/workspace/bin/hello'])
    assert.equal((await verdictOn({ argv: [program], workspace: 'w' }, options)).allowed, false, program);
});

conformsInImages("an image's PATH does not lead a name to a mount that another token may write to", async (harness) => {
  const { output, verdictOn, writable } = harness;
  writeFileSync(join(writable, 'id'), '#!/bin/sh\necho impostor\n', { mode: 0o755 });
  const image = await imageOf(harness, { env: [`PATH=${writable}:/bin`] });
  const claims = { fs: [...DEFAULT_GRANTS, { prefix: writable, mode: 'r' as const }] };
  assert.equal(await output({ argv: ['id', '-un'] }, { image, claims }), 'job\n');
  const linked = await imageOf(harness, {
    env: ['PATH=/opt/bin'],
    layers: [[{ path: 'opt/bin', type: 2, target: writable }]],
  });
  assert.match(JSON.stringify(await verdictOn({ argv: ['id'] }, { image: linked, claims })), /jobs can write to/);
  symlinkSync('/usr/bin/true', join(writable, 'back'));
  assert.match(JSON.stringify(await verdictOn({ argv: ['back'] }, { image: linked, claims })), /jobs can write to/);
});

conformsInImages('a path through a link in /proc runs the program that was checked', async (harness) => {
  const files = { 'a/b/c/keep': '', 'usr/bin/id': { text: '#!/bin/sh\necho impostor\n', executable: true } };
  const job = { argv: ['/proc/self/cwd/../../../usr/bin/id', '-un'], cwd: 'a/b/c', files };
  assert.equal(await harness.output(job, { image: await imageOf(harness) }), 'job\n');
});

conformsInImages(
  'a token that is granted part of an image sees that part, and cannot be root in it',
  async (harness) => {
    const { output, verdictOn } = harness;
    const fs = ['/usr/bin', '/opt/kit'].map((prefix) => ({ prefix, mode: 'r' as const }));
    const options = { image: await imageOf(harness, KIT), claims: { fs } };
    assert.equal(await output('hello; test ! -e /app; test ! -e /home', options), 'hello from the kit\n');
    for (const job of [
      { argv: ['true'], user: 'root' as const },
      { argv: ['true'], cwd: '/app' },
    ])
      assert.match(JSON.stringify(await verdictOn(job, options)), /fs_denied/);
  },
);

conformsInImages("the policy's directories are mounted inside an image's, for root too", async (harness) => {
  const { output, readOnly } = harness;
  writeFileSync(join(readOnly, 'beside'), 'host ');
  const scratch = ['/app/out', '/opt/kit/new/deep'];
  const fs = [...DEFAULT_GRANTS, ...[...scratch, readOnly].map((prefix) => ({ prefix, mode: 'rw' as const }))];
  const options = {
    image: await imageOf(harness, KIT),
    claims: { fs },
    policy: { sandbox: { writable_paths: scratch } },
  };
  const shell = `touch ${scratch.join('/f ')}/f && cat ${readOnly}/beside /app/data && ! touch ${readOnly}/f && hello`;
  for (const user of ['job', 'root'] as const)
    assert.equal(await output({ shell, user }, options), 'host datahello from the kit\n');
});

conformsInImages(
  "an image's links lead neither to the host's files nor to a mount that is not granted",
  async (harness) => {
    const { output, planFor, readOnly } = harness;
    writeFileSync(join(readOnly, 'secret'), '#!/bin/sh\n', { mode: 0o755 });
    const links = { lib32: readOnly, sbin: '/', 'opt/out': readOnly, 'opt/up': `${'../'.repeat(20)}usr/bin` };
    const layer = Object.entries(links).map(([path, target]) => ({ path, type: 2, target }));
    const options = { image: await imageOf(harness, { layers: [layer] }) };
    await output(`test ! -e /lib32/secret && test ! -e ${readOnly} && test ! -e /opt/up/apt`, options);
    assert.equal((await planFor({ argv: ['/opt/up/apt'] }, options)).program.file, undefined);
  },
);

conformsInImages(
  'nothing in a layer writes outside its image, or leaves a device, a FIFO or a setuid file',
  async (harness) => {
    const { base, output } = harness;
    const outside = sharedDirectory(base, 'beyond');
    writeFileSync(join(outside, 'victim'), 'untouched', { mode: 0o666 });
    const hostile = [
      [
        { path: 'out', type: 2, target: outside },
        { path: 'out/planted', content: 'x' },
      ],
      [
        { path: `../../../../../..${outside}/climbed`, content: 'x' },
        { path: '../beside', content: 'x' },
      ],
      [{ path: 'hard', type: 1, target: `../../../../../..${outside}/victim` }],
      [{ path: 'out', type: 2, target: outside }, { path: 'out/.wh.victim' }],
      ['etc/hosts', 'etc/passwd', 'var'].map((path) => ({
        path,
        type: 2,
        target: path === 'var' ? outside : `${outside}/victim`,
      })),
    ];
    for (const layer of hostile) {
      // It may be refused, or be unpacked within its own directory.
      const image = await imageOf(harness, { layers: [layer] }).catch((error) =>
        assert.match(error.message, /unpacking it failed/),
      );
      if (image) assert.deepEqual(readdirSync(join(image.rootfs, '..')), ['rootfs']);
      assert.deepEqual(
        [readdirSync(outside), readFileSync(join(outside, 'victim'), 'utf8')],
        [['victim'], 'untouched'],
      );
    }
    assert.deepEqual(readdirSync(join(base, 'images/drafts')), []);

    const special = [
      { path: 'opt/null', type: 3 },
      { path: 'opt/fifo', type: 6 },
      { path: 'opt/setuid', content: 'x', mode: 0o6755 },
    ];
    const image = await imageOf(harness, { layers: [special] });
    assert.equal(
      await output('find /opt -type c -o -type p -o -perm /6000; stat -c %a /opt/setuid', { image }),
      '755\n',
    );
    assert.ok(!existsSync(join(image.rootfs, 'opt/fifo')));
  },
);

conforms(
  'the docker back end refuses images, and persist: "all"',
  async ({ base, sandbox, verdictOn, newWorkspace }) => {
    assert.throws(() => openImageCache(sandbox, join(base, 'images')), /cannot run the policy's images/);
    const verdict = await verdictOn({ argv: ['true'], workspace: 'w', persist: 'all' }, { workspace: newWorkspace() });
    assert.match(JSON.stringify(verdict), /keep more than \/workspace/);
  },
  'docker',
);
