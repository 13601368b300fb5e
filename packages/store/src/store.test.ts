import { randomUUID } from 'node:crypto';
import { canonicalJson, emptyResult } from '@execfleet/protocol';
import { describe, expect, test } from 'vitest';
import { useRedis } from '../../../test/support/redis/redis.ts';
import {
  auditOf,
  finish,
  freshNamespace,
  offerSlots,
  resultsOf,
  start,
  submission,
} from '../../../test/support/redis/store.ts';
import auditScript from './lua/includes/audit.lua';

const redis = useRedis();

describe('depth bounds', () => {
  test.each([
    ['a subject', { perSubject: 10, perNamespace: 1000 }, () => 'a', /max_waiting_per_subject/],
    ['a namespace', { perSubject: 1000, perNamespace: 10 }, () => randomUUID(), /queue.max_waiting in/],
  ])('200 racing submissions against a bound of 10 for %s admit exactly 10', async (_, bounds, subject, remedy) => {
    const { store, open, kinds } = await freshNamespace(redis);
    await store.setBounds(bounds);
    // Jobs that have been handed to BullMQ but not started are still waiting.
    await offerSlots(store, 4);
    const producers = await Promise.all(Array.from({ length: 20 }, open));
    const outcomes = await Promise.allSettled(
      Array.from({ length: 200 }, (_, index) => producers[index % 20].admit(submission(subject()))),
    );

    const refusals = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason] : []));
    expect(refusals).toEqual(
      Array(190).fill(expect.objectContaining({ code: 'queue_full', message: expect.stringMatching(remedy) })),
    );
    expect((await store.status()).waiting).toBe(10);
    // Each subject has at least its first 100 refusals recorded.
    const recorded = await kinds();
    const refused = Math.max(recorded.length - 10, 100);
    expect(recorded).toEqual([...Array(10).fill('job.submitted'), ...Array(refused).fill('job.refused')]);
  });

  test("the default is 100 a subject; one subject's full queue leaves room for another, and a start frees a place", async () => {
    const { store } = await freshNamespace(redis);
    await Promise.all(Array.from({ length: 100 }, (_, index) => store.admit(submission('a', `j${index}`))));
    await expect(store.admit(submission('a'))).rejects.toMatchObject({ code: 'queue_full' });
    await store.admit(submission('b'));
    await offerSlots(store, 1);
    await start(store, 'j0');
    await store.admit(submission('a'));
    expect(await store.status()).toMatchObject({
      waitingBySubject: { a: 100, b: 1 },
      running: 1,
      bounds: { perNamespace: 10_000 },
    });
  });

  test('a producer that will wait leaves room for others, and its retries are not audited', async () => {
    const { store, kinds } = await freshNamespace(redis);
    await store.setBounds({ perSubject: 10, perNamespace: 100 });
    await Promise.allSettled(Array.from({ length: 20 }, () => store.admit(submission(), { waitForRoomMs: 1 })));
    expect(await kinds()).toEqual(Array(9).fill('job.submitted'));
    await store.admit(submission());
  });
});

describe('queues', () => {
  test('a worker is handed the job that gets its place, unless an older one is waiting in BullMQ', async () => {
    const { store, key } = await freshNamespace(redis);
    await offerSlots(store, 2);
    for (const id of ['first', 'second', 'third', 'fourth']) await store.admit(submission('a', id));
    const handed: string[] = [];
    async function run(id: string, secondsAge: number) {
      await start(store, id);
      await redis.client.zadd(key('outbox'), Date.now() - secondsAge, 'second');
      const next = { worker: 'w', take: (id) => handed.push(id) };
      await store.finish({ subject: 'a', retries: 0 }, emptyResult(id, 'exited', null, {}), {
        how: 'ran',
        attemptId: 'one',
        next,
      });
    }
    await run('first', -60_000);
    await run('third', 1000);
    const inBullMq = await redis.client.lrange(key('delivery:wait'), 0, -1);
    expect([handed, inBullMq.sort()]).toEqual([['third'], ['job-first', 'job-fourth', 'job-second']]);
  });

  test('a call that fails in a batch fails alone', async () => {
    const { store, key, kinds } = await freshNamespace(redis);
    await redis.client.set(key('pool:heads:broken'), 'of the wrong type');
    const settled = await Promise.allSettled(['a', 'broken', 'b'].map((subject) => store.admit(submission(subject))));
    expect(settled.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
    await store.admit(submission('a'));
    expect((await store.status()).auditEvents).toBe((await kinds()).length);
    // Or sweeps would take the job that failed for one that an earlier version has ended.
    expect(await redis.client.hlen(key('ledger'))).toBe(await redis.client.zcard(key('arrivals')));
  });

  test('nothing is released without a worker, and no more than it has slots', async () => {
    const { store, released } = await freshNamespace(redis);
    for (let count = 0; count < 30; count++) await store.admit(submission());
    expect(await released()).toHaveLength(0);
    await offerSlots(store, 8);
    expect(await released()).toHaveLength(8);
  });

  test("subjects take turns, each in its own order, and a newcomer does not wait behind another's batch", async () => {
    const { store, runAll } = await freshNamespace(redis);
    await offerSlots(store, 1);
    for (const id of ['a1', 'a2', 'a3', 'a4', 'b1', 'b2', 'c1']) await store.admit(submission(id[0], id));
    expect(await runAll()).toEqual(['a1', 'a2', 'b1', 'c1', 'a3', 'b2', 'a4']);
    expect(await store.status()).toMatchObject({
      waiting: 0,
      running: 0,
      waitingBySubject: {},
      outcomes: { exited: 7 },
    });
  });

  test('a subject is only ever text', async () => {
    const { store } = await freshNamespace(redis);
    const subjects = ['{other}', 'a:b *', '__proto__', '"\\', '日本'];
    for (const subject of subjects) await store.admit(submission(subject));
    expect(Object.keys((await store.status()).waitingBySubject).sort()).toEqual([...subjects].sort());
    expect((await auditOf(store)).map((event) => JSON.parse(event).payload.subject)).toEqual(subjects);
  });

  test('an id that never reached BullMQ is delivered again', async () => {
    const { store, key } = await freshNamespace(redis);
    await offerSlots(store, 1);
    await store.admit(submission('a', 'j'));
    await redis.client.del(key('delivery:wait'), key('delivery:job-j'));
    await redis.client.zadd(key('outbox'), 0, 'j');
    expect([await store.repairOutbox('w'), await store.repairOutbox('stranger')]).toEqual([['j'], []]);
    const queued = () => store.repairOutbox('w').then(() => redis.client.lrange(key('delivery:wait'), 0, -1));
    await expect.poll(queued).toEqual(['job-j']);
  });
});

describe('the four steps', () => {
  test('a resent command doubles nothing', async () => {
    const { store, kinds } = await freshNamespace(redis);
    await offerSlots(store, 1);
    await store.admit(submission('a', 'j'));
    await store.admit(submission('a', 'j'));
    expect(await start(store, 'j')).toBe(await start(store, 'j'));
    expect([await finish(store, 'j'), await finish(store, 'j')]).toEqual(['finished', 'refused']);
    expect(await kinds()).toEqual(['job.submitted', 'tool.call.dispatched', 'job.finished']);
    expect(await resultsOf(store)).toHaveLength(1);
  });

  test('only one attempt can start a job, and only that one can renew or settle it', async () => {
    const { store } = await freshNamespace(redis);
    await offerSlots(store, 1);
    await store.admit(submission('a', 'j'));
    await start(store, 'j');
    const other = { jobId: 'j', attemptId: 'two' };
    expect(await start(store, 'j', other)).toBeUndefined();
    expect(await store.renew([other, { jobId: 'j', attemptId: 'one' }], 60_000)).toEqual(['lost', 'held']);
    expect(await finish(store, 'j', other)).toBe('refused');
    await expect(store.auditJobEvent(other, 'egress.allowed', {})).rejects.toMatchObject({ code: 'unavailable' });
    const denial = emptyResult('j', 'denied', null, {});
    expect(await store.finish({ subject: 'a', retries: 0 }, denial, { how: 'unstarted' })).toBe('refused');
    expect(await finish(store, 'j')).toBe('finished');
    expect(await start(store, 'j', { attemptId: 'three', number: 2 })).toBeUndefined();
  });

  test('a job does not start before its turn, or with a token that has expired since it was authorised', async () => {
    const { store } = await freshNamespace(redis);
    await offerSlots(store, 1);
    for (const id of ['first', 'second']) await store.admit(submission('a', id));
    expect(await start(store, 'second')).toBeUndefined();
    expect(await start(store, 'first', { claims: { jti: 't', exp: Date.now() / 1000 - 1 } })).toBeUndefined();
    expect(await start(store, 'first')).toBeTypeOf('number');
  });

  test('a finished record keeps neither the job nor the token, and expires', async () => {
    const { store, key } = await freshNamespace(redis);
    await offerSlots(store, 1);
    await store.admit(submission('a', 'j'));
    await start(store, 'j');
    await finish(store, 'j');
    const record = await redis.client.hgetall(key('job:j'));
    expect(record).toMatchObject({ v: '1', state: 'finished', outcome: 'exited' });
    expect([record.job, record.token]).toEqual([undefined, undefined]);
    expect(await redis.client.ttl(key('job:j'))).toBeGreaterThan(86_000);
  });

  test('a step whose event cannot be stored changes nothing, and leaves no gap', async () => {
    const { store, key } = await freshNamespace(redis);
    await offerSlots(store, 1);
    await store.admit(submission('a', 'j'));
    await redis.client.multi().rename(key('audit'), key('aside')).set(key('audit'), 'broken').exec();
    await expect(start(store, 'j')).rejects.toMatchObject({ code: 'unavailable' });
    await expect(store.admit(submission())).rejects.toMatchObject({ code: 'unavailable' });
    expect(await store.status()).toMatchObject({ waiting: 1, running: 0 });

    await redis.client.rename(key('aside'), key('audit'));
    await start(store, 'j');
    expect((await auditOf(store)).map((event) => JSON.parse(event).seq)).toEqual([1, 2, 3]);
  });
});

describe('audit events', () => {
  test('are canonical JSON, and can be read from any seq', async () => {
    const { store } = await freshNamespace(redis);
    await offerSlots(store, 1);
    await store.setBounds({ perSubject: 1, perNamespace: 1 });
    await store.admit(submission('é/\u2028', 'j'));
    await store.admit(submission()).catch(() => {});
    await start(store, 'j');
    await finish(store, 'j');
    await store.auditEvent('tool.call.denied', {}, { jobId: 'not an id' });
    const events = await auditOf(store);
    expect(events.map((event) => canonicalJson(JSON.parse(event)))).toEqual(events);
    expect(events).toHaveLength(6);
    expect(await auditOf(store, 4)).toEqual(events.slice(3));
  });

  test('carry the right date, around leap days and the ends of years', async () => {
    const dates = ['1970-01-01', '2000-02-29', '2027-01-01', '2028-02-29', '2028-03-01', '2100-03-01'];
    const times = dates.flatMap((date) => [
      Date.parse(date),
      Date.parse(date) + 86_399_999,
      Date.parse(date) + 86_400_000,
    ]);
    const found = await Promise.all(
      times.map((ms) => redis.client.eval(`${auditScript} return iso_time(tonumber(ARGV[1]))`, 0, ms)),
    );
    expect(found).toEqual(times.map((ms) => new Date(ms).toISOString()));
  });
});

test('a job whose pool cannot be found is not stored or audited', async () => {
  const { store, key, kinds } = await freshNamespace(redis);
  await redis.client.set(key('pool:cache'), 'of the wrong type');
  await expect(store.admit(submission('a', 'first'))).rejects.toThrow('WRONGTYPE');
  expect([await redis.client.exists(key('job:first')), await kinds()]).toEqual([0, []]);
});

test('a call can have more arguments than Lua can unpack', async () => {
  const { store } = await freshNamespace(redis);
  await offerSlots(store, 1);
  await store.admit(submission('a', 'last'));
  await start(store, 'last');
  const gone = Array.from({ length: 4500 }, (_, at) => ({ jobId: `gone-${at}`, attemptId: 'one' }));
  const states = await store.renew([...gone, { jobId: 'last', attemptId: 'one' }], 60_000);
  expect(states).toEqual([...gone.map(() => 'lost'), 'held']);
});
