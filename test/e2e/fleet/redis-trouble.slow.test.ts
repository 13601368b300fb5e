import { connect } from 'execfleet';
import { expect, test } from 'vitest';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
import { all } from '../../support/redis/redis.ts';
import { DURABLE, freePort, redisProcess } from '../../support/redis/redis-process.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { faultyProxy } from '../../support/servers/proxy.ts';
import { call } from '../../support/servers/servers.ts';

const UNAVAILABLE = { code: 'unavailable' };
const TRUE = { argv: ['true'] };

test('through a restart of Redis a job runs on, and its worker, its waiter and a follower all resume', async () => {
  const server = await redisProcess(DURABLE);
  const { host, client, worker } = await remoteFleet(server.url);
  const { health } = await worker('--lease', '60s', '--health-port', '0');
  const readiness = async () => (await call(`${health}/ready`)).status;
  const { wait, started, release, ended } = beacon(host.path);
  const results = client.results({ follow: true });
  const [running, followed] = [client.run({ shell: `${wait}; echo done` }), results.next()];
  await started;
  expect(await readiness()).toBe(200);

  await server.kill();
  release();
  await ended;
  await expect.poll(readiness).toBe(503);
  await server.start();

  expect(await running).toMatchObject({ ok: true, attempt: 1, stdout: 'done\n' });
  expect((await followed).value).toEqual(await running);
  await results.return();
  expect(await client.run(TRUE)).toMatchObject({ ok: true });
  await expect.poll(readiness).toBe(200);
});

test('a submission fails as unavailable if Redis was never up, has gone or is silent, and is not sent later', async () => {
  const [gone, silent] = await Promise.all([redisProcess(), redisProcess()]);
  const proxy = await faultyProxy(silent.port);
  const fleets = [await remoteFleet(gone.url), await remoteFleet((user) => silent.url(user, proxy.port))];
  await gone.kill();
  proxy.partition();
  const calls = [
    connect({ redisUrl: `redis://127.0.0.1:${await freePort()}` }),
    ...fleets.map(({ client }) => client.submit(TRUE)),
  ];
  expect(await Promise.all(calls.map((each) => each.catch((error) => error)))).toMatchObject(
    Array(3).fill(UNAVAILABLE),
  );

  await gone.start();
  proxy.heal();
  for (const { client } of fleets) {
    const { id } = await client.submit(TRUE);
    expect((await all(client.audit())).map(({ jobId }) => jobId)).toEqual([id]);
  }
});

test('a worker that is cut off without a word loses its job at the end of the lease, and later fetches again', async () => {
  const server = await redisProcess();
  const proxy = await faultyProxy(server.port);
  const { host, client, worker } = await remoteFleet((user) =>
    server.url(user, user === 'worker' ? proxy.port : undefined),
  );
  await worker('--lease', '2s');
  const { hold, started, ended } = beacon(host.path);
  const { result } = await client.submit({ shell: `${hold}; sleep 900` });
  await started;

  proxy.partition();
  const order = [];
  await Promise.all([ended.then(() => order.push('dead')), result().then(({ outcome }) => order.push(outcome))]);
  expect(order).toEqual(['dead', 'worker_lost']);
  proxy.heal();
  expect(await client.run(TRUE)).toMatchObject({ ok: true });
  expect(await all(client.results())).toHaveLength(2);
});

test("if Redis comes back empty, a waiter is told, and the worker restores the policy's bounds and goes on", async () => {
  const server = await redisProcess();
  const { host, client, worker } = await remoteFleet(server.url, { queue: { max_waiting: 77 } });
  const { printed } = await worker();
  await printed(/has no append-only file/);
  const { hold, started, ended } = beacon(host.path);
  const waiting = client.run({ shell: `${hold}; sleep 900` }).catch((error) => error);
  await started;

  await server.kill();
  await server.start();
  expect([await waiting, await ended]).toMatchObject([{ code: 'not_found' }, undefined]);
  expect(await client.run(TRUE)).toMatchObject({ ok: true });
  expect((await client.status()).bounds.perNamespace).toBe(77);
});

test('a Redis that has reached maxmemory refuses new jobs, and still drains', async () => {
  const server = await redisProcess();
  const { client, worker } = await remoteFleet(server.url);
  const handles = await Promise.all(Array.from({ length: 8 }, () => client.submit(TRUE)));
  await server.admin.config('SET', 'maxmemory', '100kb');
  await expect(server.admin.set('any', 'key')).rejects.toThrow('OOM');
  // A reading of Redis's memory is good for 2 s, which the test does not wait for.
  await server.admin.hdel('execfleet:{default}:state', 'serverReadAt');
  await expect(client.submit(TRUE)).rejects.toThrow('maxmemory');

  await worker();
  expect(await Promise.all(handles.map(({ result }) => result()))).toMatchObject(Array(8).fill({ ok: true }));
});

test.each(['worker', 'gateway'])('a %s refuses a Redis that could evict jobs, or a wrong password', async (command) => {
  const server = await redisProcess(['maxmemory-policy allkeys-lru']);
  const { cli } = await remoteFleet(server.url);
  const flags = command === 'worker' ? ['--allow-missing', 'cgroup'] : ['--port', '0'];
  const wrong = { EXECFLEET_REDIS_URL: `redis://execfleet-worker:canary@127.0.0.1:${server.port}` };
  const [evicting, refused] = await Promise.all([cli([command, ...flags]), cli([command, ...flags], { env: wrong })]);
  expect(evicting).toMatchObject({ exitCode: 1, stderr: expect.stringMatching(/allkeys-lru.*set it to noeviction/) });
  expect(refused).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('WRONGPASS') });
  expect(refused.stderr).not.toContain('canary');
});

test('a gateway is not ready while Redis answers but takes no writes', async () => {
  const server = await redisProcess();
  const { url } = await (await remoteFleet(server.url)).gateway();
  const readiness = async () => (await call(`${url}/ready`)).status;
  expect(await readiness()).toBe(200);
  await server.admin.config('SET', 'min-replicas-to-write', 1);
  await expect.poll(readiness).toBe(503);
  await server.admin.config('SET', 'min-replicas-to-write', 0);
  await expect.poll(readiness).toBe(200);
});
