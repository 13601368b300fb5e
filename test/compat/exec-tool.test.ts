// The numbered tests are the format's acceptance criteria.
import { execTool } from 'execfleet/tools';
import { expect, test, vi } from 'vitest';
import { localFleet } from '../support/fleet/fleet.ts';
import { bearer, call } from '../support/servers/servers.ts';

async function served(tools: ('Exec' | 'exec')[] = ['Exec']) {
  const fleet = await localFleet({ gateway: { tools } });
  const post = (args: unknown, token = fleet.token) =>
    call(`${fleet.url}/tools/call`, { op: 'tool_call', tool_call_id: 'c1', tool: 'Exec', args }, bearer(token));
  const exec = async (args: unknown, token?: string) => (await post(args, token)).body;
  return { ...fleet, post, exec };
}

const refusal = (error: string, message = /./) => ({
  op: 'tool_response',
  tool_call_id: 'c1',
  ok: false,
  error,
  message: expect.stringMatching(message),
});

test('1: the tool does not exist until the operator opts in', async () => {
  for (const tools of [[], ['exec' as const]]) {
    const fleet = await served(tools);
    expect(await fleet.exec({ argv: ['/bin/true'] })).toEqual(refusal('tool_not_found'));
    expect(await fleet.jobEvents()).toEqual([]);
  }
});

test('2: an argv that is no list, holds a non-string, is empty, or names a relative or missing program is refused', async () => {
  const { exec } = await served();
  for (const argv of ['/bin/true', ['/bin/echo', 1], [], ['/bin/echo', ''], ['true'], ['./true']]) {
    expect(await exec({ argv })).toEqual(refusal('invalid_args', /^argv/));
  }
  expect(await exec({ argv: ['/usr/bin/absent'] })).toEqual(refusal('tool_failed', /absent/));
});

test('3: no shell ever sees an argument', async () => {
  expect((await (await served()).exec({ argv: ['/bin/echo', '; id', '$(id)'] })).result.stdout).toBe('; id $(id)\n');
});

test('4: without the Exec grant the answer is permission_denied', async () => {
  const fleet = await served();
  const answer = await fleet.post({ argv: ['/bin/true'] }, await fleet.issueToken({ subject: 'a', tools: ['Read'] }));
  expect([answer.status, answer.body]).toEqual([200, refusal('permission_denied')]);
  expect((await fleet.jobEvents())[1]).toMatchObject({
    kind: 'tool.call.denied',
    payload: { tool: 'Exec', args: { argv: ['/bin/true'] } },
  });
});

test('5: without an fs grant for the program, or for cwd, the answer is fs_denied', async () => {
  const fleet = await served();
  const token = await fleet.issueToken({ subject: 'a', fs: [{ prefix: '/workspace', mode: 'r' }] });
  expect(await fleet.exec({ argv: ['/bin/true'] }, token)).toEqual(refusal('fs_denied'));
  expect(await fleet.exec({ argv: ['/bin/true'], cwd: '/var' })).toEqual(refusal('fs_denied'));
});

test("6: the worker's secrets do not reach the program", async () => {
  vi.stubEnv('MODEL_API_KEY', 'canary');
  const { result } = await (await served().finally(vi.unstubAllEnvs)).exec({
    argv: ['/usr/bin/env'],
    env: { PATH: '/opt' },
  });
  expect(result.stdout.trim().split('\n').sort()).toEqual([
    'HOME=/tmp',
    'LANG=C.UTF-8',
    'LC_ALL=C.UTF-8',
    'PATH=/opt',
    'SHELL=/bin/sh',
    'TERM=dumb',
    'USER=job',
  ]);
});

test('7: a timeout is an ok answer that says timed_out', async () => {
  const answer = await (await served()).exec({ argv: ['/bin/sleep', '900'], timeout_s: 1 });
  expect(answer).toMatchObject({
    ok: true,
    result: { timed_out: true, exit_code: -15, duration_s: expect.toSatisfy((seconds) => seconds >= 1) },
  });
});

test('8: a mebibyte of output is cut to the cap, and flagged', async () => {
  const { result } = await (await served()).exec({
    argv: ['/usr/bin/head', '-c', '1M', '/dev/zero'],
    max_output_bytes: 1024,
  });
  expect(result).toMatchObject({
    exit_code: 0,
    stdout: '\0'.repeat(1024),
    stdout_truncated: true,
    stderr_truncated: false,
  });
});

test('9: a call goes end to end, with every argument, and leaves a dispatched event', async () => {
  const fleet = await served();
  const argv = ['/usr/bin/grep', '-n', '^job', 'passwd'];
  expect(await fleet.exec({ argv, cwd: '/etc', env: { A: 'b' }, timeout_s: 2.5, max_output_bytes: 4096 })).toEqual({
    ...{ op: 'tool_response', tool_call_id: 'c1', ok: true },
    result: {
      exit_code: 0,
      stdout: expect.stringMatching(/^2:job:/),
      stderr: '',
      stdout_truncated: false,
      stderr_truncated: false,
      duration_s: expect.any(Number),
      timed_out: false,
    },
  });
  expect((await fleet.jobEvents())[1]).toMatchObject({
    kind: 'tool.call.dispatched',
    payload: {
      tool: 'Exec',
      args: { argv },
      limits: { timeoutMs: 2500, cpuMs: 2500, graceMs: 1000, memoryBytes: 2 ** 29, fileBytes: 2 ** 26, openFiles: 256 },
    },
  });
});

test('the exported tool keeps the bounds, and reports exits and signals', async () => {
  const tool = execTool(await localFleet());
  expect(tool).toMatchObject({
    name: 'Exec',
    inputSchema: { type: 'object', required: ['argv'], properties: { timeout_s: { minimum: 1, maximum: 600 } } },
  });
  const argv = ['/bin/true'];
  for (const more of [
    { timeout_s: 0.5 },
    { timeout_s: 601 },
    { max_output_bytes: 1023 },
    { max_output_bytes: 2 ** 22 + 1 },
    { cwd: 'a' },
    { env: { _A: 'b' } },
    { env: { A: null } },
    { stdin: '' },
  ]) {
    expect(await tool.call({ argv, ...more })).toEqual({
      ok: false,
      error: 'invalid_args',
      message: expect.stringContaining(Object.keys(more)[0]),
    });
  }
  expect(await tool.call({ argv, cwd: null, timeout_s: 600, max_output_bytes: 2 ** 22 })).toMatchObject({ ok: true });
  expect(await tool.call({ argv: ['/bin/sh', '-c', "printf '\\377'; exit 3"] })).toMatchObject({
    ok: true,
    result: { exit_code: 3, stdout: '\ufffd' },
  });
  expect(await tool.call({ argv: ['/bin/sh', '-c', 'kill -USR1 $$'] })).toMatchObject({
    ok: true,
    result: { exit_code: -10, timed_out: false },
  });
});
