// The Redis of a fault run: one server, behind a proxy that loses replies.
import { setTimeout as delay } from 'node:timers/promises';
import type { RedisUser } from '../support/redis/acl.ts';
import { DURABLE, redisProcess } from '../support/redis/redis-process.ts';
import { faultyProxy } from '../support/servers/proxy.ts';

/** The checker finds this key left behind if Redis ever carries the write out. */
export const HALF_WRITTEN = ['SET', 'half-written', '1'];

export async function startRedis() {
  const server = await redisProcess(DURABLE);
  const proxy = await faultyProxy(server.port);
  return {
    proxy,
    admin: server.admin,
    url: (user: RedisUser) => server.url(user, proxy.port),
    /** For the run's own client, whose replies are not lost. */
    directUrl: server.url,
    async restart(downMs: number) {
      await server.killInMidWrite(...HALF_WRITTEN);
      await delay(downMs);
      await server.start();
    },
  };
}

export type FleetRedis = Omit<Awaited<ReturnType<typeof startRedis>>, 'proxy'>;
