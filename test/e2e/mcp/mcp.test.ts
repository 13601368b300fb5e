import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Client as FirstClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { execa } from 'execa';
import { verifyResult } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine, parseLines } from '../../support/fleet/cli.ts';
import { fleetOnHost, HOST_CAPABILITIES, localFleet } from '../../support/fleet/fleet.ts';
import { mcpClient, mcpCommand, NEWEST_REVISION } from '../../support/fleet/mcp.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { beacon } from '../../support/servers/beacon.ts';

test("the tools share a workspace, which is the connection's own and ends with it", async () => {
  const fleet = await localFleet();
  const [one, other] = await Promise.all([1, 2].map(() => mcpClient({ EXECFLEET_DIR: fleet.dir })));
  expect(one.tools.map(({ name }) => name)).toEqual([
    'run_command',
    'run_python',
    'read_file',
    'write_file',
    'edit_file',
    'list_files',
    'read_output',
    'stop_command',
  ]);

  expect(await one.call('write_file', { path: 'src/a.txt', content: 'één\n' })).toMatchObject({
    text: 'wrote 6 bytes to "src/a.txt"',
    isError: false,
  });
  const ran = await one.call('run_command', {
    command: 'cat - >> a.txt; wc -l < a.txt',
    cwd: 'src',
    stdin: 'two\n',
    timeout_s: null,
  });
  expect(ran).toMatchObject({ text: 'exit code 0\nstdout:\n2', result: await fleet.result(ran.result.id) });
  expect(() => verifyResult(ran.result, join(fleet.dir, 'workers'))).not.toThrow();
  expect(await one.call('run_python', { code: 'exit(open("src/a.txt").read())' })).toMatchObject({
    text: 'exit code 1\nstderr:\néén\ntwo\n',
    result: { outcome: 'exited', exitCode: 1 },
    isError: true,
  });
  expect(await one.call('read_file', { path: '/workspace/src/a.txt', start_line: 2 })).toMatchObject({
    text: 'two\n',
    result: { content: 'two\n' },
  });
  await one.call('write_file', { path: 'b', content: '/wA=', encoding: 'base64' });
  expect(await one.call('read_file', { path: 'b' })).toMatchObject({
    text: expect.stringContaining('not text: 2 bytes'),
    result: { files: { b: { bytes: 2 } } },
  });
  expect((await one.call('list_files', { recursive: true })).text).toBe('b (2 bytes)\nsrc/\nsrc/a.txt (10 bytes)');
  expect(await other.call('read_file', { path: 'b' })).toMatchObject({
    isError: true,
    result: { error: { code: 'not_found' } },
  });
  await expect(one.call('rm', {})).rejects.toThrow('only run_command');

  // The other connection has only read.
  expect(await fleet.workspaces()).toHaveLength(1);
  await Promise.all([one.client.close(), other.client.close()]);
  await expect.poll(fleet.workspaces).toEqual([]);
});

test('long output keeps both ends, and no answer is too large for the client', async () => {
  const fleet = await localFleet({
    policy: { commands: [{ name: '*', capabilities: [] }], defaults: { outputBytes: '4m' } },
  });
  const { call } = await mcpClient({ EXECFLEET_DIR: fleet.dir });
  for (const last of [9000, 900_000]) {
    const { text } = await call('run_command', { command: `seq ${last}; echo oops >&2` });
    expect(text).toMatch(
      new RegExp(`^exit code 0\nstdout:\n1\n2\n.*bytes is left out.*\n${last}\nstderr:\noops$`, 's'),
    );
    expect(text.length).toBeLessThan(7000);
  }
  // JSON takes six bytes for each of these.
  const { result } = await call('run_command', { command: 'head -c 20M /dev/zero > big; head -c 3M big; echo end' });
  expect(result).toMatchObject({ stdoutBytes: 3 * 2 ** 20 + 4, stdoutTruncated: true });
  expect(result.stdout.slice(-4)).toBe('end\n');
  expect((await call('read_file', { path: 'big' })).result.files.big).toEqual({
    bytes: 20 * 2 ** 20,
    modifiedAt: expect.any(String),
    sha256: expect.any(String),
  });

  // `call` checks the size of each answer.
  const awkward = ["'\\x01'", "'\"'", "'\\n'", "'語'", "'😀'"];
  for (const character of awkward) {
    const code = `import sys\nfor to in sys.stdout, sys.stderr, open('f', 'w'): print(${character} * 100_000, file=to, flush=True)`;
    const { result } = await call('run_python', { code });
    expect([result.stdout.length, result.stderr.length].map((length) => length > 1500)).toEqual([true, true]);
    expect((await call('read_output', { job_id: result.id })).result.content.length).toBeGreaterThan(2500);
    expect((await call('read_file', { path: 'f' })).result.content.length).toBeGreaterThan(2500);
  }
  const path = Array(15).fill('\x01'.repeat(250)).join('/');
  for (const [name, input] of [
    ['read_file', { path }],
    ['write_file', { path, content: 'a' }],
    ['read_file', { path }],
    ['list_files', { recursive: true }],
    [
      'run_command',
      { command: 'true', ...Object.fromEntries(Array.from({ length: 5000 }, (_, at) => [`key-${at}`, 1])) },
    ],
  ])
    await call(name, input);

  await call('run_command', { command: 'mkdir many; cd many; seq 2000 | xargs touch; seq 2000 > 1' });
  const listing = (await call('list_files', { path: 'many' })).result;
  expect(listing.advice).toContain(`the first ${listing.entries.length} of 2000`);
  const twoLines = (await call('read_file', { path: 'many/1', start_line: 7, end_line: 8 })).result;
  expect([twoLines.content, JSON.stringify(twoLines).includes('base64')]).toEqual(['7\n8\n', false]);
  expect(() => verifyResult({ ...twoLines, content: undefined }, join(fleet.dir, 'workers'))).not.toThrow();
});

test('a model that follows what an answer says gets all the output that was kept', async () => {
  const fleet = await localFleet();
  const { call } = await mcpClient({ EXECFLEET_DIR: fleet.dir });
  async function readOn(shown: string) {
    const [, head, request] = /^(.*?)\n\[\.\.\. [^\n]* read_output (\{.*?\}) \.\.\.\]/s.exec(shown);
    const [input, pages] = [JSON.parse(request), [{ content: head }]];
    for (let { offset } = input; offset !== undefined; offset = pages.at(-1).nextOffset)
      pages.push((await call('read_output', { ...input, offset })).result);
    return { pages, whole: pages.map(({ content }) => content).join('') };
  }

  const { text, result } = await call('run_command', { command: "seq -f '%g語' 20000 >&2" });
  const expected = Array.from({ length: 20_000 }, (_, at) => `${at + 1}語\n`).join('');
  for (const shown of [result.stderr, text.replace('exit code 0\nstderr:\n', '')])
    expect((await readOn(shown)).whole).toBe(expected);

  const long = (await call('run_command', { command: 'seq 200000' })).result;
  const { pages, whole } = await readOn(long.stdout);
  expect(whole).toBe((await fleet.result(long.id)).stdout);
  expect(pages.filter(({ advice }) => advice?.includes('only a part of the 1288895 bytes'))).toHaveLength(1);

  const another = await fleet.run({ shell: 'echo private' });
  for (const input of [{ job_id: another.id }, { job_id: long.id, offset: -1 }])
    expect(await call('read_output', input)).toMatchObject({ isError: true, result: undefined });
});

test('an answer explains a limit that was reached, and the argument that it names raises it', async () => {
  const fleet = await localFleet({
    policy: { commands: [{ name: '*', capabilities: [] }], defaults: { timeoutMs: 20_000 } },
  });
  const { call } = await mcpClient({ EXECFLEET_DIR: fleet.dir });
  const command = 'head -c 1M /dev/zero > /tmp/f; true';
  const { text, result } = await call('run_command', { command, limits: { scratchBytes: 65_536, cpus: null } });
  expect(result).toMatchObject({ ok: true, limitsHit: ['scratchBytes'] });
  for (const shown of [text, result.advice])
    expect(shown).toMatch(/limit of 64 KiB.* or raise limits\.scratchBytes\.$/);
  // Our default timeout gives way to the policy's, if that is lower.
  expect(result.provenance.limits.timeoutMs).toBe(20_000);
  expect((await call('run_command', { command, limits: { scratchBytes: 2 ** 21 } })).result.limitsHit).toBeUndefined();
  expect((await call('run_command', { command, limits: { processes: 5000 } })).text).toContain(
    'limits.processes up to 1024.',
  );
});

test('it speaks the newest revision, and the earlier ones', async () => {
  const { host, fleet } = await fleetOnHost();
  const env = { EXECFLEET_DIR: fleet.dir };
  // The job waits until its output has been shown, since a client drops progress that it reads with the answer.
  const { wait, started, release } = beacon(host.path);
  const echo = { name: 'run_command', arguments: { command: `echo hi; ${wait}` } };
  async function withFirstClient() {
    const client = new FirstClient({ name: 'test', version: '1' });
    await client.connect(new StdioClientTransport(mcpCommand(env)));
    onTestFinished(() => client.close());
    await client.listTools();
    const shown = [];
    const onprogress = ({ message }) => message && shown.push(message) && started.then(release);
    const answer = await client.callTool(echo, undefined, { onprogress });
    expect([answer.structuredContent.stdout, shown]).toEqual(['hi\n', ['hi\n']]);
    expect(answer.structuredContent.provenance.limits.timeoutMs).toBe(50_000);
  }
  async function withOldestRevision() {
    const params = { protocolVersion: '2024-11-05', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
    const { command, args } = mcpCommand(env);
    const server = execa(command, args, { env });
    server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params })}\n`);
    server.stdout.once('data', () => server.stdin.end());
    expect(JSON.parse((await server).stdout).result.protocolVersion).toBe('2024-11-05');
  }
  const [{ client }] = await Promise.all([mcpClient(env), withFirstClient(), withOldestRevision()]);
  expect(client.getNegotiatedProtocolVersion()).toBe(NEWEST_REVISION);
});

test('a refusal says what is allowed instead', async () => {
  const fleet = await localFleet({ gateway: {}, policy: { commands: [{ name: '*', capabilities: [] }] } });
  const as = async (request: object) =>
    mcpClient({ EXECFLEET_URL: fleet.url, EXECFLEET_TOKEN: await fleet.issueToken({ subject: 'agent', ...request }) });
  const [narrow, wide] = await Promise.all([
    as({ capabilities: ['PythonExec', 'FilesystemRead'], limits: { memoryBytes: '128m' } }),
    as({ capabilities: HOST_CAPABILITIES }),
  ]);
  const refusals = [
    [
      narrow,
      'run_command',
      { command: 'ls' },
      'permission_denied',
      'Allowed by the token: run_python, read_file, list_files.',
    ],
    [narrow, 'run_python', { code: 'pass', memory_mb: 256 }, 'permission_denied', 'memory_mb up to 128.'],
    [wide, 'run_command', { command: 'ls', timeout_s: 'long' }, 'invalid_args', 'with that put right.'],
    [wide, 'run_command', { command: 'ls', timeout_s: 86_401 }, 'permission_denied', 'timeout_s up to 86400.'],
    [wide, 'run_command', { command: 'ls', cwd: '/root' }, 'fs_denied', '/workspace (read and write)'],
    [wide, 'run_command', { command: 'cat <<< hi' }, 'guard_blocked', 'Allowed instead: the stdin argument'],
    [wide, 'read_file', { path: '../etc/passwd' }, 'invalid_args', 'Allowed instead'],
    [wide, 'write_file', { path: 'a/', content: '' }, 'invalid_args', 'Allowed instead'],
    [wide, 'run_command', { command: 'echo "a' }, 'guard_blocked', 'syntax put right'],
    [wide, 'run_command', { cmd: 'ls' }, 'invalid_args', 'Allowed instead'],
  ];
  for (const [{ call }, name, input, code, advice] of refusals) {
    expect(await call(name, input)).toMatchObject({
      isError: true,
      text: expect.stringContaining(advice),
      result: { outcome: 'denied', error: { code }, advice: expect.stringContaining(advice) },
    });
  }
  expect((await wide.call('run_command', { command: 'echo begun; sleep 30', timeout_s: 0.5 })).text).toBe(
    'timed out after 500 ms\nstdout:\nbegun\nDo less in one call, or raise timeout_s.',
  );
});

test('progress carries output while the job runs, and a cancel or a hang-up kills it', async () => {
  const { fleet, host } = await fleetOnHost();
  const { call, client } = await mcpClient({ EXECFLEET_DIR: fleet.dir });
  const [gate, updates] = [beacon(host.path), []];
  const onprogress = (update) => updates.push(update);
  const shown = () => updates.map(({ message }) => message ?? '').join('');
  const answer = call(
    'run_command',
    { command: `echo one; ${gate.wait}; echo two >&2; ${beacon(host.path).hold}; sleep 30` },
    { onprogress },
  );
  answer.catch(() => {});
  await gate.started;
  await expect.poll(shown).toBe('one\n');
  gate.release();
  await expect.poll(shown).toBe('one\ntwo\n');
  expect(updates[1].progress).toBeGreaterThan(updates[0].progress);
  const { jobId } = (await fleet.jobEvents()).at(-1);
  await fleet.cancel(jobId);
  expect(await answer).toMatchObject({ isError: true, text: 'cancelled\nstdout:\none\nstderr:\ntwo' });

  const cancelling = new AbortController();
  for (const end of [() => cancelling.abort(), () => client.close()]) {
    const job = beacon(host.path);
    const signal = cancelling.signal.aborted ? undefined : cancelling.signal;
    const refused = expect(call('run_command', { command: job.wait }, { signal })).rejects.toThrow();
    await job.started;
    const { jobId } = (await fleet.jobEvents()).at(-1);
    await Promise.all([end(), job.ended, refused]);
    expect((await fleet.result(jobId)).outcome).toBe('cancelled');
  }
});

test('with no fleet it starts one, whose audit trail and named workspace last', async () => {
  const env = { XDG_STATE_HOME: temporaryDirectory() };
  const home = join(env.XDG_STATE_HOME, 'execfleet/mcp');
  const servers = await Promise.all([[], [], ['--workspace', 'notes']].map((args) => mcpClient(env, ...args)));
  for (const { call } of servers) await call('run_command', { command: 'echo kept > a' });
  await Promise.all(servers.map(({ client }) => client.close()));
  expect(readdirSync(home)).toEqual(['1', '2', 'named']);

  expect((await (await mcpClient(env, '--workspace', 'notes')).call('read_file', { path: 'a' })).text).toBe('kept\n');
  const { cli } = commandLine(join(home, '1'));
  const events = parseLines((await cli(['audit', 'export', '--archive', '--kind', 'tool'])).stdout);
  expect(events.map(({ payload }) => payload.args.argv.at(-1))).toEqual(['open session', 'echo kept > a', 'delete']);
  // That fleet is down, and no other may stand in for it.
  expect(await cli(['mcp'], { env })).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining('no fleet is configured'),
  });
  expect(await cli(['mcp', '--workspace', '../x'])).toMatchObject({ exitCode: 2, stdout: '' });
});
