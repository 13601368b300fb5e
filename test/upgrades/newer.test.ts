// What a process does with something that a later version has stored.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { verifyReceipt } from 'execfleet';
import { expect, test } from 'vitest';
import { fleetOnHost } from '../support/fleet/fleet.ts';
import { temporaryDirectory } from '../support/host/temporary.ts';

const PREFIX = 'execfleet:{default}';
const LEFT = { code: 'unavailable', message: expect.stringContaining('newer format'), details: { newer: true } };

test('a job is left as it is, by workers, sweeps, cancels and revocations, and others run past it', async () => {
  const { fleet, worker, tokenFor } = await fleetOnHost({ concurrency: 0, gateway: {} });
  const token = await tokenFor('later');
  const [waiting, overdue] = [
    await fleet.submit({ argv: ['echo', 'kept'] }),
    await fleet.submit({ argv: ['true'] }, { token }),
  ];
  const records = () => Promise.all([waiting, overdue].map(({ id }) => fleet.redis.hgetall(`${PREFIX}:job:${id}`)));
  for (const { id } of [waiting, overdue]) await fleet.redis.hset(`${PREFIX}:job:${id}`, 'v', 2);
  await fleet.redis.zadd(`${PREFIX}:due`, 0, overdue.id);
  const before = await records();

  const { printed } = await worker();
  await printed(new RegExp(`job ${waiting.id} is in a newer format`));
  await expect(fleet.cancel(waiting.id)).rejects.toMatchObject(LEFT);
  await expect(waiting.result()).rejects.toMatchObject(LEFT);
  expect(await fleet.revoke({ token })).toMatchObject({ jobs: 1 });
  const expiring = await fleet.submit({ argv: ['true'], limits: { memoryBytes: '4m' }, expiresInMs: 1 });
  await expect.poll(() => fleet.redis.hget(`${PREFIX}:job:${expiring.id}`, 'state')).toBe('finished');
  expect(await fleet.run({ argv: ['true'] })).toMatchObject({ ok: true });
  expect(await records()).toEqual(before);

  // As if a worker that reads it had come.
  await fleet.redis.hset(`${PREFIX}:job:${waiting.id}`, 'v', 1);
  expect(await fleet.result(waiting.id)).toMatchObject({ stdout: 'kept\n', attempt: 1 });
});

test('readers and groups stop just before a result, and do not pass over it', async () => {
  const { fleet } = await fleetOnHost();
  const { id } = await fleet.run({ argv: ['true'] });
  await fleet.redis.xadd(`${PREFIX}:results`, '2-0', 'v', 2, 'result', 'novel');
  await fleet.redis.hset(`${PREFIX}:state`, 'resultSeq', 2);

  const results = fleet.results();
  expect((await results.next()).value).toMatchObject({ id });
  await expect(results.next()).rejects.toMatchObject(LEFT);
  const group = fleet.consumeResults({ group: 'g' });
  await (await group.next()).value.ack();
  await expect(group.next()).rejects.toMatchObject(LEFT);
  await expect(fleet.consumeResults({ group: 'g' }).next()).rejects.toMatchObject(LEFT);
});

test('a worker does not take over a node with such a workspace, and a batch, such a journal', async () => {
  const { fleet, cli, worker } = await fleetOnHost({ concurrency: 0 });
  const data = temporaryDirectory();
  const { subprocess } = await worker('--data-dir', data);
  await fleet.run({ argv: ['touch', 'f'], workspace: 'w' });
  const batch = () => cli(['batch', '--out', join(data, 'out'), '-'], { input: '{"argv": ["true"]}' });
  await batch();
  await (subprocess.kill() && subprocess);

  const about = join(data, 'workspaces', readdirSync(join(data, 'workspaces'))[0], 'about.json');
  for (const file of [about, join(data, 'out.journal')])
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll('"v":1', '"v":2'));
  const refused = { exitCode: 1, stderr: expect.stringContaining('newer format') };
  expect(await cli(['worker', '--allow-missing', 'cgroup', '--data-dir', data])).toMatchObject(refused);
  expect(await batch()).toMatchObject(refused);
  expect(await fleet.workspaces()).toMatchObject([{ name: 'w', lost: null }]);
  expect(() => verifyReceipt({ v: 2 }, [])).toThrow('newer format');
});
