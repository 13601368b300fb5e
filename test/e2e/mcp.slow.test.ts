import { expect, test } from 'vitest';
import { beacon } from '../support/beacon.ts';
import { fleetOnHost, localFleet } from '../support/fleet.ts';
import { mcpClient } from '../support/mcp.ts';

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
  await expect.poll(async () => (await fleet.status()).waiting).toBe(1);
  process.kill(first.transport.pid, 'SIGTERM');
  await Promise.all([job.ended, calls]);
  expect((await second.call('list_files', { path: '' })).text).toBe('[the directory is empty]');

  await fleet.close();
  expect(await second.call('list_files', {})).toEqual({
    isError: true,
    text: expect.stringContaining('the fleet gave no answer'),
  });
});
