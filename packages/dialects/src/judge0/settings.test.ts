import { expect, test } from 'vitest';
import { withDefaults } from './settings.ts';

test.for([
  [600_000, 30],
  [30_000, 15],
  [8000, 8],
])('under a ceiling of %i ms, the default wall time leaves what it can for compiling', ([timeoutMs, seconds]) => {
  expect(withDefaults({}, { timeoutMs }).wall_time_limit).toBe(seconds);
});

test('the default wall time is twice the CPU time, if the ceiling allows that', () => {
  expect(withDefaults({ cpu_time_limit: 10 }, { timeoutMs: 30_000 }).wall_time_limit).toBe(20);
  expect(withDefaults({ cpu_time_limit: 20 }, { timeoutMs: 30_000 }).wall_time_limit).toBe(30);
});
