// Leases last for minutes and results for a day, which a run cannot wait for. These functions bring those times
// forward. They leave alone what holds each blob, so removing it or keeping it is still the cleaner's decision.
import type { Redis } from 'ioredis';
import { expect } from 'vitest';
import { eventually } from '../../support/host/host-traces.ts';

const PREFIX = 'execfleet:{default}:';

const FORGET_TIMES = `
  local prefix = ARGV[1]
  for _, index in ipairs(redis.call('KEYS', prefix .. 'blob:index:*')) do
    for _, ref in ipairs(redis.call('HKEYS', index)) do
      local blob = cjson.decode(redis.call('HGET', index, ref))
      for i = 2, #ARGV do blob[ARGV[i]] = nil end
      redis.call('HSET', index, ref, cjson.encode(blob))
    end
  end
  for _, name in ipairs({'unused', 'hold-checks'}) do
    local key = prefix .. 'blob:' .. name
    redis.call('ZUNIONSTORE', key, 1, key, 'WEIGHTS', 0)
  end`;

/** Resolves once the cleaner has looked at every blob, and only results and snapshots keep any. */
export async function expireLeases(redis: Redis) {
  await redis.eval(FORGET_TIMES, 0, PREFIX, 'leaseUntil', 'keepUntil');
  // Not for each try of a poll, since this also ends the claim of a cleaner that is at work.
  await redis.zunionstore(`${PREFIX}blob:trash`, 1, `${PREFIX}blob:trash`, 'WEIGHTS', 0);
  const due = () => ['unused', 'trash', 'hold-checks'].map((name) => redis.zcount(`${PREFIX}blob:${name}`, 0, 0));
  await eventually(async () => expect(await Promise.all(due())).toEqual([0, 0, 0]));
}

export async function expireResults(redis: Redis) {
  // A result's pointer to its inline files goes when the result does.
  for (const key of await redis.keys(`${PREFIX}files:*`)) await redis.hdel(key, 'blob');
  await redis.eval(FORGET_TIMES, 0, PREFIX, 'leaseUntil', 'keepUntil', 'spareUntil', 'resultAt');
}
