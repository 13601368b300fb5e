import { setTimeout as delay } from 'node:timers/promises';

export function jobFor(
  directory,
  number,
  subject,
  { ms = (number * 7) % 60, retries = number % 4 === 0 ? 2 : 0 } = {},
) {
  const zone = ms < 1000 ? { 1: 'a', 2: 'a', 3: 'b' }[number % 7] : undefined;
  const image = number % 3 === 0 ? 'small' : undefined;
  return {
    argv: [`${directory}/mark`, directory, number, subject, ms].map(String),
    image,
    user: number % 6 === 0 ? 'root' : undefined,
    retries,
    idempotencyKey: number % 5 === 0 && ms < 1000 ? undefined : `job-${number}`,
    limits: { memoryBytes: '32m', timeoutMs: '10m' },
    requires: zone && { zone },
    metadata: { number, retries, zone, image },
  };
}

export async function persistently(call) {
  for (; ; await delay(100)) {
    try {
      return await call();
    } catch (error) {
      if (error.code !== 'unavailable') throw error;
    }
  }
}
