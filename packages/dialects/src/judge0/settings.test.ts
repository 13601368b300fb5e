import { expect, test } from 'vitest';
import { withDefaults } from './settings.ts';

test.for([
  [600_000, 30],
  [30_000, 15],
  [8000, 8],
])('under a ceiling of %i ms, the default wall time leaves what it can for compiling', ([timeoutMs, seconds]) => {
  expect(withDefaults({}, { timeoutMs }).wall_time_limit).toBe(seconds);
});
