import { expect, test } from 'vitest';
import { describeEvent } from './describe-event.ts';

const time = '2026-01-01T00:00:00.000Z';
const summaryOf = (payload) =>
  describeEvent(JSON.stringify({ v: 1, seq: 1, time, kind: 'forged', jobId: null, payload })).split('  -  ')[1];

test('a field that cannot be made into text is left out', () => {
  const forged = { toString: 0, valueOf: 0 };
  expect(summaryOf({ subject: 'one', host: 'example.com', port: 443, through: 7 })).toBe(
    'one example.com:443 through event 7',
  );
  for (const field of ['host', 'port', 'through', 'problem', 'error'])
    expect(summaryOf({ subject: 'one', [field]: forged })).toBe('one');
});
