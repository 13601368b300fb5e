import { mkdirSync, readFileSync } from 'node:fs';
import { shellTool } from 'execfleet/tools';
import { expect, test } from 'vitest';
import { goDuration } from '../../packages/dialects/src/shell-output.ts';
import { commandLine, parseLines, sharedHost, toLines } from '../support/fleet/cli.ts';
import { localFleet } from '../support/fleet/fleet.ts';
import { temporaryFile } from '../support/host/temporary.ts';
import { all } from '../support/redis/redis.ts';
import { bearer, call } from '../support/servers/servers.ts';

const blocked = (reason: string) => ({ error: `Command blocked by safety guard (${reason})` });

test('output is one text, with stderr, the exit line or a note that there was none', async () => {
  const tool = shellTool(await localFleet());
  expect(tool).toMatchObject({ name: 'exec', inputSchema: { required: ['command'] } });
  const answers = {
    'echo out': ['out\n', 0],
    'echo out; echo err >&2': ['out\n\nSTDERR:\nerr\n', 0],
    'echo out; echo err >&2; exit 1': ['out\n\nSTDERR:\nerr\nExit code: exit status 1', 1],
    'printf out; exit 2': ['out\nExit code: exit status 2', 2],
    'exit 3': ['Exit code: exit status 3', 3],
    'kill $$': ['Exit code: signal: terminated', -1],
    true: ['(no output)', 0],
  };
  for (const [command, [output, exit_code]] of Object.entries(answers))
    expect(await tool.call({ command })).toEqual({ output, exit_code });
});

test('it is cut at 10,000 characters with a true count, however little the worker kept', async () => {
  const tool = shellTool(await localFleet());
  const repeat = (text: string, times: number) => `yes '${text}' | head -n ${times} | tr -d '\\n'`;
  const outputOf = async (command: string) => (await tool.call({ command })).output;
  expect(await outputOf(repeat('a', 10_000))).toBe('a'.repeat(10_000));
  expect(await outputOf(repeat('a', 15_000))).toBe(`${'a'.repeat(10_000)}\n... (truncated, 5000 more chars)`);
  expect(await outputOf(`${repeat('😀€', 200_000)}; printf é >&2`)).toBe(
    `${'😀€'.repeat(5000)}\n... (truncated, 390010 more chars)`,
  );
});

test('a timeout gives the partial output, after a grace of 2 s', async () => {
  const fleet = await localFleet();
  const answer = await shellTool(fleet, { timeoutMs: 500 }).call({ command: "trap '' TERM; echo so far; sleep 900" });
  expect(answer).toEqual({ error: 'Command timed out after 500ms', output: 'so far\n' });
  expect((await all(fleet.results()))[0]).toMatchObject({
    signal: 'SIGKILL',
    usage: { wallMs: expect.toSatisfy((ms) => ms >= 2500) },
  });
  expect([1500, 60_000, 300_000, 3_661_000].map(goDuration)).toEqual(['1.5s', '1m0s', '5m0s', '1h1m1s']);
});

test("the timeout is 60 s by default, and 0 means the policy's ceiling, which an operator can lift", async () => {
  const timeoutWith = async (policy: object, timeoutMs?: number | string) => {
    const fleet = await localFleet({ policy });
    await shellTool(fleet, { timeoutMs }).call({ command: 'true' });
    return (await all(fleet.results()))[0].provenance.limits?.timeoutMs;
  };
  const found = [
    await timeoutWith({}),
    await timeoutWith({}, '5m'),
    await timeoutWith({}, 0),
    await timeoutWith({ ceilings: { timeoutMs: '2d' } }, 0),
  ];
  expect(found).toEqual([60_000, 300_000, 600_000, 172_800_000]);
});

test('it can work in a lasting host directory, under the same path, and keep to it', async () => {
  const host = sharedHost({ tools: {} });
  mkdirSync(`${host.path}/src`);
  const tool = shellTool(await localFleet({ policy: host.policy }), { workspace: host.path, restrict: true });
  await tool.call({ command: 'pwd > note' });
  expect(readFileSync(`${host.path}/note`, 'utf8')).toBe(`${host.path}\n`);
  for (const working_dir of ['src', `${host.path}/src`]) {
    expect(await tool.call({ command: `cat ../note ${host.path}/note | wc -l 2>/dev/null`, working_dir })).toEqual({
      output: '2\n',
      exit_code: 0,
    });
  }

  expect(await tool.call({ command: 'cat /etc/hostname' })).toMatchObject(blocked('path outside working dir'));
  expect(await tool.call({ command: 'ls', working_dir: '/tmp' })).toMatchObject(blocked('path outside working dir'));
  expect(await tool.call({ command: 'cat ../absent' })).toMatchObject(blocked('path traversal detected'));
  expect(await tool.call({ command: 'echo $(true)' })).toMatchObject({
    ...blocked('dangerous pattern detected'),
    rule: 'command-substitution',
  });
  expect(await tool.call({ command: 'ls', working_dir: 'absent' })).toEqual({
    error: expect.stringMatching(/^failed to start command: .*absent/),
  });
});

test("the gateway serves it only with --tools, in the policy's workspace", async () => {
  const host = sharedHost();
  const fleet = await localFleet({
    policy: { ...host.policy, tools: { exec: { workspace: host.path, restrict_to_workspace: true } } },
  });
  const { gateway } = commandLine(fleet.dir);
  const [without, withTools] = await Promise.all([gateway(), gateway('--tools')]);
  const exec = (url: string, parameters: object) =>
    call(`${url}/tools/call`, { tool: 'exec', parameters }, bearer(fleet.token));

  expect(await exec(without.url, { command: 'pwd' })).toMatchObject({ status: 404, body: { error: 'tool_not_found' } });
  expect(await exec(withTools.url, { command: 'pwd' })).toMatchObject({
    status: 200,
    body: { output: `${host.path}\n`, exit_code: 0 },
  });
  expect(await exec(withTools.url, { command: 'ls /etc' })).toMatchObject({
    status: 200,
    body: blocked('path outside working dir'),
  });
  expect((await call(`${withTools.url}/tools/call`, { tool: 'exec', parameters: { command: 'pwd' } })).status).toBe(
    401,
  );
});

// Through `check`, so that none of these commands is run.
test.each([
  ['commands: []', [false, false, true, false]],
  [
    'tools:\n  exec:\n    enable_deny_patterns: true\n    custom_deny_patterns:\n      - "\\\\bwipe-cache\\\\b"',
    [false, false, false, false],
  ],
  [
    'tools:\n  exec:\n    enable_deny_patterns: true\n    custom_allow_patterns:\n      - "^git push origin draft-"  # drafts only',
    [true, false, true, false],
  ],
  ['tools:\n  exec:\n    enable_deny_patterns: false', [true, true, true, true]],
])('the guard follows the policy %j', async (yaml, allowed) => {
  const { cli } = commandLine();
  await cli(['keys', 'create']);
  const env = { EXECFLEET_TOKEN: (await cli(['token', 'issue', '--cap', 'ShellExecute'])).stdout };
  const input = toLines(
    ['git push origin draft-1', 'git push origin main', 'wipe-cache', 'cat $(find . -name a)'].map((shell) => ({
      shell,
    })),
  );
  const { stdout } = await cli(['check', '--policy', temporaryFile('config.yaml', yaml), '-'], { input, env });
  expect(parseLines(stdout).map((verdict) => verdict.allowed)).toEqual(allowed);
});
