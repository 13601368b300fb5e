import { expect, test } from 'vitest';
import { secondTimeoutOf } from './stage.ts';

test.for([
  ['in time', 'exited', 10, 100, 15_000, undefined],
  ['idle until after its timeout', 'exited', 10, 6000, 10_000, 10_000],
  ['idle for much of the request', 'exited', 10, 12_000, 15_000, 7000],
  ['idle for nearly all of the request', 'exited', 10, 14_500, 15_000, 5000],
  ['asleep', 'timed_out', 10, 15_000, 15_000, undefined],
  ['starved', 'timed_out', 3000, 15_000, 15_000, 19_000],
  ['starved through all the time there is', 'timed_out', 3000, 19_000, 19_000, undefined],
] as const)(
  'a program that was %s runs again only as long as is of use',
  ([, outcome, cpuMs, wallMs, timeoutMs, second]) => {
    const step = { outcome, usage: { cpuMs, wallMs }, limits: { cpuMs: 5000, timeoutMs } };
    expect(secondTimeoutOf({ steps: [step] }, 5, 19_000)).toBe(second);
  },
);
