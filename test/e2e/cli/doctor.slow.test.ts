import { chmodSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { BIN, commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory, temporaryFile } from '../../support/host/temporary.ts';
import { listening } from '../../support/servers/servers.ts';

/** The findings that are not `ok`, each as one line. */
function troublesIn(json: string): Record<string, string> {
  const findings = JSON.parse(json).findings.filter(({ status }) => status !== 'ok');
  return Object.fromEntries(
    findings.map(({ check, status, detail, remedies }) => [check, [status, detail, ...remedies].join(' | ')]),
  );
}

/** With none of the tests' own Redis users. */
async function redisFor(socket: string, ...settings: string[]) {
  const server = execa(
    process.env.PLAIN_REDIS_SERVER,
    ['--port', '0', '--unixsocket', socket, '--dir', temporaryDirectory(), ...settings],
    { reject: false },
  );
  onTestFinished(async () => void (server.kill() && (await server)));
  await new Promise((ready) => server.stdout.on('data', (text) => /ready to accept/i.test(text) && ready(true)));
}

const LENIENT = ['--json', '--allow-missing', 'cgroup'];

test('what init writes is a whole fleet, in which each process has only its own keys, and the doctor finds it well', async () => {
  const { dir, cli } = commandLine();
  const socket = join(temporaryDirectory(), 'redis.sock');
  expect(await cli(['init', '--redis-url', `unix://${socket}`])).toMatchObject({ exitCode: 0 });
  await redisFor(socket, '--aclfile', join(dir, 'redis/users.acl'), '--appendonly', 'yes');
  const as = (role: string) => commandLine(join(dir, role));
  const [gateway] = await Promise.all([as('gateway').gateway(), as('worker').worker(), as('notary').notary()]);

  const env = { EXECFLEET_TOKEN: (await cli(['token', 'issue'])).stdout.trim() };
  const [allowed, denied] = await Promise.all(
    ['echo', 'uname'].map((name) => cli(['run', '--json', '--url', gateway.url, name], { env })),
  );
  expect([allowed.exitCode, denied.exitCode]).toEqual([0, 126]);
  const offer = await fetch(`${gateway.url}/capabilities`, {
    headers: { authorization: `Bearer ${env.EXECFLEET_TOKEN}` },
  });
  expect(await offer.json()).toMatchObject({
    allowed_commands: ['echo', 'cat', 'grep', 'ls'],
    ceilings: { processes: 1024 },
  });
  expect(await cli(['audit', 'verify', '--result', temporaryFile('result.json', allowed.stdout)])).toMatchObject({
    exitCode: 0,
  });
  expect(await cli(['audit', 'verify'])).toMatchObject({ exitCode: 0 });
  const { stdout: privateKeys } = await execa('grep', ['-rl', 'PRIVATE KEY'], { cwd: dir });
  expect(privateKeys.split('\n').sort()).toEqual(['keys/issuer.key', 'notary/notary.key', 'worker/worker.key']);
  expect(statSync(join(dir, 'worker/env')).mode & 0o077).toBe(0);

  const { stdout, exitCode } = await as('worker').cli(['doctor', ...LENIENT], { env });
  expect([exitCode, Object.keys(troublesIn(stdout)).filter((check) => !/limit|Landlock/.test(check))]).toEqual([0, []]);
});

test("init makes new passwords each time, replaces nothing, and renews the users' rules", async () => {
  const [one, other] = [commandLine(), commandLine()];
  await Promise.all([one, other].map(({ cli }) => cli(['init'])));
  const read = (file: string, { dir } = one) => readFileSync(join(dir, file), 'utf8');
  expect(read('worker/env')).not.toBe(read('worker/env', other));
  const [users, settings] = [read('redis/users.acl'), read('worker/env')];
  expect(users).not.toContain(/:(\w{48})@/.exec(settings)[1]);

  writeFileSync(join(one.dir, 'redis/users.acl'), `user execfleet-worker outdated\r\nuser mine on\r\n`);
  writeFileSync(join(one.dir, 'worker/policy.yaml'), 'hosts: []');
  rmSync(join(one.dir, 'gateway/issuer.pub'));
  expect((await one.cli(['init'])).stdout).toMatch(/^\S+gateway\/issuer.pub\n\S+gateway\/policy.yaml\n\S+users.acl\n$/);
  expect([read('redis/users.acl'), read('worker/env'), read('worker/policy.yaml')]).toEqual([
    `${users}user mine on\n`,
    settings,
    'hosts: []',
  ]);
  const { dir } = await localFleet({ concurrency: 0 });
  expect(await commandLine(dir).cli(['init'])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("a local fleet's"),
  });
});

test('init refuses to split a fleet between two keys, or two places', async () => {
  const { dir, cli } = commandLine();
  await cli(['init', '--redis-url', 'redis://queue.test', '--namespace', 'one']);
  const refused = (words: string) => ({ exitCode: 2, stderr: expect.stringContaining(words) });
  const moves = await Promise.all([
    cli(['init', '--redis-url', 'redis://other.test']),
    cli(['init', '--namespace', 'two']),
  ]);
  expect(moves).toMatchObject(Array(2).fill(refused('names another Redis or namespace')));
  rmSync(join(dir, 'notary/env'));
  await cli(['init']);
  expect(readFileSync(join(dir, 'notary/env'), 'utf8')).toMatch(/execfleet-notary:\w+@queue.test\n.*=one\n/);
  rmSync(join(dir, 'keys'), { recursive: true });
  expect(await cli(['init'])).toMatchObject(refused('worker/issuer.pub lacks the key'));
});

test('the doctor finds every fault of a configuration at once, each with its remedy', async () => {
  const { dir, cli } = commandLine();
  const socket = join(dir, 'redis.sock');
  await Promise.all([redisFor(socket, '--maxmemory-policy', 'allkeys-lru'), cli(['keys', 'create'])]);
  chmodSync(join(dir, 'keys/issuer.key'), 0o644);
  const policy = { commands: [{ name: 'absent-tool', capabilities: [] }], secrets: { a: { file: '/absent' } } };
  const flags = [
    '--redis-url',
    `unix://${socket}`,
    '--policy',
    temporaryFile('policy.yaml', JSON.stringify(policy)),
    '--worker-key',
    '/absent',
  ];
  const { stdout, exitCode } = await cli(['doctor', ...LENIENT, ...flags], {
    env: {
      EXECFLEET_TOKEN: 'a.b.c',
      EXECFLEET_DATA_DIR: '/dev/null/data',
      EXECFLEET_TLS_CERT: '/absent',
      EXECFLEET_TLS_KEY: '/absent',
    },
  });
  expect(exitCode).toBe(1);
  expect(troublesIn(stdout)).toMatchObject({
    eviction: expect.stringMatching(/^failed.*allkeys-lru.*noeviction/),
    durability: expect.stringMatching(/^warning.*appendonly yes/),
    workers: expect.stringMatching(/^warning.*execfleet worker/),
    'issuer key': expect.stringMatching(/^warning.*chmod/),
    'worker key': expect.stringMatching(/^failed.*no such file.*keys create/),
    workspaces: expect.stringMatching(/^failed.*--data-dir/),
    TLS: expect.stringMatching(/^failed.*--tls-cert/),
    token: expect.stringMatching(/^failed/),
    secrets: expect.stringMatching(/^failed.*\/absent/),
    commands: expect.stringMatching(/^warning.*absent-tool/),
  });
});

test('the doctor knows an old Redis, another system than Linux, and a missing engine', async () => {
  const info = 'redis_version:6.2.14\r\n';
  const replyTo = (command: string) =>
    /^info$/im.test(command) ? `$${info.length}\r\n${info}\r\n` : /hello/i.test(command) ? '%0\r\n' : '+OK\r\n';
  const old = createServer((socket) =>
    socket.on('data', (sent) => socket.write(String(sent).split(/^\*/m).slice(1).map(replyTo).join(''))),
  );
  const asMac = `--import=data:text/javascript,Object.defineProperty(process,'platform',{value:'darwin'})`;
  const { cli } = commandLine();
  const [elsewhere, engineless] = await Promise.all([
    cli(['doctor', '--json', '--redis-url', `redis://127.0.0.1:${await listening(old)}`], {
      env: { NODE_OPTIONS: asMac },
    }),
    cli(['doctor', '--json', '--sandbox-engine', 'absent-engine'], { env: { SANDBOX_TYPE: 'docker' } }),
  ]);
  expect(troublesIn(elsewhere.stdout)).toMatchObject({
    sandbox: expect.stringMatching(/^failed.*not darwin.*virtual machine/),
    Redis: expect.stringMatching(/^failed.*6\.2\.14.*install Redis 7/),
  });
  expect(troublesIn(engineless.stdout).sandbox).toMatch(/cannot run absent-engine \| install it/);
});

test.each([
  [{ SANDBOX_TYPE: 'firecracker' }, /SANDBOX_TYPE must be native or docker.*use docker, with --sandbox-runtime/],
  [{ SANDBOX_TYPE: 'kubernetes' }, /use native, in workers that run as pods/],
  [{ SANDBOX_TYPE: 'chroot' }, /must be native or docker, not "chroot"$/m],
  [{ EXECFLEET_SANDBOX_RUNTIME: 'runsc' }, /need --sandbox-type docker/],
])('a fleet given %j does not start, and says what to use', async (env, message) => {
  expect(await commandLine().cli(['dev', '--port', '0'], { env })).toMatchObject({
    exitCode: 2,
    stderr: expect.stringMatching(message),
  });
});

test("the AppArmor profile names this installation's launcher", async () => {
  const { stdout } = await commandLine().cli(['doctor', '--apparmor']);
  expect(stdout).toContain(`profile execfleet "${resolve('dist/execfleet-launcher')}" flags=(unconfined) {\n  userns,`);
});

const AS_NOBODY = 'setpriv --reuid=65534 --regid=65534 --clear-groups';
// Like a container engine's filter, it refuses a clone that makes any namespace.
const FILTERED = `python3 -c 'import ctypes, os, struct, sys
clone = {"x86_64": 56, "aarch64": 220}[os.uname().machine]
steps = [(32, 0, 0, 0), (21, 0, 3, clone), (32, 0, 0, 16), (69, 0, 1, 0x7e020000), (6, 0, 0, 0x50001), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])'`;

// Each is staged in namespaces of its own, so the host is untouched.
test.for([
  ['an old kernel', 'setarch --uname-2.6', 'host', /upgrade to Linux 5\.12/],
  ['no delegated cgroup', AS_NOBODY, 'memory limit', /Delegate=yes/],
  ['no CAP_SYS_ADMIN', 'setpriv --bounding-set=-sys_admin', 'sandbox', /root lacks CAP_SYS_ADMIN/],
  ['no CAP_SYS_CHROOT', 'setpriv --bounding-set=-sys_chroot', 'sandbox', /root lacks CAP_SYS_CHROOT/],
  ['a seccomp filter', FILTERED, 'sandbox', /create namespaces.*seccomp=unconfined/],
  [
    'a masked /proc',
    `unshare -m sh -c 'mount --bind /dev/null /proc/version; exec "$@"' sh ${AS_NOBODY}`,
    'sandbox',
    /systempaths=unconfined/,
  ],
  ['too few ids', 'unshare -Ur', 'sandbox', /--job-uid/],
  [
    'no user namespaces',
    `unshare --map-user=7 --map-group=7 --keep-caps sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"' sh`,
    'sandbox',
    /max_user_namespaces=16384/,
  ],
])('on a host with %s, the doctor gives the remedy', async ([, staging, check, remedy], { skip }) => {
  const canStage =
    process.getuid?.() === 0 &&
    !(await execa('sh', ['-c', `${staging} ${process.execPath} ${BIN} --version`], { reject: false })).failed;
  if (!canStage) console.warn('SKIPPED: this needs root, and a checkout and a Node that any user can read');
  skip(!canStage);
  const { stdout, exitCode } = await execa(
    'sh',
    ['-c', `${staging} "$@"`, 'sh', process.execPath, BIN, 'doctor', '--json'],
    { cwd: '/', reject: false },
  );
  expect([exitCode, troublesIn(stdout)[check]]).toEqual([1, expect.stringMatching(remedy)]);
});
