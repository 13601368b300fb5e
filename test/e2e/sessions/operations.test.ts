import { expect, test } from 'vitest';
import { fleetOver, localFleet } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';

test.each(['Redis', 'HTTP'] as const)('over %s, paths are described, watched and removed', async (way) => {
  const { client } = await fleetOver(way);
  const session = await client.openSession({ home: '/home/user' });
  await session.run({ shell: 'mkdir -m 700 ~/a; ln -s /tmp ~/a/link; printf kept > /tmp/kept' });
  expect((await session.run({ operation: { kind: 'stat', path: 'a', depth: 2 } })).entries).toMatchObject([
    { path: 'a', type: 'directory', mode: 0o700 },
    { path: 'a/link', type: 'link', target: '/tmp', targetType: 'directory' },
  ]);

  const watch = await session.submit({ operation: { kind: 'watch', path: '/home/user/a' } });
  let lines = '';
  for await (const { text } of watch.output()) {
    if (!lines) await session.run({ operation: { kind: 'remove', path: 'a' } });
    lines += text;
  }
  expect(lines).toBe('{"change":"ready","name":""}\n{"change":"remove","name":"link"}\n');
  expect([await session.list('.'), String(await session.read('/tmp/kept'))]).toEqual([[], 'kept']);
});

test('a workspace that is kept only if its session is closed goes when that is cancelled', async () => {
  const fleet = await localFleet();
  const open = (workspace: string) => fleet.openSession({ workspace, keepWorkspace: 'if-closed' });
  const [closed, cancelled] = await Promise.all([open('closed'), open('cancelled')]);
  await Promise.all([closed.close(), fleet.job(cancelled.id).cancel()]);
  await cancelled.result();
  expect(await fleet.workspaces()).toMatchObject([{ name: 'closed' }]);
  const deletions = (await all(fleet.audit())).filter(({ kind }) => kind === 'workspace.deleted');
  expect(deletions).toMatchObject([{ payload: { workspace: 'cancelled', reason: 'session_ended' } }]);

  const token = await fleet.issueToken({ subject: 'careful', capabilities: ['FilesystemRead', 'FilesystemWrite'] });
  const refused = fleet.openSession({ workspace: 'a', keepWorkspace: 'if-closed' }, { token });
  await expect(refused).rejects.toThrow(/FilesystemDelete/);
  const session = await fleet.openSession({}, { token });
  await expect(session.run({ operation: { kind: 'remove', path: 'a' } })).rejects.toThrow(/FilesystemDelete/);
});
