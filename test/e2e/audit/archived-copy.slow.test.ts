// The latest sealed events are both in Redis and in the archive, and every verifier must look at both copies.
import { cpSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { bearer, call } from '../../support/servers/servers.ts';

const overwrite = (file: string, at: number) => writeFileSync(file, readFileSync(file).fill(0, at, at + 10));
const segmentIn = (directory: string) => `${directory}/segments/${readdirSync(`${directory}/segments`)[0]}`;

const DAMAGE: Record<string, (directory: string) => void> = {
  'a changed segment': (directory) => overwrite(segmentIn(directory), 30),
  'a short segment': (directory) => truncateSync(segmentIn(directory), 100),
  'a missing segment': (directory) => rmSync(segmentIn(directory)),
  'a changed tree': (directory) => overwrite(`${directory}/tree`, 0),
  'a missing index': (directory) => rmSync(`${directory}/blocks`),
};

test('a token that has no role is refused, and is not told that a sound log does not verify', async () => {
  const fleet = await localFleet();
  const { cli, gateway } = commandLine(fleet.dir);
  await fleet.run({ argv: ['true'] });
  await fleet.checkpoint();
  const env = { EXECFLEET_TOKEN: await fleet.issueToken({ subject: 'a' }) };
  const [withArchive, without] = [await gateway(), await gateway('--notary-dir', temporaryDirectory())];
  for (const args of [[withArchive.url], [withArchive.url, '--archive'], [without.url]]) {
    const { stdout, stderr, exitCode } = await cli(['audit', 'verify', '--url', ...args], { env });
    expect([stdout, stderr], args.join(' ')).toEqual([
      '',
      expect.stringContaining('takes a token with the auditor role'),
    ]);
    expect(exitCode).not.toBe(0);
  }
});

test('with the archive damaged, the command and the gateway both say that the log does not verify', async () => {
  const fleet = await localFleet();
  const { cli, gateway } = commandLine(fleet.dir);
  await fleet.run({ argv: ['true'] });
  await fleet.checkpoint();
  const copy = temporaryDirectory();
  const restore = () => cpSync(`${fleet.dir}/notary`, copy, { recursive: true });
  restore();
  const { url } = await gateway('--notary-dir', copy);
  const token = await fleet.issueToken({ subject: 'a', roles: ['auditor'] });
  const ask = async (body?: string) => (await call(`${url}/v1/verification`, body, bearer(token))).body.state;
  async function verdicts() {
    await ask('');
    await expect.poll(ask).not.toBe('checking');
    const commands = [
      cli(['audit', 'verify', '--notary-dir', copy]),
      cli(['audit', 'verify', '--url', url], { env: { EXECFLEET_TOKEN: token } }),
    ];
    return [await ask(), ...(await Promise.all(commands)).map(({ stdout, stderr }) => stdout + stderr)];
  }

  const sound = expect.stringMatching(/^verified: 4 events[^\n]*\nunsealed[^\n]*\n$/);
  expect(await verdicts()).toEqual(['verified', sound, sound]);
  const unsound = expect.stringMatching(/^NOT VERIFIED\n.*the archive is damaged/);
  for (const [name, damage] of Object.entries(DAMAGE)) {
    damage(copy);
    expect(await verdicts(), name).toEqual(['failed', unsound, unsound]);
    restore();
  }
  const state = JSON.parse(readFileSync(`${copy}/state.json`, 'utf8'));
  const checkpoint = state.checkpoint.replace('\n4\n', '\n3\n');
  writeFileSync(`${copy}/state.json`, JSON.stringify({ ...state, checkpoint }));
  const forged = expect.stringMatching(/^NOT VERIFIED/);
  expect(await verdicts()).toEqual(['failed', forged, forged]);
  restore();

  await fleet.run({ argv: ['true'] });
  await fleet.checkpoint();
  const behind = expect.stringMatching(
    /^verified: 7 events.*\nnot checked: the archive's copy, since .* ends at event 4/s,
  );
  expect(await verdicts()).toEqual(['verified', behind, behind]);
  const reason = async () => (await call(`${url}/v1/verification`, undefined, bearer(token))).body.archiveNotChecked;
  expect(await reason()).toContain('ends at event 4');
  restore();
  await expect.poll(reason).toBeUndefined();
});
