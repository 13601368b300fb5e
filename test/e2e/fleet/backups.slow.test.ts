// Runs the commands of docs/operate/backups.md on a real fleet.
import { readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { BIN, stop } from '../../support/fleet/cli.ts';
import { deployFleet, startLoad } from '../../support/fleet/deployed-fleet.ts';
import { temporaryFile } from '../../support/host/temporary.ts';

const PAGE = readFileSync('docs/operate/backups.md', 'utf8');

async function runningFleet(hasCopy = true) {
  const workspaces = { snapshot_when_idle: '1s', restore_lost: true, lost_after: '1s' };
  const fleet = await deployFleet(BIN, { workspaces });
  symlinkSync(BIN, `${fleet.home}/execfleet`);
  const sealing = ['--archive-store', hasCopy ? `${fleet.dir}/blobs` : 'none', '--audit-tail', '0'];
  async function start() {
    const redis = await fleet.redis();
    const [notary, ...others] = await Promise.all([fleet.notary(BIN, ...sealing), fleet.gateway(), fleet.worker()]);
    const client = await connect({ url: fleet.url, token: fleet.token });
    onTestFinished(client.close);
    return { client, notary, everything: [...others, notary, redis] };
  }
  /** Runs the page's first example that has these words. */
  async function follow(words: string) {
    const script = [...PAGE.matchAll(/```sh\n(.*?)```/gs)].find(([, text]) => text.includes(words))[1];
    const env = { PATH: `${fleet.home}:${process.env.PATH}` };
    return (await execa('sh', ['-ec', script], { cwd: fleet.home, env })).stdout;
  }
  return { ...fleet, start, follow, ...(await start()) };
}

test.for(['with', 'without'])(
  'a fleet %s a copy of its archive comes back from a slow backup under load',
  async (which) => {
    const fleet = await runningFleet(which === 'with');
    const { dir, home, follow } = fleet;
    // More is sealed, and trimmed from Redis, between any two steps.
    const more = `export EXECFLEET_DIR=${dir} EXECFLEET_TOKEN=${fleet.token}; execfleet run true; execfleet audit checkpoint`;
    writeFileSync(`${home}/rsync`, `#!/bin/sh\n(set -e; ${more}) || exit 1\nexec /usr/bin/rsync "$@"\n`, {
      mode: 0o755,
    });
    await fleet.client.run({ shell: 'echo kept > file', workspace: 'idle' });
    const { blob } = await fleet.client.blobs.put(Buffer.from('stored'));
    const load = startLoad(fleet.client, fleet.host.path, 'busy');
    await expect
      .poll(async () => (await fleet.client.workspaces()).find(({ name }) => name === 'idle').snapshot)
      .toBeTruthy();
    const [ended, earlier] = [[...load.results], temporaryFile('checkpoint', await fleet.client.checkpoint())];
    await follow('state.json');
    await load.goesOn();
    await load.stop();
    for (const each of fleet.everything) await stop(each);
    rmSync(dir, { recursive: true });

    renameSync(`${home}/backup`, dir);
    const { client, notary } = await fleet.start();
    await notary.printed(/AUDIT BREAK: the stream has been (altered or )?rolled back/);
    await follow('accept-break');
    expect(await Promise.all(ended.map(({ id }) => client.result(id)))).toEqual(ended);
    expect(await client.run({ shell: 'cat file in', workspace: 'idle', files: { in: { blob } } })).toMatchObject({
      stdout: 'kept\nstored',
    });
    await client.checkpoint();
    expect(await follow('audit verify')).toMatch(/^verified/);
    expect(await fleet.cli(['audit', 'verify', '--earlier', earlier])).toMatchObject({ exitCode: 0 });
  },
);

test("a fleet that has lost all of its notary's directory goes on under a new key, with every event", async () => {
  const fleet = await runningFleet();
  const { id } = await fleet.client.run({ argv: ['true'] });
  await fleet.client.checkpoint();
  for (const each of fleet.everything) await stop(each);
  rmSync(`${fleet.dir}/notary`, { recursive: true });

  await fleet.follow('former.pub');
  const { client } = await fleet.start();
  await client.checkpoint();
  expect(await fleet.follow('audit verify')).toMatch(/^verified.*\nunsealed/);
  expect((await client.receipt(id)).events).toHaveLength(3);
  expect((await fleet.cli(['audit', 'export', '--kind', 'audit'])).stdout).toContain('audit.key_changed');
});
