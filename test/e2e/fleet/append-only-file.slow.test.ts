import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
import { all } from '../../support/redis/redis.ts';
import { DURABLE, type RedisProcess, redisProcess } from '../../support/redis/redis-process.ts';

const TRUE = { argv: ['true'] };
const RESULTS = 'execfleet:{default}:results';

const rewritten = ({ admin }: RedisProcess) =>
  expect.poll(() => admin.info('persistence')).toMatch(/aof_rewrite_in_progress:0.*aof_rewrites:[1-9]/s);

async function durabilityBy({ cli }: Awaited<ReturnType<typeof remoteFleet>>) {
  const { stdout } = await cli(['doctor', '--allow-missing', 'cgroup']);
  return /.*durability.*/.exec(stdout)?.[0];
}

test('a result that a crash left half stored does not replace another at the next restart', async () => {
  const server = await redisProcess(DURABLE);
  const { client, worker } = await remoteFleet(server.url);
  await worker();
  const first = await client.run(TRUE);
  const [[, fields]] = await server.admin.xrange(RESULTS, '-', '+');
  await server.killInMidWrite('XADD', RESULTS, '2-0', ...fields);
  await server.start();
  const second = await client.run(TRUE);

  await rewritten(server);
  await server.kill();
  await server.start();
  expect((await all(client.results())).map(({ id }) => id)).toEqual([first.id, second.id]);
  expect(await server.admin.acl('LOG')).toEqual([]);
});

test('the notary has the file rewritten while no worker is running, once for each start of Redis', async () => {
  const server = await redisProcess(DURABLE);
  const { client, notary } = await remoteFleet(server.url);
  await notary('--redis-url', server.url('notary'));
  await server.kill();
  await server.start();
  await rewritten(server);
  await client.submit(TRUE);
  await client.checkpoint();
  expect(await server.admin.info('persistence')).toContain('aof_rewrites:1\r');
});

test('a worker that may not have the file rewritten says so and goes on, and the doctor warns', async () => {
  const server = await redisProcess(DURABLE);
  await server.admin.acl('SETUSER', 'execfleet-worker', '-bgrewriteaof');
  const fleet = await remoteFleet(server.url);
  const { printed } = await fleet.worker();
  await printed(/will not rewrite its append-only file.*NOPERM/);
  expect(await fleet.client.run(TRUE)).toMatchObject({ ok: true });
  expect(await durabilityBy(fleet)).toMatch(/^warning.*not been rewritten/);
});

test('a file that Redis could not replay is reported and kept, so that its jobs come back once the cause is mended', async () => {
  const server = await redisProcess(DURABLE);
  const fleet = await remoteFleet(server.url);
  const { id } = await fleet.client.submit(TRUE);
  const [file, users] = [`${server.dir}/users.acl`, readFileSync(`${server.dir}/users.acl`, 'utf8')];
  async function restartWith(text: string) {
    await server.kill();
    writeFileSync(file, text);
    await server.start();
  }

  await restartWith(users.replace(/^user default .*/m, 'user default off'));
  const { printed, subprocess } = await fleet.worker();
  await printed(/could not replay all of its stored writes/);
  expect(await durabilityBy(fleet)).toMatch(/^FAILED.*could not replay/);
  subprocess.kill();
  await subprocess;

  await restartWith(users);
  expect(await fleet.client.inspect(id)).toMatchObject({ state: 'waiting' });
});
