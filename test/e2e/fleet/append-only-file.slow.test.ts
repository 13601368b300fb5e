import { expect, test } from 'vitest';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
import { descendantsOf } from '../../support/host/host-traces.ts';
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
  await printed(/not been rewritten, since it refuses BGREWRITEAOF/);
  expect(await fleet.client.run(TRUE)).toMatchObject({ ok: true });
  expect(await durabilityBy(fleet)).toMatch(/^warning.*not been rewritten/);
  await server.admin.acl('SETUSER', 'execfleet-worker', '+bgrewriteaof');
  await rewritten(server);
});

test("a service's own refusal is passed on", async () => {
  const server = await redisProcess([...DURABLE, 'rename-command BGREWRITEAOF ""']);
  const { printed } = await (await remoteFleet(server.url)).worker();
  await printed(/not been rewritten, since it answers: ERR unknown command/);
});

test('a rewrite that is killed is reported and tried again, unless an earlier one has gone through', async () => {
  const server = await redisProcess([...DURABLE, 'rdb-key-save-delay 60000000']);
  await server.admin.set('slow', 'to save');
  const fleet = await remoteFleet(server.url);
  const { printed } = await fleet.worker();
  const persistence = () => expect.poll(() => server.admin.info('persistence'));
  async function killRewrite() {
    await server.admin.config('SET', 'rdb-key-save-delay', '0');
    for (const { pid } of descendantsOf(server.subprocess().pid)) process.kill(pid, 'SIGKILL');
  }
  await killRewrite();
  await printed(/not been rewritten, since that failed/);
  await persistence().toContain('aof_last_bgrewrite_status:ok');

  await server.admin.config('SET', 'rdb-key-save-delay', '60000000');
  await server.admin.bgrewriteaof();
  await killRewrite();
  await persistence().toContain('aof_last_bgrewrite_status:err');
  expect(await durabilityBy(fleet)).toMatch(/^ok/);
});

test('a file that Redis could not replay is reported, and left as it is until an operator accepts that', async () => {
  const server = await redisProcess(DURABLE);
  const fleet = await remoteFleet(server.url);
  for (const kill of [() => server.killInMidWrite('SET', 'half', 'written'), server.kill]) {
    await fleet.client.submit(TRUE);
    await kill();
    await server.start();
  }
  const { printed } = await fleet.worker();
  await printed(/could not replay all of its stored writes/);
  expect(await durabilityBy(fleet)).toMatch(/^FAILED.*could not replay/);
  expect(await server.admin.info('persistence')).toContain('aof_rewrites:0');

  await server.admin.config('RESETSTAT');
  await rewritten(server);
  await server.kill();
  await server.start();
  await rewritten(server);
  expect(await durabilityBy(fleet)).toMatch(/^ok/);
});
