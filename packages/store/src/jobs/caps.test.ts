import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, freshNamespace, offerSlots, start, submission } from '../../../../test/support/redis/store.ts';

const redis = useRedis();

test('the caps on running jobs are reached and never passed, while eight workers race for every job', async () => {
  const { store, open, events } = await freshNamespace(redis);
  await store.setBounds({ runningPerSubject: 3, runningPerNamespace: 7 });
  const workers = await Promise.all(Array.from({ length: 8 }, open));
  await offerSlots(store, 100);
  const ids = Array.from({ length: 60 }, (_, index) => `${'abcd'[Math.floor(index / 15)]}${index}`);
  for (const id of ids) await store.admit(submission(id[0], id));

  for (const left = new Set(ids); left.size > 0; ) {
    const tries = workers.flatMap((worker, at) => [...left].map((id) => ({ worker, id, attemptId: `w${at}` })));
    const starts = await Promise.all(tries.map(({ worker, id, attemptId }) => start(worker, id, { attemptId })));
    const won = tries.filter((_, at) => starts[at] !== undefined);
    await Promise.all(won.map(({ worker, id, attemptId }) => finish(worker, id, { attemptId })));
    for (const { id } of won) left.delete(id);
  }

  const running = new Set<string>();
  const most = { inAll: 0, ofOne: 0 };
  for (const { kind, jobId } of await events()) {
    if (kind === 'tool.call.dispatched') running.add(jobId);
    if (kind === 'job.finished') running.delete(jobId);
    most.inAll = Math.max(most.inAll, running.size);
    most.ofOne = Math.max(most.ofOne, [...running].filter((id) => id[0] === jobId[0]).length);
  }
  expect(most).toEqual({ inAll: 7, ofOne: 3 });
});

test('a subject at its cap holds up nobody else, and goes on when the cap is raised', async () => {
  const { store, released } = await freshNamespace(redis);
  await store.setBounds({ runningPerSubject: 1 });
  await offerSlots(store, 8);
  for (const id of ['a1', 'a2', 'a3', 'b1']) await store.admit(submission(id[0], id));
  expect((await released()).sort()).toEqual(['a1', 'b1']);
  await store.setBounds({ runningPerSubject: 2 });
  await store.sweep();
  expect((await released()).sort()).toEqual(['a1', 'a2', 'b1']);
});

test("a job without a priority comes between high and low, and no priority jumps another subject's turn", async () => {
  const { store, runAll } = await freshNamespace(redis);
  const priorities = { low: 'low', unset: undefined, high: 'high', normal: 'normal', high2: 'high' } as const;
  for (const [id, priority] of Object.entries(priorities)) await store.admit(submission('a', id, { priority }));
  await store.admit(submission('b', 'other', { priority: 'low' }));
  await offerSlots(store, 1);
  expect(await runAll()).toEqual(['high', 'other', 'high2', 'unset', 'normal', 'low']);
});

test("a single job waits behind no more of another subject's 10,000 than were already released", async () => {
  const { store, runAll, released } = await freshNamespace(redis);
  await store.setBounds({ perSubject: 10_000, perNamespace: 20_000 });
  await Promise.all(Array.from({ length: 10_000 }, () => store.admit(submission('batch'))));
  await offerSlots(store, 8);
  await runAll(20);
  const ahead = (await released()).length;
  await store.admit(submission('other', 'single'));
  expect([ahead, (await runAll(20)).indexOf('single')]).toEqual([8, 8]);
});

test('when the fleet shrinks, released jobs go back to their queues in their order', async () => {
  const { store, released, runAll } = await freshNamespace(redis);
  await offerSlots(store, 4, 'leaving');
  const ids = ['a1', 'a2', 'a3', 'a4', 'a5', 'a6'];
  for (const id of ids) await store.admit(submission('a', id));
  await offerSlots(store, 2, 'leaving');
  expect(await released()).toEqual(['a1', 'a2']);
  await offerSlots(store, 0, 'leaving', 0);
  await offerSlots(store, 1);
  expect(await released()).toEqual(['a1']);
  expect(await runAll()).toEqual(ids);
});

test("jobs that only a large worker can hold do not take up a small worker's slots, even while the large one is away", async () => {
  const { store, released } = await freshNamespace(redis);
  await offerSlots(store, 4, 'small', 60_000, { memoryBytes: 256 });
  await offerSlots(store, 1, 'large', 60_000, { memoryBytes: 1024 });
  const sized = (id: string, memoryBytes: number) => store.admit(submission(id[0], id, { limits: { memoryBytes } }));
  for (const id of ['a1', 'a2', 'a3', 'a4', 'a5', 'a6', 'a7']) await sized(id, 512);
  await sized('b1', 16);
  await sized('c1', 2048);
  expect((await released()).sort()).toEqual(['a1', 'b1', 'c1']);

  for (const id of ['b1', 'c1']) await store.cancel(id, null);
  await offerSlots(store, 0, 'large', 0, { memoryBytes: 1024 });
  expect(await released()).toEqual([]);
  await offerSlots(store, 2, 'large', 60_000, { memoryBytes: 1024 });
  expect(await released()).toEqual(['a1', 'a2']);
});
