import { ExecfleetError } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { freshNamespace } from '../../../../test/support/redis/store.ts';
import { activityOf } from './activity.ts';
import { JobIndex } from './job-index.ts';
import { JobTable, summaryOf } from './job-table.ts';

const redis = useRedis();

const event = (seq: number, second: number, kind: string, jobId: string, payload: object = {}) => ({
  ...{ jobId, kind, payload: { subject: 'a', ...payload } },
  ...{ seq, time: new Date(second * 1000).toISOString(), v: 1 },
});

test('a row is the same in whichever order its events come, and however often', () => {
  const events = [
    event(1, 1, 'job.submitted', 'j'),
    event(2, 2, 'tool.call.dispatched', 'j', { args: { kind: 'argv', argv: ['echo', "it's", ''] } }),
    event(3, 3, 'job.retrying', 'j'),
    event(4, 4, 'tool.call.dispatched', 'j'),
    event(5, 5, 'job.finished', 'j', { outcome: 'exited', exitCode: 0, usage: { wallMs: 900 } }),
  ];
  const after = (order: object[]) => {
    const table = new JobTable();
    for (const each of order) table.add(each);
    return summaryOf(table.get('j'));
  };
  expect(after(events)).toMatchObject({
    ...{ state: 'finished', ok: true, wallMs: 900 },
    ...{ command: `echo 'it'\\''s' ''`, startedAt: events[3].time },
  });
  expect(after([...events.toReversed(), ...events])).toEqual(after(events));
  expect(after(events.slice(0, 3).reverse()).state).toBe('waiting');
  expect(after([event(1, 1, 'job.finished', 'j', { outcome: {}, exitCode: '0', args: { argv: [{}] } })])).toMatchObject(
    {
      outcome: null,
      ok: false,
    },
  );
});

test('activity has the true rates, depths and latencies, and nothing for what has not been read', () => {
  const table = new JobTable();
  table.submitted = [
    event(1, 100, 'job.submitted', 'ok'),
    event(2, 105, 'job.submitted', 'denied'),
    event(3, 105, 'job.submitted', 'waits', { subject: 'b' }),
    event(4, 106, 'job.finished', 'denied', { outcome: 'denied' }),
    event(5, 115, 'tool.call.dispatched', 'ok'),
    event(6, 122, 'job.finished', 'ok', { outcome: 'exited', exitCode: 0 }),
  ].flatMap((each) => table.add(each) ?? []);
  const coverage = { progress: 0.5, since: new Date(85_000).toISOString(), problem: null };
  // Sixty steps of 10 s, from 0.
  const of = (scope?: string) => activityOf({ table, coverage }, 600_000, scope, 595_000);
  const { throughput, depth, latency, overall, outcomes } = of();
  const series = [throughput.ok, throughput.other, depth.waiting, depth.running, latency.p50];
  expect(series.map((values) => values.slice(8, 14))).toEqual([
    [null, 0, 0, 0, 0.1, 0],
    [null, 0, 0.1, 0, 0, 0],
    [null, 0, 1.6, 1.5, 1, 1],
    [null, 0, 0, 0.5, 0.2, 0],
    [null, null, 1000, null, 22_000, null],
  ]);
  expect([overall, outcomes.length, depth.waiting.at(-1), of('a').depth.waiting.at(-1)]).toEqual([
    { p50: 1000, p95: 22_000 },
    2,
    1,
    0,
  ]);
});

const noArchive = () => Promise.reject(new ExecfleetError('not_found', 'there is no archive'));

async function auditLog(maxEvents?: number, archive = noArchive) {
  const { store, key } = await freshNamespace(redis);
  const index = new JobIndex(undefined, new AbortController().signal, maxEvents);
  async function submit(first: number, last: number, name = 'job') {
    const batch = redis.client.pipeline();
    for (let seq = first; seq <= last; seq++)
      batch.xadd(key('audit'), `${seq}-0`, 'event', JSON.stringify(event(seq, seq, 'job.submitted', `${name}-${seq}`)));
    await batch.hset(key('state'), 'auditSeq', last).exec();
  }
  async function read() {
    for (;;) {
      const { table, coverage } = await index.view({ store, archive });
      if (coverage.progress === 1 || coverage.problem)
        return { table, coverage, ids: table.submitted.map(({ id }) => id) };
    }
  }
  return { key, submit, read };
}

const ids = (first: number, last: number, name = 'job') =>
  Array.from({ length: last - first + 1 }, (_, at) => `${name}-${first + at}`);

test('the index has each of the latest jobs once and in order, and forgets older ones', async () => {
  const { submit, read } = await auditLog(4000);
  await submit(1, 4500);
  const [first] = await Promise.all([read(), submit(4501, 4600).then(read), read()]);
  expect((await read()).ids).toEqual(ids(Number(first.ids[0].slice(4)), 4600));
  await submit(4601, 6000);
  const { table, coverage, ids: kept } = await read();
  expect([kept, table.get('job-2000'), coverage.since]).toEqual([
    ids(2001, 6000),
    undefined,
    new Date(2_001_000).toISOString(),
  ]);
});

test('past the bound on text, every job stays, and the subject with most loses the ends of its oldest texts', () => {
  const table = new JobTable();
  const subjects = ['modest', 'wordy', 'wordy', 'wordy'];
  table.submitted = subjects.map((subject, at) => table.add(event(at + 1, 1, 'job.submitted', `j${at}`, { subject })));
  for (const row of table.submitted)
    table.complete(row, { kind: 'argv', argv: ['x'.repeat(1000)] }, { essay: 'y'.repeat(1000), student: 's17' });
  const lengths = () => table.submitted.map(({ command }) => command.length);
  table.shortenTo(8100);
  expect(lengths()).toEqual([1000, 1000, 1000, 1000]);
  table.shortenTo(6000);
  expect(lengths()).toEqual([1000, 120, 120, 1000]);
  expect(summaryOf(table.get('j1')).metadata).toEqual({ student: 's17', essay: expect.stringMatching(/^y+…$/) });
  const shortened = { ...table.get('j1') };
  table.complete(table.get('j3'), undefined, { essay: 'y'.repeat(4000) });
  table.shortenTo(6000);
  expect([lengths(), table.get('j1')]).toEqual([[1000, 120, 120, 120], shortened]);
});

test('with no archive it has what Redis has and says so, and after a rollback it starts again', async () => {
  const { key, submit, read } = await auditLog();
  await submit(1, 2000);
  await redis.client.xtrim(key('audit'), 'MINID', '701-0');
  expect(await read()).toMatchObject({
    ids: ids(701, 2000),
    coverage: { problem: expect.stringContaining('no archive') },
  });
  await redis.client.del(key('audit'));
  await submit(1, 3, 'other');
  expect(await read()).toMatchObject({
    ids: ids(1, 3, 'other'),
    coverage: { progress: 1, since: null, problem: null },
  });
  // Also when it has grown past its old end before anyone looks.
  await redis.client.del(key('audit'));
  await submit(1, 5, 'third');
  expect((await read()).ids).toEqual(ids(1, 5, 'third'));
});

test("it is not read all over again when its last event has gone to a notary that hides others' events", async () => {
  const { key, submit, read } = await auditLog(undefined, async () => ({
    page: async () => ({ entries: [], next: 5 }),
  }));
  await submit(1, 3);
  await read();
  await submit(4, 5);
  await redis.client.xtrim(key('audit'), 'MINID', '5-0');
  expect((await read()).ids).toEqual([...ids(1, 3), 'job-5']);
});
