import { ExecfleetError, emptyResult } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { runMany } from './run-many.ts';

test('after an abort, every job of a request that was on its way has its result, even behind a refusal', async () => {
  const stop = new AbortController();
  const answered = new Promise((resolve) => stop.signal.addEventListener('abort', resolve));
  async function submit(job: unknown) {
    if (job === 'last') stop.abort(new Error('stopped'));
    await answered;
    if (job === 'refused') throw new ExecfleetError('permission_denied', 'no');
    return { result: async () => emptyResult(String(job), 'cancelled', null, {}) };
  }
  const outcomes: string[] = [];
  const pacing = { ordered: true, window: 9, signal: stop.signal, hasRoom: () => true };
  async function consume() {
    for await (const { outcome } of runMany(submit, ['first', 'refused', 'last'], pacing)) outcomes.push(outcome);
  }
  await expect(consume()).rejects.toThrow('stopped');
  expect(outcomes).toEqual(['cancelled', 'denied', 'cancelled']);
});
