import { Client as FirstClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fleetOnHost, HOST_CAPABILITIES, localFleet } from '../../support/fleet/fleet.ts';
import { mcpClient, mcpOverHttp } from '../../support/fleet/mcp.ts';
import { beacon } from '../../support/servers/beacon.ts';

const AGENT = { subject: 'agent', capabilities: [...HOST_CAPABILITIES, 'PythonExec'] };
const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

describe.each(['stdio', 'HTTP'])('over %s', (way) => {
  async function connected() {
    const { host, fleet } = await fleetOnHost({ gateway: {} });
    const token = await fleet.issueToken({ ...AGENT, fs: host.grants });
    const mcp =
      way === 'HTTP' ? mcpOverHttp(fleet.url, token) : mcpClient({ EXECFLEET_URL: fleet.url, EXECFLEET_TOKEN: token });
    const { call } = await mcp;
    const sessionOf = ({ result }) => fleet.session(result.provenance.session);
    return { host, fleet, call, sessionOf };
  }

  test('commands share a shell and an interpreter, until the answer says that they were lost', async () => {
    const { call, sessionOf } = await connected();
    const run = (command: string, more = {}) => call('run_command', { command, ...more });
    await run('mkdir -p src; cd src; export A=1; echo kept > /tmp/t; [[ -n $BASH_VERSION ]] && echo bash > b');
    expect((await run('echo $PWD $A; cat b /tmp/t')).result.stdout).toBe('/workspace/src 1\nbash\nkept\n');
    expect((await call('read_file', { path: '/tmp/t' })).text).toBe('kept\n');
    await call('run_python', { code: 'x = 6' });
    expect((await call('run_python', { code: 'x * 7' })).result.stdout).toBe('42\n');

    const lower = await run('echo $A', { memory_mb: 64 });
    expect(lower.text).toMatch(/^exit code 0\nstdout:\n1\n.*stay at memoryBytes 536870912/);
    expect((await run('true', { memory_mb: 100_000 })).result.outcome).toBe('denied');
    expect((await run('echo $A')).result.stdout).toBe('1\n');
    const higher = await run('export B=2; echo $PWD $A', { memory_mb: 600 });
    expect(higher.text).toMatch(/stdout:\n\/workspace\nThe sandbox was restarted/);

    await sessionOf(higher).close();
    const lost = await run('touch never');
    expect(lost).toMatchObject({
      isError: true,
      text: expect.stringContaining('Nothing was run. The sandbox has ended'),
    });
    expect((await run('ls; echo $B')).result.stdout).toBe('src\n\n');
  });

  test('a background command is started, read and stopped', async () => {
    const { call, host } = await connected();
    const { wait, started, release, ended } = beacon(host.path);
    const server = await call('run_command', {
      command: `cd /tmp; echo one; ${wait}; echo two; sleep 900`,
      background: true,
    });
    expect(server).toMatchObject({ isError: false, result: { running: true } });
    const job_id = server.result.id;
    await started;
    await expect
      .poll(async () => (await call('read_output', { job_id })).result)
      .toMatchObject({ content: 'one\n', nextOffset: 4, running: true });
    release();
    await expect.poll(async () => (await call('read_output', { job_id, offset: 4 })).result.content).toBe('two\n');

    expect(await call('stop_command', { job_id })).toMatchObject({
      isError: false,
      text: 'cancelled\nstdout:\none\ntwo',
    });
    await ended;
    expect((await call('read_output', { job_id, offset: 4 })).text).toContain('the command has ended: cancelled');
    expect((await call('run_command', { command: 'pwd' })).result.stdout).toBe('/workspace\n');
  });

  test('a file is edited by an exact string, and a picture is shown', async () => {
    const { call } = await connected();
    await call('write_file', { path: 'a', content: '\uFEFFa = 1\r\nb = 1\r\n', executable: true });
    const edit = (old_string: string, new_string: string, more = {}) =>
      call('edit_file', { path: 'a', old_string, new_string, ...more });
    expect(await edit('= 1', '= 2')).toMatchObject({ isError: true, text: expect.stringContaining('2 times') });
    expect(await edit('c = 1', '')).toMatchObject({ isError: true, text: expect.stringContaining('not in it') });
    // Calls that are made at once run in turn, so neither edit is lost.
    await Promise.all([edit('1\nb', '$&\nc'), edit('=', ':=', { replace_all: true })]);
    expect((await call('run_command', { command: 'test -x a && cat a' })).result.stdout).toBe(
      '\uFEFFa := $&\r\nc := 1\r\n',
    );

    await call('write_file', { path: 'dot.jpg', content: PNG, encoding: 'base64' });
    expect((await call('read_file', { path: 'dot.jpg' })).images).toEqual([
      { type: 'image', mimeType: 'image/png', data: PNG },
    ]);
  });
});

test("each of matplotlib's charts comes back as a picture", async () => {
  const fleet = await localFleet();
  const { call } = await mcpClient({ EXECFLEET_DIR: fleet.dir });
  const code = 'import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\nplt.bar([1], [2]);\npass';
  const { images, result } = await call('run_python', { code });
  expect([result.stderr.includes('non-interactive'), images.map(({ mimeType }) => mimeType)]).toEqual([
    false,
    ['image/png', 'image/png'],
  ]);
  expect(images[0].data).not.toBe(images[1].data);
  expect((await call('run_python', { code: '1' })).images).toEqual([]);
  await call('run_python', { code: 'figure, axes = plt.subplots()' });
  expect((await call('run_python', { code: 'axes.set_title("t"); figure' })).images).toHaveLength(1);
});

test("an offset in a background command's output means the same once the command has ended", async () => {
  const { host, fleet } = await fleetOnHost();
  const { call } = await mcpClient({ EXECFLEET_DIR: fleet.dir });
  const { wait, started, release } = beacon(host.path);
  const { id: job_id } = (
    await call('run_command', { command: `seq 300000; ${wait}; echo last; echo why >&2; exit 3`, background: true })
  ).result;
  await started;
  const read = async (offset: number) => (await call('read_output', { job_id, offset })).result;
  await expect.poll(() => read(1_988_888)).toMatchObject({ content: '300000\n', nextOffset: 1_988_895 });
  release();
  await fleet.result(job_id);
  expect(await read(1_988_895)).toMatchObject({
    content: 'last\n',
    advice: expect.stringMatching(/exit code 3.*stderr has output/),
  });
  const inGap = await read(1_000_000);
  expect([inGap.advice, inGap.nextOffset]).toEqual([
    expect.stringContaining('no longer kept'),
    1_988_900 - 131_072 + 20_480,
  ]);
});

test('where there is no session, each call has its own sandbox and says so', async () => {
  const fleet = await localFleet({ policy: { commands: [], sessions: { max_per_worker: 0 } } });
  const { call } = await mcpClient({ EXECFLEET_DIR: fleet.dir });
  expect((await call('run_command', { command: 'echo a > a; sleep 100 & true' })).text).toMatch(
    /a sandbox of its own.*sessions\.max_per_worker.*\n1 background process was still running/,
  );
  expect((await call('run_command', { command: 'cat a' })).result.stdout).toBe('a\n');
  expect((await call('run_command', { command: 'true', background: true })).text).toContain(
    'background needs a session',
  );
});

test("over HTTP a caller reaches only its own subject's calls, from any request", async () => {
  const fleet = await localFleet({ gateway: {} });
  const [mine, theirs] = await Promise.all(
    [AGENT, { ...AGENT, subject: 'other', roles: ['operator'] }].map((each) => fleet.issueToken(each)),
  );
  const [first, again, elsewhere, other] = await Promise.all([
    mcpOverHttp(fleet.url, mine),
    mcpOverHttp(fleet.url, mine),
    mcpOverHttp(fleet.url, mine, '?workspace=second'),
    mcpOverHttp(fleet.url, theirs),
  ]);
  const { id: job_id, provenance } = (await first.call('run_command', { command: 'export A=1; echo private' })).result;
  expect(provenance.subject).toBe('agent');
  expect((await again.call('run_command', { command: 'echo $A' })).result.stdout).toBe('1\n');
  for (const { call } of [elsewhere, other]) {
    expect((await call('run_command', { command: 'echo $A' })).result.stdout).toBe('\n');
    for (const tool of ['read_output', 'stop_command'])
      expect(await call(tool, { job_id })).toMatchObject({ isError: true, result: undefined });
  }
  const post = (path: string, headers = {}) => fetch(`${fleet.url}${path}`, { method: 'POST', headers, body: '{}' });
  expect((await post('/mcp')).status).toBe(401);
  expect((await post('/mcp?workspace=../a', { authorization: `Bearer ${mine}` })).status).toBe(400);
});

test("over HTTP an older client's cancel kills its job, as a newer one's does", async () => {
  const { host, fleet } = await fleetOnHost({ gateway: {} });
  const token = await fleet.issueToken({ ...AGENT, fs: host.grants });
  const older = new FirstClient({ name: 'test', version: '1' });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await older.connect(new StreamableHTTPClientTransport(new URL('/mcp', fleet.url), { requestInit }));
  onTestFinished(() => older.close());
  const { client: newer } = await mcpOverHttp(fleet.url, token);
  for (const callTool of [(call, options) => older.callTool(call, undefined, options), newer.callTool.bind(newer)]) {
    const [job, cancelling] = [beacon(host.path), new AbortController()];
    const refused = expect(
      callTool({ name: 'run_command', arguments: { command: job.wait } }, { signal: cancelling.signal }),
    ).rejects.toThrow();
    await job.started;
    await Promise.all([cancelling.abort(), job.ended, refused]);
  }
});
