import { appendFileSync, existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { commandLine, parseLines, toLines } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { temporaryFile } from '../../support/host/temporary.ts';

const PROJECT_TESTS = { processes: 1024, openFiles: 4096 };

async function initialised() {
  const { dir, cli } = commandLine();
  await cli(['init']);
  const read = (file: string) => readFileSync(join(dir, file), 'utf8');
  const write = (file: string, text: string) => writeFileSync(join(dir, file), text);
  return { dir, cli, read, write };
}

test("init's policy allows ordinary scripts and a project's tests, and refuses what destroys", async () => {
  const { cli } = await initialised();
  const env = { EXECFLEET_TOKEN: (await cli(['token', 'issue', '--cap', 'ShellExecute'])).stdout.trim() };
  const jobs = [{ shell: 'make -j"$(nproc)" check', limits: PROJECT_TESTS }, { shell: 'rm -rf a' }];
  const { stdout } = await cli(['check', '-'], { env, input: toLines(jobs) });
  expect(parseLines(stdout)).toMatchObject([{ allowed: true }, { error: { rule: 'rm-force' } }]);
});

test("init's policy inspects TLS, and one that does not ask for that does not", async () => {
  const { dir, read } = await initialised();
  async function enforcesMethodsUnder(policy: string) {
    const fleet = await localFleet({ policy });
    const token = await fleet.issueToken({ subject: 'a', capabilities: ['ShellExecute', 'HttpGet', 'HttpAllHosts'] });
    return (await fleet.run({ shell: 'true' }, { token })).provenance.methodsEnforced;
  }
  const earlier = temporaryFile('policy.yaml', read('worker/policy.yaml').replace(/^inspect_tls:.*$/m, ''));
  expect([await enforcesMethodsUnder(join(dir, 'worker/policy.yaml')), await enforcesMethodsUnder(earlier)]).toEqual([
    true,
    false,
  ]);
});

test("a local fleet's own policy allows a project's tests", async () => {
  const result = await (await localFleet()).run({ shell: 'ulimit -n', limits: PROJECT_TESTS });
  expect(result).toMatchObject({ stdout: '4096\n', provenance: { limits: PROJECT_TESTS } });
});

test("init gives the gateway of an older directory the workers' policy as it is now, and keeps it current", async () => {
  const { dir, cli, read, write } = await initialised();
  const settings = read('gateway/env');
  expect(settings).toMatch(/^EXECFLEET_POLICY=policy.yaml$/m);
  rmSync(join(dir, 'gateway/policy.yaml'));
  write('gateway/env', settings.replace('\nEXECFLEET_POLICY=policy.yaml\n', ''));
  write('worker/policy.yaml', 'ceilings: { timeoutMs: 7s }\n');

  await cli(['init']);
  expect([read('gateway/env'), statSync(join(dir, 'gateway/env')).mode & 0o777]).toEqual([settings, 0o600]);
  expect(read('gateway/policy.yaml')).toMatch(/^#.*\nceilings: { timeoutMs: 7s }\n$/);
  expect((await cli(['init'])).stderr).toContain('has everything already');

  appendFileSync(join(dir, 'worker/policy.yaml'), 'hosts: []\n');
  await cli(['init']);
  expect(read('gateway/policy.yaml')).toContain('hosts: []');
});

test('init leaves alone a policy that the operator has given the gateway', async () => {
  const { dir, cli, read, write } = await initialised();
  write('gateway/policy.yaml', 'hosts: []');
  await cli(['init']);
  expect(read('gateway/policy.yaml')).toBe('hosts: []');

  rmSync(join(dir, 'gateway/policy.yaml'));
  write('gateway/env', read('gateway/env').replace('=policy.yaml', '=/etc/elsewhere.yaml'));
  expect((await cli(['init'])).stdout).toBe('');
  expect(existsSync(join(dir, 'gateway/policy.yaml'))).toBe(false);
});

test('init makes a lost public key again from its private one', async () => {
  const { dir, cli, read } = await initialised();
  const files = ['keys/issuer.pub', 'notary/notary.pub', 'worker/worker.pub'];
  const before = files.map(read);
  for (const file of files) rmSync(join(dir, file));
  await cli(['init']);
  expect(files.map(read)).toEqual(before);
});
