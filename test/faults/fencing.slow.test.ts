import { expect, test } from 'vitest';
import { promisesBrokenBy } from './check.ts';
import { runFaults } from './run.ts';

test('with fencing switched off, the checker finds two attempts of one job alive at once', async () => {
  expect(promisesBrokenBy(await runFaults({ jobs: 90, rounds: 1, seed: 1, fencing: false }))).toContain('no overlap');
});
