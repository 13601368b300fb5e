import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { fleetOnHost, localFleet } from '../../support/fleet/fleet.ts';
import { mcpClient, mcpCommand, NEWEST_REVISION } from '../../support/fleet/mcp.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { beacon } from '../../support/servers/beacon.ts';

test('a call that no worker is there for keeps its client waiting, and is then given up', async () => {
  const fleet = await localFleet({ concurrency: 0 });
  const { call } = await mcpClient({ EXECFLEET_DIR: fleet.dir }, '--workspace', 'any');
  const updates = [];
  expect(
    await call('run_command', { command: 'true' }, { onprogress: (update) => updates.push(update) }),
  ).toMatchObject({
    isError: true,
    text: expect.stringContaining('has no worker'),
    result: { outcome: 'cancelled', attempt: 0 },
  });
  expect(updates[0]).toEqual({ progress: 1 });
});

test('SIGTERM ends the running call and the waiting one, and a fleet that has gone is no result', async () => {
  const { fleet, host } = await fleetOnHost();
  const [first, second] = await Promise.all(
    [1, 2].map(() => mcpClient({ EXECFLEET_DIR: fleet.dir }, '--workspace', 'shared')),
  );
  const job = beacon(host.path);
  const calls = Promise.allSettled([job.wait, 'touch ran'].map((command) => first.call('run_command', { command })));
  await job.started;
  process.kill(first.transport.pid, 'SIGTERM');
  await Promise.all([job.ended, calls]);
  expect((await second.call('list_files', { path: '' })).text).toBe('[the directory is empty]');

  await fleet.close();
  expect(await second.call('list_files', {})).toEqual({
    images: [],
    isError: true,
    text: expect.stringContaining('the fleet gave no answer'),
  });
});

test("every call is answered before the official client's own timeout, also behind others or with Redis frozen", async () => {
  const [fleet, frozen] = await Promise.all([localFleet(), localFleet()]);
  const [{ call }, other, stuck] = await Promise.all(
    [fleet, fleet, frozen].map(({ dir }) => mcpClient({ EXECFLEET_DIR: dir })),
  );
  const redisPid = Number(/process_id:(\d+)/.exec(await frozen.redis.info('server'))[1]);
  process.kill(redisPid, 'SIGSTOP');

  const command = "echo begun; trap '' TERM; sleep 100";
  const [first, second, third, tied, unanswered] = await Promise.all([
    call('run_command', { command }),
    call('run_command', { command }),
    call('list_files', {}),
    other.call('run_command', { command, timeout_s: 60 }),
    stuck.call('run_command', { command: 'true' }),
  ]).finally(() => process.kill(redisPid, 'SIGCONT'));
  expect(first.result).toMatchObject({ outcome: 'timed_out', stdout: 'begun\n' });
  expect(second.result).toMatchObject({
    outcome: 'cancelled',
    stdout: 'begun\n',
    advice: expect.stringContaining('stopped 55 s'),
  });
  expect(third.result).toMatchObject({ outcome: 'cancelled', advice: expect.stringContaining('Nothing was run') });
  expect(tied.result).toMatchObject({ outcome: 'cancelled', stdout: 'begun\n' });
  expect(unanswered.text).toContain('the fleet gave no answer');
});

test('a client that first tries the revisions on a second server still gets its named workspace', async () => {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: 'auto' } });
  await client.connect(
    new StdioClientTransport(mcpCommand({ XDG_STATE_HOME: temporaryDirectory() }, '--workspace', 'notes')),
  );
  onTestFinished(() => client.close());
  expect(client.getNegotiatedProtocolVersion()).toBe(NEWEST_REVISION);
  expect((await client.callTool({ name: 'list_files', arguments: {} })).isError).toBe(false);
});
