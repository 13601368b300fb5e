import { execa } from 'execa';
import { expect, test } from 'vitest';

// In a mount namespace of its own, so that nothing is mounted on the host itself.
const PROGRAM = `
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { startLocalFleet } from 'execfleet/local';

const path = mkdtempSync(tmpdir() + '/mounts-');
execFileSync('chmod', ['755', path]);
mkdirSync(path + '/disk');
const fleet = await startLocalFleet({ policy: { commands: [{ name: '*', capabilities: [] }], mounts: [{ path }] } });
const list = async () => console.log(JSON.stringify((await fleet.run({ argv: ['ls', path + '/disk'] })).stdout));
await list();
execFileSync('mount', ['-t', 'tmpfs', 'disk', path + '/disk']);
writeFileSync(path + '/disk/file', '');
await list();
execFileSync('umount', [path + '/disk']);
await list();
await fleet.close();
rmSync(path, { recursive: true });`;

test('the very next job sees what the host has mounted or unmounted', async ({ skip }) => {
  skip(process.getuid?.() !== 0, 'it takes root to mount');
  const { stdout } = await execa('unshare', ['--mount', process.execPath, '--input-type=module', '-e', PROGRAM]);
  expect(stdout.split('\n').map((line) => JSON.parse(line))).toEqual(['', 'file\n', '']);
});
