import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { afterAll, beforeAll } from 'vitest';
import { startRedisServer } from '../../../packages/local/src/redis-server.ts';
import { PASSWORD } from './acl.ts';

/** A real Redis for one test file, and a raw client of it. */
export function useRedis() {
  const handle = {} as { url: string; client: Redis };
  let stop = async () => {};
  beforeAll(async () => {
    const directory = mkdtempSync(join(tmpdir(), 'r-'));
    const server = await startRedisServer({ socket: join(directory, 'redis.sock') });
    Object.assign(handle, { url: server.url, client: rawClient(server.url) });
    stop = async () => {
      handle.client.disconnect();
      await server.stop();
      rmSync(directory, { recursive: true });
    };
  });
  afterAll(() => stop());
  return handle;
}

export function rawClient(unixUrl: string): Redis {
  const path = unixUrl.replace('unix://', '');
  return new Redis({
    path,
    username: 'execfleet-admin',
    password: PASSWORD,
    retryStrategy: null,
    maxRetriesPerRequest: null,
  }).on('error', () => {});
}

export async function all<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const collected = [];
  for await (const item of items) collected.push(item);
  return collected;
}
