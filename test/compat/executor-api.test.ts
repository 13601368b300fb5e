import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { localFleet } from '../support/fleet/fleet.ts';
import { temporaryFile } from '../support/host/temporary.ts';
import { call, mockSite } from '../support/servers/servers.ts';

const EXAMPLE = 'docs/examples/executor-policy.yaml';

async function executor(policy: string | object = EXAMPLE) {
  const fleet = await localFleet({ gateway: {}, policy });
  const execute = (fields: object, headers = {}) =>
    call(`${fleet.url}/execute`, { action_type: 'shell', capability_token: fleet.token, ...fields }, headers);
  return { ...fleet, execute };
}

test('a command gets a 200 with its output and five fields of provenance', async () => {
  const fleet = await executor();
  const capability_token = await fleet.issueToken({
    subject: 'planner',
    capabilities: ['ShellRead', 'FilesystemRead'],
  });
  const request = {
    command: 'ls',
    args: ['-ad', '/tmp'],
    timeout_seconds: 5,
    capability_token,
    metadata: { step: 'list' },
  };
  const { status, headers, body } = await fleet.execute(request, {
    'content-type': 'application/json',
    'x-request-id': 'trace-1',
  });

  expect([status, headers['x-request-id']]).toEqual([200, 'trace-1']);
  expect(body).toEqual({
    ...{ success: true, stdout: '/tmp\n', stderr: '', exit_code: 0, duration_ms: expect.any(Number) },
    provenance: {
      arm_id: 'executor',
      timestamp: expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]+Z$/),
      action_type: 'shell',
      command_hash: createHash('sha256').update('ls -ad /tmp').digest('hex'),
      capabilities_used: ['ShellRead', 'FilesystemRead'],
    },
  });
  expect(await fleet.result(headers['x-job-id'])).toMatchObject({
    metadata: { step: 'list' },
    provenance: { subject: 'planner', limits: { timeoutMs: 5000 } },
  });
  expect((await fleet.execute({ command: 'echo' }, { 'x-request-id': 'a b<' })).headers['x-request-id']).toMatch(
    /^[\da-f-]{36}$/,
  );
});

test('arguments are not interpolated, and only the native digest tells one from two', async () => {
  const fleet = await executor();
  expect((await fleet.execute({ command: 'echo', args: ['$HOME', '; id', '*'] })).body.stdout).toBe('$HOME ; id *\n');
  const [one, two] = [
    await fleet.execute({ command: 'echo', args: ['a b'] }),
    await fleet.execute({ command: 'echo', args: ['a', 'b'] }),
  ];
  expect(one.body.provenance.command_hash).toBe(two.body.provenance.command_hash);
  const [first, second] = await Promise.all([one, two].map(({ headers }) => fleet.result(headers['x-job-id'])));
  expect(first.provenance.sha256.job).not.toBe(second.provenance.sha256.job);
});

test('a non-zero exit is a 200 that is no success, and so is a program that dies or cannot start', async () => {
  const { execute } = await executor({ commands: [{ name: '*', capabilities: [] }] });
  expect(await execute({ command: 'ls', args: ['/absent'] })).toMatchObject({
    status: 200,
    body: { success: false, exit_code: 2, stderr: expect.stringContaining('/absent') },
  });
  const failed = (error: RegExp) => ({
    status: 200,
    body: { success: false, exit_code: null, error: expect.stringMatching(error) },
  });
  expect(await execute({ command: 'sh', args: ['-c', 'kill -SEGV $$'] })).toMatchObject(
    failed(/^Execution failed: killed by SIGSEGV/),
  );
  expect(await execute({ command: 'absent' })).toMatchObject(failed(/^Execution failed: cannot start "absent"/));
});

test('a command that is not allowlisted, or needs a missing capability, gets an audited 403', async () => {
  const fleet = await executor();
  const blocked = await fleet.execute({ command: 'rm', args: ['absent'] });
  expect([blocked.status, blocked.body]).toEqual([
    403,
    {
      success: false,
      error: "Command 'rm' not in allowlist",
      error_type: 'CapabilityViolation',
      allowed_commands: 'echo grep cat ls find head tail git curl wget'.split(' '),
    },
  ]);

  const capability_token = await fleet.issueToken({ subject: 'a', capabilities: ['ShellRead'] });
  expect((await fleet.execute({ command: 'cat', capability_token })).body.error).toBe(
    'Insufficient capability: cat requires FilesystemRead',
  );
  const python = await fleet.execute({ action_type: 'python', command: 'pass', capability_token });
  expect(python).toMatchObject({ status: 403, body: { error: 'Insufficient capability: python requires PythonExec' } });
  expect((await fleet.eventsOf(python.headers['x-job-id'])).map(({ kind }) => kind)).toContain('tool.call.denied');
});

test('a token that is invalid or has expired gets a 401', async () => {
  const fleet = await executor();
  const brief = await fleet.issueToken({ subject: 'a', capabilities: ['ShellRead'], ttl: 1 });
  await expect
    .poll(async () => (await fleet.execute({ command: 'echo', capability_token: brief })).status, { interval: 200 })
    .toBe(401);
  for (const capability_token of [brief, 'tok_unknown', '']) {
    const { status, body } = await fleet.execute({ command: 'echo', capability_token });
    expect([status, body]).toEqual([
      401,
      { success: false, error: 'Capability token expired or invalid', error_type: 'AuthenticationFailure' },
    ]);
  }
});

test('a timeout gets a 408 with the partial output', async () => {
  const { execute } = await executor();
  const { status, body } = await execute({
    action_type: 'python',
    command: 'print("so far")\nwhile True: pass',
    timeout_seconds: 1,
  });
  expect([status, body]).toEqual([
    408,
    {
      success: false,
      error: 'Command execution exceeded timeout of 1 seconds',
      error_type: 'ExecutionTimeout',
      partial_output: 'so far\n',
      duration_ms: expect.toSatisfy((ms) => ms >= 1000),
    },
  ]);
});

test('the timeout is 30 s unless the policy says otherwise, and above 300 s is a 400', async () => {
  const commands = [{ name: 'echo', capabilities: [] }];
  for (const [more, timeoutMs] of [
    [{}, 30_000],
    [{ sandbox: { timeout_seconds: 45 } }, 45_000],
    [{ ceilings: { timeoutMs: 7000 } }, 7000],
  ] as const) {
    const fleet = await executor({ commands, ...more });
    const { headers } = await fleet.execute({ command: 'echo', args: null, timeout_seconds: null });
    expect((await fleet.result(headers['x-job-id'])).provenance.limits?.timeoutMs).toBe(timeoutMs);
  }
  const { execute } = await executor();
  expect((await execute({ command: 'echo', timeout_seconds: 300 })).status).toBe(200);
  expect(await execute({ command: 'echo', timeout_seconds: 301 })).toMatchObject({
    status: 400,
    body: { success: false, error: 'timeout_seconds must be at most 300' },
  });
  expect((await execute({ command: 'echo', args: ['a', 'b\0'] })).body.error).toBe(
    'args[1] must not contain a NUL character',
  );
});

test('python takes its source in command, and args in sys.argv, however long the source', async () => {
  const { execute } = await executor();
  for (const padding of ['', `#${'x'.repeat(300_000)}\n`]) {
    const { body } = await execute({
      action_type: 'python',
      command: `${padding}import sys; print(sys.argv)`,
      args: ['-a', 'b c'],
    });
    expect(body).toMatchObject({ stdout: "['-c', '-a', 'b c']\n", provenance: { capabilities_used: ['PythonExec'] } });
  }
});

test('http takes a URL, or curl or wget with arguments, and a host or method that is not allowed gets a 403', async () => {
  const [site, other] = [await mockSite(), await mockSite()];
  const commands = ['curl', 'wget'].map((name) => ({ name, capabilities: ['HttpGet'] }));
  const fleet = await executor({ commands, hosts: [site.entry], sandbox: { max_processes: 10 } });
  const capability_token = await fleet.issueToken({ subject: 'a', capabilities: ['HttpGet'] });
  const http = (command: string, ...args: string[]) =>
    fleet.execute({ action_type: 'http', command, args, capability_token });
  const forms = (url: string) => [http(url), http('curl', '-se', other.url, url), http('wget', '-qO', '-', url)];

  for (const { status, body } of await Promise.all(forms(`${site.url}/a`))) {
    expect([status, body]).toMatchObject([
      200,
      { success: true, stdout: 'GET /a', provenance: { action_type: 'http', capabilities_used: ['HttpGet'] } },
    ]);
  }
  for (const answer of await Promise.all(forms(other.url))) {
    expect(answer).toMatchObject({
      status: 403,
      body: { error: "Host '127.0.0.1' not in allowlist", error_type: 'CapabilityViolation' },
    });
  }
  for (const posting of [
    ['curl', '-sXPOST'],
    ['curl', '--data', 'a'],
    ['curl', '-T', 'f'],
    ['wget', '--post-data=a'],
  ]) {
    expect((await http(posting[0], ...posting.slice(1), site.url)).body.error).toBe(
      `Insufficient capability: ${posting[0]} requires HttpPost`,
    );
  }
  expect((await http('curl', '-s', `${other.entry}/a`)).status).toBe(403);
  expect(await http('not a url')).toMatchObject({
    status: 400,
    body: { error: 'command must be an http:// or https:// URL' },
  });
  expect([site.seen.length, other.seen.length]).toEqual([3, 0]);
});

test('a shorter allowlist, with inline lists and only some figures, loads too', async () => {
  const allowlist =
    'commands:\n  - name: echo\n    capabilities: [ShellRead]\nhosts:\n  - files.example.test\nsandbox:\n  memory_limit: "64m"\n  timeout_seconds: 15\n';
  const fleet = await executor(temporaryFile('allowlist.yaml', allowlist));
  const { headers } = await fleet.execute({ command: 'echo' });
  expect((await fleet.result(headers['x-job-id'])).provenance.limits).toMatchObject({
    memoryBytes: 67_108_864,
    timeoutMs: 15_000,
    processes: 128,
  });
});

test('an allowlist file loads unchanged, and its figures are enforced', async () => {
  const allowlist = `commands:
  # Reading
  - name: cat
    capabilities:
      - ShellRead
      - FilesystemRead
    description: "Shows a file"
hosts:
  - files.example.test
sandbox:
  memory_limit: "96m"
  cpu_limit: 0.5
  timeout_seconds: 20
  max_processes: 6
  readonly_root: true
  writable_paths:
    - /tmp
    - /workspace
`;
  const fleet = await executor(temporaryFile('allowlist.yaml', allowlist));
  const { headers } = await fleet.execute({ command: 'cat', timeout_seconds: 120 });
  expect((await fleet.result(headers['x-job-id'])).provenance.limits).toMatchObject({
    memoryBytes: 100_663_296,
    cpus: 0.5,
    processes: 6,
    timeoutMs: 120_000,
  });
  for (const limits of [{ memoryBytes: '97m' }, { cpus: 1 }, { processes: 7 }]) {
    expect(await fleet.run({ argv: ['cat'], limits })).toMatchObject({
      outcome: 'denied',
      error: { code: 'permission_denied' },
    });
  }
});
