import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { script, writeImage } from '../../support/fixtures/images.ts';
import { commandLine } from '../../support/fleet/cli.ts';
import { fleetOnHost, localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { call } from '../../support/servers/servers.ts';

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

test('a language in an image is graded as soon as the fleet has started, even if the cache had no room to fetch it', async () => {
  const image = (name: string, padding = '') => ({
    source: writeImage(temporaryDirectory(), { layers: [[script(`usr/bin/${name}`, `cat "$1" #${padding}`)]] }).source,
  });
  const policy = {
    commands: [{ name: '*', capabilities: [] }],
    // A worker fetches images in advance only until its cache is half full.
    images: { first: image('other', ' '.repeat(32 << 20)), second: image('show') },
    languages: { inside: entry('show', { image: 'second' }) },
  };
  const cwd = temporaryDirectory();
  const files = { 'policy.yaml': JSON.stringify(policy), 'a.txt': 'text', '1.in': '', '1.ans': 'text' };
  for (const [path, text] of Object.entries(files)) writeFileSync(join(cwd, path), text);
  const env = { EXECFLEET_IMAGE_DIR: temporaryDirectory(), EXECFLEET_IMAGE_CACHE: '64m' };
  const { stdout, stderr } = await commandLine().cli(['grade', 'a.txt', '.', '--policy', 'policy.yaml'], { cwd, env });
  expect(stdout, stderr).toContain('accepted (1 of 1 passed)');
});

test('a file is graded as the built-in language of its extension', async () => {
  const { fleet } = await fleetOnHost({}, { languages: { another: { source: 'a.sh', run: ['false'] } } });
  const cwd = temporaryDirectory();
  for (const path of ['a.sh', '1.in', '1.ans']) writeFileSync(join(cwd, path), '');
  expect(await commandLine(fleet.dir).cli(['grade', 'a.sh', '.'], { cwd })).toMatchObject({ exitCode: 0 });
});

test('a program is compiled again when its image has changed', async () => {
  const imagesWith = (word: string) => {
    const layers = [[script('usr/bin/build', `echo ${word} > made`), script('usr/bin/show', 'cat made')]];
    return { tools: { source: writeImage(temporaryDirectory(), { layers }).source } };
  };
  const languages = { built: entry('show', { image: 'tools', compile: ['build'] }) };
  const { fleet, host, worker } = await fleetOnHost(
    { concurrency: 0, imageDir: temporaryDirectory(), gateway: { dialects: ['sandboxfusion'] } },
    { images: imagesWith('old'), languages },
  );
  const { subprocess } = await worker();
  const output = async () =>
    (await call(fleet.sandboxfusionUrl, { language: 'built', code: '' })).body.run_result?.stdout;
  expect(await output()).toBe('old\n');
  writeFileSync(host.policyFile, JSON.stringify({ ...host.policy, images: imagesWith('new') }));
  subprocess.kill('SIGHUP');
  await expect.poll(output).toBe('new\n');
});

test('cases that one job has no time for are run by the next', async () => {
  const { fleet } = await fleetOnHost({}, { ceilings: { timeoutMs: 1500 } });
  const cases = ['0', '60', '60', '60', '0', '0'].map((input) => ({ input, answer: '' }));
  const grade = await fleet.grade({ language: 'bash', source: 'sleep $(cat)', cases, limits: { timeoutMs: 1000 } });
  expect(grade).toMatchObject({ verdict: 'time_limit', passed: 3 });
  expect(grade.cases.map(({ name, verdict }) => `${name} ${verdict}`)).toEqual(
    cases.map(({ input }, at) => `case-${at + 1} ${input === '0' ? 'accepted' : 'time_limit'}`),
  );
});
