import { DEFAULT_LIMITS } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { cpuDeadlineUs } from './parent.ts';

const deadlineFor = (cpuMs) => cpuDeadlineUs({ ...DEFAULT_LIMITS, cpus: 0.1, timeoutMs: 3000, cpuMs });

test('a CPU limit that only restates the timeout leaves room for a late throttle, and a tighter one is exact', () => {
  expect([deadlineFor(300), deadlineFor(299)]).toEqual([820_000, 299_000]);
});
