import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { commandLine, parseLines, sharedHost, toLines } from '../../support/fleet/cli.ts';
import { cgroupsOf, descendantsOf, stillAlive } from '../../support/host/host-traces.ts';
import { temporaryFile } from '../../support/host/temporary.ts';
import { useRedis } from '../../support/redis/redis.ts';
import { listening } from '../../support/servers/servers.ts';

const redis = useRedis();
const claimsOf = (token: string) => JSON.parse(Buffer.from(token.split('.')[1], 'base64url').toString());

describe('dev', () => {
  test('publishes private settings while it runs, and leaves no process, cgroup or socket', async () => {
    const { dev, cli, dir, setting } = commandLine();
    const { subprocess } = await dev();
    expect(setting('REDIS_URL')).toBe(`unix://${dir}/redis.sock`);
    expect(['env', 'redis.sock', 'redis', 'keys'].map((name) => statSync(join(dir, name)).mode & 0o077)).toEqual([
      0, 0, 0, 0,
    ]);
    expect(claimsOf(setting('TOKEN')).caps).toHaveLength(9);
    expect(await cli(['run', 'echo', 'hi'])).toMatchObject({ stdout: 'hi\n' });
    expect(await cli(['run', '--url', setting('URL'), 'echo', 'hi'])).toMatchObject({ stdout: 'hi\n' });
    expect(await cli(['dev'])).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('already running') });

    const its = descendantsOf(subprocess.pid);
    expect(its.map(({ name }) => name)).toContain('redis-server');
    subprocess.kill('SIGINT');
    expect(await subprocess).toMatchObject({ exitCode: 0, stdout: '' });
    expect([...stillAlive(its), ...cgroupsOf(subprocess.pid)]).toEqual([]);
    expect(readdirSync(dir).sort()).toEqual(['blobs', 'keys', 'nodes', 'notary', 'policy.yaml', 'redis', 'workers']);
  });

  test('that is killed takes its Redis with it, and starts again with its data', async () => {
    const { dev, cli } = commandLine();
    const { subprocess } = await dev();
    const { id } = JSON.parse((await cli(['run', '--json', 'true'])).stdout);
    const its = descendantsOf(subprocess.pid);
    subprocess.kill('SIGKILL');
    await expect.poll(() => stillAlive(its)).toEqual([]);
    expect(await cli(['status'])).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('unavailable') });

    await dev();
    expect(await cli(['result', id])).toMatchObject({ exitCode: 0 });
  });

  test('hides its keys, socket and policy from a job that can see the directory around them', async () => {
    const host = sharedHost();
    const policyFile = join(host.path, 'policy.yaml');
    writeFileSync(policyFile, JSON.stringify(host.policy), { mode: 0o666 });
    const { dev, cli } = commandLine(join(host.path, 'state'));
    await dev('--policy', policyFile);
    const script = `cd ${host.path} && stat -c %a state && ! cat policy.yaml && ! rm -f policy.yaml`;
    expect(await cli(['run', '--shell', script])).toMatchObject({ exitCode: 0, stdout: '0\n' });
  });

  test("does not replace a settings file of someone's own, nor start with a bad policy", async () => {
    const { cli, dir } = commandLine();
    const policy = temporaryFile('policy.yaml', 'commands: []\nsandbox:\n  memory_limit: lots\n');
    expect(await cli(['dev', '--policy', policy])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('policy.yaml:3: sandbox.memory_limit'),
    });
    expect(existsSync(join(dir, 'env'))).toBe(false);

    writeFileSync(join(dir, 'env'), 'EXECFLEET_REDIS_URL=unix:///production/redis.sock\n');
    expect(await cli(['dev'])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('was not written by a local fleet'),
    });
    expect(readFileSync(join(dir, 'env'), 'utf8')).toContain('production');
  });
});

test('a fleet can be put together by hand, from keys, a policy, a token and any Redis', async () => {
  const [issuer, node] = [commandLine(), commandLine()];
  const [, publicKey] = (await issuer.cli(['keys', 'create'])).stdout.split('\n');
  const fleet = ['--redis-url', redis.url, '--namespace', 'by-hand'];
  const flags = [...fleet, '--public-keys', publicKey];
  expect(await node.cli(['worker', ...flags])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('there is no policy'),
  });
  const missingMount = temporaryFile('policy.yaml', 'mounts: [{path: /absent}]');
  expect((await node.cli(['worker', ...flags, '--policy', missingMount])).stderr).toContain(
    'mount "/absent" does not exist',
  );
  await node.worker(
    ...flags,
    '--policy',
    temporaryFile('policy.yaml', 'commands: [{name: echo, capabilities: [ShellRead]}]'),
  );

  const { stdout: token } = await issuer.cli([
    'token',
    'issue',
    '--namespace',
    'by-hand',
    '--sub',
    'agent',
    '--cap',
    'ShellRead',
  ]);
  const run = (...argv: string[]) => commandLine().cli(['run', ...fleet, ...argv], { env: { EXECFLEET_TOKEN: token } });
  expect(await run('echo', 'hi')).toMatchObject({ exitCode: 0, stdout: 'hi\n' });
  expect(await run('id')).toMatchObject({
    exitCode: 126,
    stderr: expect.stringContaining("not among the policy's commands (echo)"),
  });
});

test('token issue prints the token alone, with what its flags ask for', async () => {
  const { cli } = commandLine();
  expect(await cli(['token', 'issue'])).toMatchObject({
    exitCode: 2,
    stdout: '',
    stderr: expect.stringContaining('execfleet keys create'),
  });
  await cli(['keys', 'create']);
  const flags =
    '--sub a --cap ShellRead --cap PythonExec --fs /a:b:rw --fs /usr/:r --host example.test --ttl 2m --memory 64MB';
  const { stdout } = await cli(['token', 'issue', ...flags.split(' ')]);
  expect(stdout).toMatch(/^[\w-]+\.[\w-]+\.[\w-]+\n$/);
  const { exp, iat, ...claims } = claimsOf(stdout);
  expect([120, 121]).toContain(exp - iat);
  expect(claims).toMatchObject({
    ...{ sub: 'a', caps: ['ShellRead', 'PythonExec'], hosts: ['example.test'], limits: { memoryBytes: 67_108_864 } },
    fs: [
      { prefix: '/a:b', mode: 'rw' },
      { prefix: '/usr', mode: 'r' },
    ],
  });
  expect((await cli(['token', 'issue', '--cap', 'Root'])).stderr).toMatch(/--cap must be one of ShellRead.*not "Root"/);
  expect((await cli(['token', 'issue', '--fs', '/usr'])).stderr).toContain('--fs must be PATH:r or PATH:rw');
});

test('check judges each line by the policy and the token, with no Redis, and runs nothing', async () => {
  const host = sharedHost({ commands: [{ name: 'touch', capabilities: ['ShellWrite'] }] });
  const { cli } = commandLine();
  await cli(['keys', 'create']);
  const { stdout: token } = await cli([
    'token',
    'issue',
    '--cap',
    'ShellWrite,FilesystemRead,FilesystemWrite',
    '--default-fs',
    '--fs',
    `${host.path}:rw`,
  ]);
  const jobs = [
    { argv: ['/bin/touch', 'ran'], cwd: host.path },
    { argv: ['id'] },
    { shell: 'true' },
    { argv: ['touch'], cwd: '/root' },
    7,
  ];
  const { exitCode, stdout } = await cli(['check', '--policy', host.policyFile, '-'], {
    input: toLines(jobs),
    env: { EXECFLEET_TOKEN: token },
  });

  expect(exitCode).toBe(0);
  expect(parseLines(stdout)).toMatchObject([
    { allowed: true, error: null },
    ...['permission_denied', 'permission_denied', 'fs_denied', 'invalid_args'].map((code) => ({
      allowed: false,
      error: { code },
    })),
  ]);
  expect(readdirSync(host.path)).toEqual([]);
});

test.each([
  'dev',
  'run',
  'batch',
  'check',
  'submit',
  'result',
  'status',
  'worker',
  'gateway',
  'keys create',
  'token issue',
  'audit tail',
  'audit export',
])('%s has help', async (command) => {
  const { exitCode, stdout } = await commandLine().cli([...command.split(' '), '--help']);
  expect([exitCode, stdout]).toEqual([
    0,
    expect.stringMatching(new RegExp(`^Usage: execfleet ${command} [\\s\\S]*--dir`)),
  ]);
});

test('a fleet that was meant but is not found is never replaced by a temporary one, or by a stronger token', async () => {
  const { cli, dev, dir } = commandLine();
  expect(await cli(['run', '--dir', `${dir}/typo`, 'true'])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('no fleet is configured'),
  });
  const underFile = { env: { EXECFLEET_DIR: temporaryFile('file', '') } };
  expect(await cli(['run', 'true'], underFile)).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('cannot read the settings'),
  });
  expect((await cli(['status', '--redis-url', `${await loopbackRedis()}/99`])).stderr).toContain(
    'DB index is out of range',
  );

  await dev();
  expect(await cli(['run', 'true'], { env: { EXECFLEET_TOKEN: '' } })).toMatchObject({
    exitCode: 126,
    stderr: expect.stringContaining('there is no token'),
  });
  const unread = cli(['status']);
  unread.stdout?.destroy();
  expect((await unread).stderr).toBe('');
});

/** The file's Redis, by way of a TCP port. */
async function loopbackRedis(): Promise<string> {
  const relay = createServer(
    (socket) => void pipeline(socket, connect(redis.url.replace('unix://', '')), socket, () => {}),
  );
  return `redis://127.0.0.1:${await listening(relay)}`;
}
