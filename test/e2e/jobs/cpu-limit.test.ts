import { expect, test } from 'vitest';
import { localFleet } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';

const NUMBERS = Array.from({ length: 12 }, (_, index) => index);

test('CPU-limit verdicts hold when each job gets a fraction of a core', async () => {
  const fleet = await localFleet({ concurrency: 12 });
  const burn = (ms: number) => ({
    python: `import time\nwhile time.process_time() < ${ms / 1000}: pass`,
    limits: { cpuMs: 200, memoryBytes: '64m', cpus: 0.2 },
  });
  const results = await all(fleet.runMany(NUMBERS.map((n) => burn(n % 2 === 0 ? 140 : 260))));
  expect(results.map(({ outcome }) => outcome)).toEqual(NUMBERS.map((n) => (n % 2 === 0 ? 'exited' : 'cpu_limit')));
  expect(Math.min(...results.map(({ usage }) => usage.wallMs))).toBeGreaterThan(200);
});
