import { expect, test } from 'vitest';
import { z } from 'zod';
import { readRecord } from './load.ts';

test('missing and damaged fields read the same before and after the schema has been compiled', () => {
  const read = (...fields: string[]) => readRecord('a', ['waiting', 's', 'any', 0, fields, null]);
  // Other test files share this process and zod's settings.
  const { jitless } = z.config();
  z.config({ jitless: false });
  const readings = Array.from({ length: 300 }, () => [
    read(),
    read('stop', 'unknown', 'submittedAt', 'soon', 'attempts', '-1', 'retries', '2', 'startedAt', '5'),
  ]);
  z.config({ jitless });
  for (const [empty, damaged] of [readings[0], readings.at(-1)]) {
    expect(empty).toMatchObject({ job: '', submittedAt: null, attempts: 0, worker: null, overdue: false });
    expect(empty.stop).toBeUndefined();
    expect(damaged).toMatchObject({ stop: 'cancelled', submittedAt: null, attempts: 0, retries: 2, startedAt: 5 });
  }
});
