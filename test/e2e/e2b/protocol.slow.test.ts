// What E2B's protocol has and its JavaScript SDK does not send, and what no SDK should.
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { e2b, e2bFleet, pointAt } from '../../support/fleet/e2b.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { call } from '../../support/servers/servers.ts';

async function rawSandbox() {
  const fleet = await e2bFleet();
  const sandbox = await e2b.Sandbox.create();
  const headers = { 'e2b-sandbox-id': sandbox.sandboxId, 'x-access-token': sandbox.envdAccessToken };
  const post = (path: string, body: unknown, more = {}) => call(fleet.e2bUrl + path, body, { ...headers, ...more });
  async function stream(path: string, message: object) {
    const body = Buffer.concat([Buffer.alloc(5), Buffer.from(JSON.stringify(message))]);
    body.writeUInt32BE(body.length - 5, 1);
    return fetch(fleet.e2bUrl + path, { method: 'POST', headers, body });
  }
  return { fleet, sandbox, post, stream };
}

test('a watcher is asked for its events, and gives each once', async () => {
  const { sandbox, post } = await rawSandbox();
  const ask = async (method: string, body: object) => (await post(`/filesystem.Filesystem/${method}`, body)).body;
  const watcher = await ask('CreateWatcher', { path: '.' });
  const events: object[] = [];
  const poll = async () => events.push(...(await ask('GetWatcherEvents', watcher)).events);
  await sandbox.commands.run('mkdir a');
  await expect.poll(poll).toBe(1);
  await sandbox.commands.run('rmdir a');
  await expect.poll(poll).toBe(2);
  expect(events).toEqual(['CREATE', 'REMOVE'].map((type) => ({ name: 'a', type: `EVENT_TYPE_${type}` })));
  expect(await ask('RemoveWatcher', watcher)).toEqual({});
  expect((await ask('GetWatcherEvents', watcher)).code).toBe('not_found');
  expect((await ask('CreateWatcher', { path: 'missing' })).code).toBe('not_found');
});

test('any program can be started with its arguments as they are, and sent SIGTERM by its tag', async () => {
  const { sandbox, post, stream } = await rawSandbox();
  const args = ['-c', 'trap "exit 7" TERM; printf %s "$0" > said; sleep 600 & wait', "$(a) 'b'"];
  const response = await stream('/process.Process/Start', { process: { cmd: 'sh', args }, tag: 'mine' });
  await expect.poll(() => sandbox.files.read('said')).toBe("$(a) 'b'");
  expect(await sandbox.commands.list()).toMatchObject([{ tag: 'mine' }]);
  await post('/process.Process/SendSignal', { process: { tag: 'mine' }, signal: 'SIGNAL_SIGTERM' });
  expect(await response.text()).toContain('"exitCode":7');
});

test("an access token is good for its own sandbox and purpose, and is not the caller's key", async () => {
  const { fleet, sandbox, post } = await rawSandbox();
  const other = await e2b.Sandbox.create();
  for (const token of ['', fleet.token, other.envdAccessToken, sandbox.trafficAccessToken])
    expect((await post('/process.Process/List', {}, { 'x-access-token': token })).status).toBe(401);
  expect((await post('/v2/sandboxes', undefined, { 'x-api-key': sandbox.envdAccessToken })).status).toBe(401);
  expect((await post('/v2/sandboxes', undefined, { 'x-api-key': fleet.token })).body).toHaveLength(2);
  expect((await post('/execute', { code: '1', context_id: 7 })).body.message).toMatch(/context_id/);
});

test('a damaged upload is refused, and writes nothing', async () => {
  const { sandbox, post } = await rawSandbox();
  const part = '--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\nstart';
  const damaged: [string, unknown, object][] = [
    ['/files', part, { 'content-type': 'multipart/form-data; boundary=b' }],
    ['/files', part, { 'content-type': 'multipart/form-data' }],
    ['/files?path=a', gzipSync('whole').subarray(0, 14), { 'content-encoding': 'gzip' }],
    ['/files?path=a%00b', 'text', {}],
    ['/files', 'text', {}],
  ];
  for (const request of damaged) expect((await post(...request)).status).toBe(400);
  expect(await sandbox.files.list('.')).toEqual([]);
});

test('the dialect is off unless it is asked for, and dev writes what a client needs', async () => {
  const plain = await localFleet({ gateway: {} });
  pointAt(`${plain.url}/e2b`, 'e2b_00');
  await expect(e2b.Sandbox.create()).rejects.toThrow(/--dialect e2b/);

  const { dev, setting, cli } = commandLine();
  await dev('--dialect', 'e2b');
  pointAt(setting('E2B_URL'), setting('E2B_KEY'));
  expect((await (await e2b.Sandbox.create()).commands.run('echo hi')).stdout).toBe('hi\n');
  expect((await cli(['gateway', '--e2b-domain', 'localhost'])).stderr).toMatch(/needs --dialect e2b/);
});
