import { expect, test } from 'vitest';
import { promisesBrokenBy } from './check.ts';
import { runFaults } from './run.ts';

test('with fencing switched off, the checker finds two attempts of one job alive at once, and a process that outlives its session', {
  timeout: 180_000,
}, async () => {
  const broken = promisesBrokenBy(await runFaults({ jobs: 90, rounds: 1, seed: 1, fencing: false }));
  expect(broken).toEqual(expect.arrayContaining(['no overlap', 'outlived']));
});
