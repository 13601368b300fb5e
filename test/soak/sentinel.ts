// A master and a replica on a host each, with a sentinel beside each and a third on a host of its own.
import { setTimeout as delay } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { expect, onTestFinished } from 'vitest';
import { PATIENCE } from '../faults/hurt.ts';
import { HALF_WRITTEN } from '../faults/redis.ts';
import { eventually } from '../support/host/host-traces.ts';
import { asUser, PASSWORD, type RedisUser } from '../support/redis/acl.ts';
import { DURABLE, redisProcess } from '../support/redis/redis-process.ts';
import { mountDisk } from './disks.ts';
import { FLEET_ADDRESS, startNetwork } from './network.ts';

const ADMIN = 'execfleet-admin';
const CUT_MS = 100;

export async function startSentinels() {
  const hosts = await startNetwork(3);
  async function startServer(at: number, ...settings: string[]) {
    const [host, disk] = [hosts[at], mountDisk()];
    return { host, disk, ...(await redisProcess([...DURABLE, ...settings], { host, dir: disk.path })) };
  }
  const first = await startServer(0);
  const servers = [first, await startServer(1, `replicaof ${first.address} ${first.port}`)];
  const watching = [
    ...[`monitor main ${first.address} ${first.port} 2`, `auth-user main ${ADMIN}`, `auth-pass main ${PASSWORD}`],
    ...['down-after-milliseconds main 3000', 'failover-timeout main 5000'],
    ...[`sentinel-user ${ADMIN}`, `sentinel-pass ${PASSWORD}`],
  ].map((line) => `sentinel ${line}`);
  const sentinels = await Promise.all(hosts.map((host) => redisProcess(watching, { sentinel: true, host })));

  const ask = (...words: string[]) => sentinels[2].admin.call('SENTINEL', ...words, 'main');
  async function master() {
    const [address] = await ask('GET-MASTER-ADDR-BY-NAME');
    return servers.find((each) => each.address === address);
  }
  /** Resolves once one server has all that the other has, and the sentinels could fail over again. */
  const whenWhole = () =>
    eventually(async () => {
      const { address, admin } = await master();
      // A failover that has begun goes on, even if the master has come back.
      for (const sentinel of sentinels) {
        const view = JSON.stringify(await sentinel.admin.call('SENTINEL', 'MASTER', 'main'));
        expect(view).toMatch(/"flags".{1,2}"master"/);
        expect(view).toContain(`"${address}"`);
      }
      expect(await admin.info('replication')).toContain('state=online');
      expect(JSON.stringify(await ask('REPLICAS'))).toMatch(/"flags".{1,2}"slave".*master-link-status.{3}ok/);
      expect(await ask('CKQUORUM')).toContain('OK 3 usable');
    }, PATIENCE.timeout);
  await whenWhole();

  const signIn = { username: ADMIN, password: PASSWORD, sentinelUsername: ADMIN, sentinelPassword: PASSWORD };
  const watcher = { sentinels: [{ host: hosts[2].address, port: sentinels[2].port }], failoverDetector: true };
  const admin = new Redis({ ...signIn, ...watcher, name: 'main', maxRetriesPerRequest: null }).on('error', () => {});
  onTestFinished(() => admin.disconnect());
  const query = `replicas=1&sentinelUser=${ADMIN}&sentinelPassword=${encodeURIComponent(PASSWORD)}`;
  const addresses = sentinels.map(({ address, port }) => `${address}:${port}`);
  const url = (user: RedisUser) => asUser(user, `redis+sentinel://${addresses}/main?${query}`);

  return {
    ...{ servers, master, admin, url, directUrl: url, whenWhole },
    async restart(downMs: number) {
      const server = await master();
      await server.killInMidWrite(...HALF_WRITTEN);
      await delay(downMs);
      await server.start();
      await whenWhole();
    },
    /** Cuts the master's host off until its replica has been promoted. If `isSplit`, the fleet still reaches both. */
    async failOver(isSplit: boolean) {
      const old = await master();
      const cutOff = [...hosts.map(({ address }) => address), ...(isSplit ? [] : [FLEET_ADDRESS])];
      const others = `{ ${cutOff.filter((address) => address !== old.address)} } drop`;
      await old.host.filter({ input: `ip saddr ${others}`, output: `ip daddr ${others}` }, () =>
        expect.poll(async () => (await master()).address, PATIENCE).not.toBe(old.address),
      );
      await whenWhole();
    },
    /** For a moment the master carries commands out, and each reply resets its connection. Gives how many did. */
    async loseReplies() {
      const { host, port } = await master();
      const hasData = 'meta length > 60';
      const output = `ip daddr ${FLEET_ADDRESS} tcp sport ${port} ${hasData} counter reject with tcp reset`;
      return (await host.filter({ output }, () => delay(CUT_MS))) || this.loseReplies();
    },
    /** A Redis that syncs every write exits when it cannot. */
    async fillDisk() {
      const server = await master();
      await server.disk.fillFor(() =>
        server.subprocess().then(({ stdout }) => expect(stdout).toContain('recover from AOF write error')),
      );
      await server.start();
      await whenWhole();
    },
  };
}
