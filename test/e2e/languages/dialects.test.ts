import { execa } from 'execa';
import { expect, test } from 'vitest';
import { commandLine, sharedHost } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';
import { call, mockSite } from '../../support/servers/servers.ts';

function python(file: string, env: Record<string, string>) {
  return execa('python3', ['-B', `test/e2e/languages/clients/${file}`], { env, reject: false });
}

test("Python clients get both protocols from dev's URLs, any gateway answers, and no token reaches the log", async () => {
  const { dev, gateway, cli, setting } = commandLine();
  const { policyFile } = sharedHost({ languages: { ruby: { enabled: false } } });
  const dialects = ['--dialect', 'judge0', '--dialect', 'sandboxfusion'];
  const { subprocess } = await dev('--policy', policyFile, '--log-level', 'trace', ...dialects);
  const [other, issued] = await Promise.all([
    gateway('--dialect', 'judge0'),
    cli(['token', 'issue', '--sub', 'other']),
  ]);
  const env = {
    ...Object.fromEntries(['TOKEN', 'JUDGE0_URL', 'SANDBOXFUSION_URL'].map((name) => [name, setting(name)])),
    OTHER_JUDGE0_URL: `${other.url}/judge0`,
    OTHER_TOKEN: issued.stdout.trim(),
  };
  for (const { exitCode, stderr } of await Promise.all([
    python('judge0_client.py', env),
    python('sandboxfusion_client.py', env),
  ]))
    expect(exitCode, stderr).toBe(0);

  const off = await call(`${other.url}/sandboxfusion/${env.TOKEN}/run_code`, {});
  expect(off).toMatchObject({
    status: 404,
    body: { error: { message: expect.stringContaining('--dialect sandboxfusion') } },
  });
  for (const running of [other.subprocess, subprocess]) {
    running.kill('SIGTERM');
    const { stderr } = await running;
    expect(stderr).toContain('request refused');
    for (const part of env.TOKEN.split('.').slice(1)) expect(stderr).not.toContain(part.slice(0, 40));
  }
});

test("a callback is a PUT with Judge0's body, to a host that the policy allows, and refusals are audited", async () => {
  const bodies: string[] = [];
  const site = await mockSite((_, response, body) => response.end(String(bodies.push(body))));
  const policy = { commands: [{ name: '*', capabilities: [] }], callbacks: { hosts: [site.entry] } };
  const fleet = await localFleet({ policy, gateway: { dialects: ['judge0'] } });
  const submit = async (callback_url: string) => {
    const submission = { language_id: 46, source_code: 'echo hi >&2; yes | head -c 1000000', callback_url };
    return (await call(`${fleet.judge0Url}/submissions?wait=true`, submission, { 'x-auth-token': fleet.token })).body;
  };
  const { token } = await submit(`${site.url}/done`);
  await expect.poll(() => bodies).toHaveLength(1);
  expect(site.seen).toMatchObject([{ method: 'PUT', url: '/done' }]);
  const { stdout, message, ...rest } = JSON.parse(bodies[0]);
  expect(rest).toMatchObject({ token, stderr: btoa('hi\n'), compile_output: null, status: { id: 3 } });
  expect([atob(stdout).length, atob(message)]).toEqual([180 * 1024, expect.stringContaining('cut short')]);

  const unlisted = await mockSite();
  expect(await submit(unlisted.url)).toMatchObject({
    status: { id: 13 },
    message: expect.stringContaining('callbacks.hosts'),
  });
  expect(unlisted.seen).toEqual([]);
  expect(await submit('not a URL')).toHaveProperty('callback_url');
  expect(await all(fleet.audit({ kind: 'job.refused' }))).toHaveLength(1);
});

test('a program is compiled once for each subject, by whichever request comes first', async () => {
  const fleet = await localFleet({ gateway: { dialects: ['sandboxfusion'] } });
  const code = '#include <stdio.h>\nint main() { putchar(getchar() + 1); }';
  const run = async (stdin: string, url = fleet.sandboxfusionUrl) =>
    (await call(url, { language: 'c', code, stdin })).body;
  const answers = [...(await Promise.all(['a', 'b', 'c'].map((stdin) => run(stdin)))), await run('d')];
  expect(answers.map(({ run_result }) => run_result.stdout)).toEqual(['b', 'c', 'd', 'e']);
  expect((await fleet.status()).outcomes).toEqual({ exited: 1 + 4 });

  const token = await fleet.issueToken({
    subject: 'other',
    capabilities: ['FilesystemRead', 'FilesystemWrite', 'FilesystemDelete'],
  });
  expect(await run('x', fleet.sandboxfusionUrl.replace(fleet.token, token))).toMatchObject({ status: 'Success' });
  expect((await fleet.status()).outcomes).toEqual({ exited: 5 + 2 });
});
