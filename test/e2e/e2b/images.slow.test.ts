import { expect, test } from 'vitest';
import { writeImage } from '../../support/fixtures/images.ts';
import { e2bFleet, SDKS } from '../../support/fleet/e2b.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';

const tools = ['mkdir', 'mv', 'stat'].map((name) => ({ path: `usr/bin/${name}`, type: 2, target: 'busybox' }));

test.each(SDKS)('e2b %s: a template is an image, which has root if the policy says so', async (_, { Sandbox }) => {
  const { source } = writeImage(temporaryDirectory(), { layers: [[...tools, { path: 'etc/mark', content: 'image' }]] });
  const images = { plain: { source }, rooted: { source, root: true } };
  await e2bFleet({
    policy: { commands: [{ name: '*', capabilities: [] }], images, tools: { exec: { enable_deny_patterns: false } } },
    imageDir: temporaryDirectory(),
  });

  const plain = await Sandbox.create('plain');
  expect((await plain.commands.run('cat /etc/mark')).stdout).toBe('image');
  await expect(plain.commands.run('id', { user: 'root' })).rejects.toThrow(/root: true/);
  await expect(plain.files.write('a', 'b', { user: 'root' })).rejects.toThrow(/root: true/);

  const sandbox = await Sandbox.create('rooted');
  const { commands, files } = sandbox;
  const whoAmI = 'id -u; echo $HOME $PWD';
  expect((await commands.run(whoAmI, { user: 'root' })).stdout).toBe('0\n/root /root\n');
  expect((await commands.run(whoAmI)).stdout).toMatch(/^[1-9]\d*\n\/home\/user \/home\/user\n$/);
  const denied = { stderr: expect.stringContaining('denied') };
  await expect(commands.run('cat /home/ada/notes')).rejects.toMatchObject(denied);
  expect((await commands.run('cat /home/ada/notes', { user: 'root' })).stdout).toBe('hers');
  await commands.run('echo changed > /etc/mark', { user: 'root' });

  await files.write('mine', 'a');
  await files.write('/tmp/roots', 'b', { user: 'root' });
  await files.write('/opt/app/main', 'c');
  await commands.run('echo more >> mine');
  const owners = ['mine', '/tmp/roots', '/opt/app/main'].map(async (path) => (await files.getInfo(path)).owner);
  expect(await Promise.all(owners)).toEqual(['user', 'root', 'root']);

  const copy = await Sandbox.create((await sandbox.createSnapshot()).snapshotId);
  await sandbox.pause();
  for (const each of [copy, await sandbox.connect()]) {
    const { stdout } = await each.commands.run('cat /etc/mark /opt/app/main; id -u', { user: 'root' });
    expect(stdout).toBe('changed\nc0\n');
    await each.commands.run('echo again >> mine');
  }
});
