import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { script, writeImage } from '../../support/fixtures/images.ts';
import { fleetOnHost, localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';

const namesIn = async (fleet) => (await fleet.languages()).map(({ name }) => name);
const entry = (program: string, more = {}) => ({ source: 'a.txt', run: [program, 'a.txt'], ...more });
const echoed = { source: 'text', cases: [{ answer: 'text' }] };

test("a worker offers only the languages that it has and that the policy's commands allow", async () => {
  const commands = ['bash', 'gcc', 'absent'].map((name) => ({
    name,
    capabilities: name === 'bash' ? ['ShellExecute'] : [],
  }));
  const fleet = await localFleet({ policy: { commands, languages: { missing: entry('absent') } } });
  // C is left out because /workspace/main is not allowed.
  expect(await namesIn(fleet)).toEqual(['bash']);

  const token = await fleet.issueToken({ subject: 'weak', capabilities: ['FilesystemWrite', 'FilesystemDelete'] });
  expect(await fleet.grade({ language: 'bash', ...echoed }, { token })).toMatchObject({
    verdict: 'fleet_error',
    message: expect.stringContaining('ShellExecute'),
  });
});

test('a worker finds languages on mounts and in images, and looks again after a reload', async () => {
  const tools = temporaryDirectory();
  mkdirSync(join(tools, 'bin'));
  const images = {
    small: { source: writeImage(temporaryDirectory(), { layers: [[script('usr/bin/show', 'cat "$1"')]] }).source },
  };
  const languages = {
    mounted: entry('mounted'),
    inside: entry('show', { image: 'small' }),
    outside: entry('show'),
    python: { image: 'small' },
  };
  const { fleet, host, worker } = await fleetOnHost(
    { concurrency: 0, imageDir: temporaryDirectory() },
    { images, languages },
  );
  const { subprocess } = await worker();
  await expect.poll(() => namesIn(fleet)).toContain('inside');
  expect((await namesIn(fleet)).filter((name) => name in languages)).toEqual(['inside']);
  expect(await fleet.grade({ language: 'inside', ...echoed })).toMatchObject({ verdict: 'accepted' });

  writeFileSync(join(tools, 'bin/mounted'), '#!/bin/sh\ncat "$1"\n', { mode: 0o755 });
  const mounts = [{ path: tools, bin: ['bin'] }];
  writeFileSync(
    host.policyFile,
    JSON.stringify({ ...host.policy, mounts, languages: { ...languages, inside: entry('show', { enabled: false }) } }),
  );
  subprocess.kill('SIGHUP');
  await expect.poll(async () => (await namesIn(fleet)).filter((name) => name in languages)).toEqual(['mounted']);
});
