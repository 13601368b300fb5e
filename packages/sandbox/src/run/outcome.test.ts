import { DEFAULT_LIMITS, MIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import type { Report } from '../launcher/report.ts';
import { outcomeOf } from './outcome.ts';

const plan = { limits: { ...DEFAULT_LIMITS, cpuMs: DEFAULT_LIMITS.timeoutMs } };
const clean: Report = {
  reason: 'none',
  exitCode: 0,
  signal: 0,
  failedStage: 'none',
  errno: 0,
  wallUs: 1,
  cpuUs: 1,
  peakBytes: MIB,
  sandboxPeakBytes: MIB,
  oomKills: 0,
  limitHits: 0,
};

test.each<[string, Partial<Report>, string]>([
  ['the first reason to stop wins', { reason: 'timeout', oomKills: 1, limitHits: 1 }, 'timed_out'],
  ['CPU time that passed the limit just before the exit counts', { cpuUs: 61_000_000 }, 'cpu_limit'],
  ["a kill for the host's lack of memory is not the job's limit, on v2", { oomKills: 1, limitHits: 0 }, 'failed'],
  ['nor on v1', { oomKills: 1, limitHits: -1 }, 'failed'],
  [
    'on v1 a peak at the limit shows that it was',
    { oomKills: 1, limitHits: -1, sandboxPeakBytes: 512 * MIB },
    'memory_limit',
  ],
])('%s', (_, changes, outcome) => {
  expect(outcomeOf({ ...clean, ...changes }, plan)).toMatchObject({ outcome, exitCode: null });
});
