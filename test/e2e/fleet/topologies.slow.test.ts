import { existsSync } from 'node:fs';
import slotOf from 'cluster-key-slot';
import { connect } from 'execfleet';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
import { eventually } from '../../support/host/host-traces.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { asUser, PASSWORD, type RedisUser } from '../../support/redis/acl.ts';
import { all } from '../../support/redis/redis.ts';
import { freePort, type RedisProcess, redisProcess } from '../../support/redis/redis-process.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { certificateIn } from '../../support/servers/servers.ts';

const TRUE = { argv: ['true'] };
const hostsOf = (servers: RedisProcess[]) => servers.map(({ port }) => `127.0.0.1:${port}`).join(',');
const hasReplica = (master: RedisProcess) =>
  expect.poll(() => master.admin.info('replication')).toContain('state=online');

async function masterAndReplica() {
  const master = await redisProcess();
  const replica = await redisProcess([`replicaof 127.0.0.1 ${master.port}`]);
  await hasReplica(master);
  return { master, replica };
}

/** One job is running and one is waiting when `fail` takes the master away. */
async function expectFailoverToLoseNothing(url: (user: RedisUser) => string, fail: () => Promise<unknown>) {
  const { host, client, worker, notary, kindsOf, cli } = await remoteFleet(url);
  await Promise.all([worker('--lease', '60s', '--concurrency', '1'), notary('--redis-url', url('notary'))]);
  const { wait, started, release } = beacon(host.path);
  const before = await client.run(TRUE);
  const handles = [await client.submit({ shell: wait }), await client.submit(TRUE)];
  const waited = Promise.all(handles.map(({ result }) => result()));
  await started;
  await fail();
  release();

  const results = [before, ...(await waited), await client.run(TRUE)];
  expect(results).toMatchObject(Array(4).fill({ ok: true, attempt: 1 }));
  expect(await all(client.results())).toEqual(results);
  for (const { id } of results)
    expect(await kindsOf(id)).toEqual(['job.submitted', 'tool.call.dispatched', 'job.finished']);
  await eventually(client.checkpoint);
  expect(await cli(['audit', 'verify'])).toMatchObject({ exitCode: 0 });
}

test('over TLS with a client certificate, jobs run; a server that is not trusted is refused', async () => {
  const tls = certificateIn(temporaryDirectory());
  const { port } = await redisProcess([], { tls });
  const url = (user: RedisUser, ca = tls.cert) =>
    asUser(user, `rediss://127.0.0.1:${port}?ca=${ca}&cert=${tls.cert}&key=${tls.key}`);
  const { client, worker } = await remoteFleet(url);
  await worker();
  expect(await client.run(TRUE)).toMatchObject({ ok: true });
  const stranger = certificateIn(temporaryDirectory());
  await expect(connect({ redisUrl: url('producer', stranger.cert) })).rejects.toThrow(/certificate/);
});

test('with a replica, a command does not start until the replica has its start', async () => {
  const { master, replica } = await masterAndReplica();
  const { host, client, worker, kindsOf, cli } = await remoteFleet(master.url);
  const { id, result } = await client.submit({ shell: `touch ${host.path}/ran` });
  replica.freeze();
  await worker();
  await expect.poll(() => kindsOf(id)).toContain('tool.call.dispatched');
  // The worker has given up on one WAIT, and is in the next.
  await master.admin.config('RESETSTAT');
  await expect.poll(() => master.admin.info('commandstats')).toMatch(/cmdstat_wait:calls=[2-9]/);
  expect(existsSync(`${host.path}/ran`)).toBe(false);

  const impatient = await connect({ redisUrl: `${master.url('producer')}?replicas=0` });
  await impatient.revoke({ tokenId: 'any' }).finally(impatient.close);
  replica.thaw();
  expect(await result()).toMatchObject({ ok: true, attempt: 1 });
  const misdirected = await cli(['gateway', '--redis-url', replica.url('producer')]);
  expect(misdirected.stderr).toContain('is a replica');
});

test('a Sentinel failover loses nothing', async () => {
  const { master, replica } = await masterAndReplica();
  const watching = [
    `monitor main 127.0.0.1 ${master.port} 1`,
    'auth-user main execfleet-admin',
    `auth-pass main ${PASSWORD}`,
  ];
  const timing = ['down-after-milliseconds main 1000', 'failover-timeout main 3000'];
  const sentinel = await redisProcess(
    [...watching, ...timing].map((line) => `sentinel ${line}`),
    { sentinel: true },
  );
  const known = async () => JSON.stringify(await sentinel.admin.call('SENTINEL', 'REPLICAS', 'main'));
  await expect.poll(known).toMatch(/master-link-status.{3}ok/);

  const signIn = `sentinelUser=execfleet-admin&sentinelPassword=${encodeURIComponent(PASSWORD)}`;
  const url = (user: RedisUser) => asUser(user, `redis+sentinel://${hostsOf([sentinel])}/main?${signIn}`);
  await expectFailoverToLoseNothing(url, master.kill);
  expect([(await replica.admin.role())[0], await replica.admin.acl('LOG')]).toEqual(['master', []]);
});

test('a Cluster failover loses nothing, and a namespace lives on one shard', async () => {
  const node = async () => {
    const bus = await freePort();
    return {
      bus,
      ...(await redisProcess(['cluster-enabled yes', `cluster-port ${bus}`, 'cluster-node-timeout 1000'])),
    };
  };
  const nodes = await Promise.all([node(), node(), node(), node()]);
  const [owner, replica, ...others] = nodes;
  const slot = slotOf('{default}');
  await owner.admin.call('CLUSTER', 'ADDSLOTS', slot);
  await others[0].admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, slot - 1);
  await others[1].admin.call('CLUSTER', 'ADDSLOTSRANGE', slot + 1, 16_383);
  for (const { port, bus } of nodes.slice(1)) await owner.admin.call('CLUSTER', 'MEET', '127.0.0.1', port, bus);
  const ownerId = await owner.admin.cluster('MYID');
  await expect.poll(() => replica.admin.cluster('REPLICATE', ownerId).catch(String)).toBe('OK');
  await hasReplica(owner);
  for (const { admin } of nodes) {
    await expect.poll(() => admin.cluster('INFO')).toContain('cluster_state:ok');
    await expect.poll(() => admin.cluster('NODES')).toContain(`slave ${ownerId}`);
  }

  await expect(connect({ redisUrl: owner.url('producer') })).rejects.toThrow('use redis+cluster://');
  await expectFailoverToLoseNothing((user) => asUser(user, `redis+cluster://${hostsOf(others)}`), owner.kill);
  expect(await Promise.all(others.map(({ admin }) => admin.dbsize()))).toEqual([0, 0]);
  expect(await replica.admin.acl('LOG')).toEqual([]);
});

test('the ACL files withhold what each user has no need of', async () => {
  const server = await redisProcess();
  const key = (name: string) => `execfleet:{default}:${name}`;
  const fromAll = [
    ...[['FLUSHALL'], ['CONFIG', 'SET', 'appendonly', 'no'], ['KEYS', '*'], ['GET', 'another-program']],
    ...[
      ['DEL', key('audit')],
      ['XDEL', key('audit'), '1-0'],
      ['XTRIM', key('audit'), 'MAXLEN', 0],
    ],
    ...[
      ['SREM', key('revoked'), 'id'],
      ['DEL', key('revoked')],
      ['EVAL', `redis.call('DEL', '${key('audit')}')`, 0],
    ],
  ];
  const fromProducers = [
    ['HSET', key('bounds'), 'bytes', 1],
    ['HSET', key('workers'), 'w', '{}'],
  ];
  const fromConsumers = [
    ['HGETALL', key('job:any')],
    ['XADD', key('results'), '*', 'a', 'b'],
  ];
  const withheld = {
    worker: fromAll,
    producer: [...fromAll, ...fromProducers],
    consumer: [...fromAll, ...fromProducers, ...fromConsumers],
  };
  for (const [user, commands] of Object.entries(withheld)) {
    const client = new Redis(server.url(user), { disableClientInfo: true });
    onTestFinished(() => client.disconnect());
    for (const command of commands)
      await expect(client.call(...command), `${user}: ${command}`).rejects.toThrow(
        /NOPERM|can't (access|run)|ACL failure in script/,
      );
  }
  await expect(connect({ redisUrl: `redis://127.0.0.1:${server.port}` })).rejects.toThrow(/NOAUTH/);
});
