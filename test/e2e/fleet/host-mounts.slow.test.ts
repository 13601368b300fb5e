import { execa } from 'execa';
import { expect, test } from 'vitest';

const SET_UP = `
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, watch, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { startLocalFleet } from 'execfleet/local';

const path = mkdtempSync(tmpdir() + '/mounts-'), disk = path + '/disk';
execFileSync('chmod', ['755', path]);
mkdirSync(disk);
const mount = (at = disk) => execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=100m,mode=755', 'disk', at]);
const unmount = (at = disk) => execFileSync('umount', [at]);
const commands = [{ name: '*', capabilities: [] }];`;

const ON_A_SMALL_DISK = `
const [dir, nodes] = [path + '/fleet', path + '/fleet/nodes'];
mkdirSync(nodes, { recursive: true });
mount(nodes);
const fleet = await startLocalFleet({ policy: { commands }, dir });`;

/** In a mount namespace of its own, so that nothing is mounted on the host itself. Resolves to its lines of JSON. */
async function runApart(skip, program, last = '') {
  skip(process.getuid?.() !== 0, 'it takes root to mount');
  const source = `${SET_UP}${program}\nawait fleet.close();\n${last}\nrmSync(path, { recursive: true });`;
  const { stdout } = await execa('unshare', ['--mount', process.execPath, '--input-type=module', '-e', source]);
  return stdout.split('\n').map((line) => JSON.parse(line));
}

test('the very next job sees what the host has mounted or unmounted', async ({ skip }) => {
  const program = `
const fleet = await startLocalFleet({ policy: { commands, mounts: [{ path }] } });
const list = async () => console.log(JSON.stringify((await fleet.run({ argv: ['ls', disk] })).stdout));
await list();
mount();
writeFileSync(disk + '/file', '');
await list();
unmount();
await list();`;
  expect(await runApart(skip, program)).toEqual(['', 'file\n', '']);
});

test('a running job does not keep a disk in use that the host has unmounted', async ({ skip }) => {
  // A watch hears of an unmount only once no namespace has the file system.
  const program = `
mount();
const fleet = await startLocalFleet({ policy: { commands } });
const job = await fleet.submit({ shell: 'echo started; sleep 20' }, { live: true });
for await (const _ of job) break;
const watcher = watch(disk);
unmount();
await once(watcher, 'change');
watcher.close();
await job.cancel();
console.log(JSON.stringify((await job.result()).outcome));`;
  expect(await runApart(skip, program)).toEqual(['cancelled']);
});

test("what fails on a full disk is the fleet's fault, but full scratch space is the job's", async ({ skip }) => {
  const program = `${ON_A_SMALL_DISK}
const say = async (job) => console.log(JSON.stringify((await fleet.run(job)).error?.code ?? 'none'));
const files = { big: 'x'.repeat(1e5) };
for (const workspace of ['plain', 'shared']) await fleet.run({ shell: 'true', workspace });
spawnSync('cp', ['/dev/zero', nodes + '/filling']);
const { id: session } = await fleet.submit({ openSession: {}, workspace: 'shared', limits: { scratchBytes: '64k' } });
for (const place of [{ workspace: 'plain' }, { session }]) {
  await say({ shell: 'true', files, ...place });
  await say({ shell: 'head -c 2M /dev/zero > big', ...place });
}
await say({ shell: 'true', files: { '/tmp/big': files.big }, session });
rmSync(nodes + '/filling');
await say({ shell: 'true', files, workspace: 'plain' });`;
  expect(await runApart(skip, program, 'unmount(nodes);')).toEqual([
    ...Array(4).fill('sandbox_unavailable'),
    'too_large',
    'none',
  ]);
});

test('a restore that the disk has no room for is a fault of the fleet, and changes nothing', async ({ skip }) => {
  const program = `${ON_A_SMALL_DISK}
const [main, fork] = [fleet.workspace('main'), fleet.workspace('fork')];
await main.run({ shell: 'head -c 30M /dev/urandom > big' });
await fork.write('old', 'kept');
const snapshot = await main.snapshot();
// First there is no room for the cache's copy, and then none for the fork's.
for (const filling of [50e6, 20e6, 0]) {
  writeFileSync(nodes + '/filling', Buffer.alloc(filling));
  const error = await fork.restore(snapshot).then(() => null, ({ code, message }) => code + ': ' + message);
  console.log(JSON.stringify([error, (await fork.run({ argv: ['ls'] })).stdout]));
}`;
  expect(await runApart(skip, program, 'unmount(nodes);')).toEqual([
    [expect.stringMatching(/^unavailable: .*disk is full/), 'old\n'],
    [expect.stringMatching(/^unavailable: .*No space left on device/), 'old\n'],
    [null, 'big\n'],
  ]);
});

test('a snapshot is restored from a cache on another file system', async ({ skip }) => {
  const program = `
const fleet = await startLocalFleet({ policy: { commands }, dir: path + '/fleet' });
const cache = String(execFileSync('find', [path, '-name', 'cache'])).trim();
mount(cache);
const [main, fork] = [fleet.workspace('main'), fleet.workspace('fork')];
await main.run({ shell: 'seq 9 > small; seq 99999 > large; truncate -s 1M large; seq 99999 >> large' });
await fork.restore(await main.snapshot());
for (const each of [main, fork]) console.log(JSON.stringify((await each.run({ shell: 'cksum *' })).stdout));
unmount(cache);`;
  const [original, copy] = await runApart(skip, program);
  expect(original).toMatch(/ large\n.* small\n/);
  expect(copy).toBe(original);
});
