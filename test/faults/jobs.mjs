import { setTimeout as delay } from 'node:timers/promises';

export function jobFor(
  directory,
  number,
  subject,
  { ms = (number * 7) % 60, retries = number % 4 === 0 ? 2 : 0 } = {},
) {
  const zone = ms < 1000 ? { 1: 'a', 2: 'a', 3: 'b' }[number % 7] : undefined;
  const image = number % 3 === 0 ? 'small' : undefined;
  const argv = [`${directory}/mark`, directory, number, subject, ms].map(String);
  const hasSteps = number % 11 === 4 && number % 6 !== 0 && ms < 1000;
  const cases = ['one', 'two'].map((text) => ({ argv: ['cat'], stdin: text, discard: true, expect: { stdout: text } }));
  return {
    ...(hasSteps ? { steps: [{ argv }, ...cases] } : { argv }),
    image,
    user: number % 6 === 0 ? 'root' : undefined,
    retries,
    idempotencyKey: number % 5 === 0 && ms < 1000 ? undefined : `job-${number}`,
    limits: { memoryBytes: '32m', timeoutMs: '10m' },
    requires: zone && { zone },
    tags: { run: 'faults' },
    delayMs: number % 11 === 0 ? 300 : undefined,
    callback: number % 2 === 0 || ms >= 1000 ? { url: process.env.FAULT_RECEIVER } : undefined,
    metadata: { number, retries, zone, image, steps: hasSteps ? 3 : undefined },
  };
}

/** For producer.mjs. */
export const jobsFor = (_, { directory }) => ({ make: (number, subject) => jobFor(directory, number, subject) });

export async function persistently(call) {
  for (; ; await delay(100)) {
    try {
      return await call();
    } catch (error) {
      if (error.code !== 'unavailable') throw error;
    }
  }
}
