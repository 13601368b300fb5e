import { expect, test } from 'vitest';
import { type Series, trendsOf } from './gauges.ts';

const series = (valueAt: (minute: number) => number): Series => ({
  name: 'worker',
  gauge: 'memory, MiB',
  samples: Array.from({ length: 40 }, (_, minute) => ({ atMs: minute * 60_000, value: valueAt(minute) })),
});

test('a slow leak is not flat, but a warm-up, a saw and a spike are', () => {
  const shapes = [
    (at) => 100 + 1.5 * at,
    (at) => Math.min(at * 20, 150),
    (at) => 100 + (at % 5) * 20,
    (at) => (at === 38 ? 900 : 100),
  ];
  expect(trendsOf(shapes.map(series), 0).map(({ isFlat }) => isFlat)).toEqual([false, true, true, true]);
  expect(trendsOf(shapes.map(series), 40 * 60_000)).toEqual([]);
});
