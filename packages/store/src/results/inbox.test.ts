import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, freshNamespace, offerSlots, start, submission } from '../../../../test/support/redis/store.ts';

const redis = useRedis();

async function awaited(job = {}) {
  const { store, open, key } = await freshNamespace(redis);
  const producer = await open();
  await offerSlots(store, 1);
  // A producer's first job begins its subscriptions, which are answered before any later one.
  await producer.admitAwaited(submission('a', undefined, { requires: { absent: 'label' } }));
  await producer.subscribeAsWorker('first');
  const { id, result } = await producer.admitAwaited(submission('a', undefined, job));
  async function run(stdout: string) {
    await start(store, id);
    await finish(store, id, {}, { stdout });
  }
  return { store, producer, key, id, result, run };
}

test('a short result comes to its producer as it is stored, and need not be read', async () => {
  const { store, producer, key, id, result, run } = await awaited();
  await run('short');
  const stored = await store.awaitResult(id);
  // The answer comes after the result, on the same connection.
  await producer.subscribeAsWorker('nobody');
  await redis.client.del(key('results'), key(`job:${id}`));
  expect([await result(), await result()]).toEqual([stored, stored]);
});

test.each(['before', 'after'])('a long result is read, if the wait for it begins %s the job ends', async (when) => {
  const { result, run } = await awaited();
  const waiting = when === 'before' ? result() : undefined;
  await run('x'.repeat(10_000));
  expect((await (waiting ?? result())).stdout).toHaveLength(10_000);
});

test('a result is read if its message is lost with the connection', async () => {
  const { result, run } = await awaited();
  await redis.client.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await run('short');
  expect((await result()).stdout).toBe('short');
});

test("a job with an earlier job's key gets that job's result", async () => {
  const { producer, id, result, run } = await awaited({ idempotencyKey: 'key' });
  await run('short');
  const again = await producer.admitAwaited(submission('a', undefined, { idempotencyKey: 'key' }));
  expect([again.id, await again.result()]).toEqual([id, await result()]);
});

test('a producer ends its own job when that expires, with no worker and no sweep', async () => {
  const { producer } = await awaited();
  const { result } = await producer.admitAwaited(submission('a', undefined, { expiresInMs: 1 }));
  expect((await result()).outcome).toBe('expired');
});

test('a job that is waited for is not overtaken by one that is only submitted', async () => {
  const { store, events } = await freshNamespace(redis);
  const [{ id }] = await Promise.all([store.admitAwaited(submission()), store.admit(submission('a', 'second'))]);
  expect((await events()).map(({ jobId }) => jobId)).toEqual([id, 'second']);
});

test.each(['before', 'during'])(
  'a signal that aborts %s the wait ends it, and the result can still be had',
  async (when) => {
    const { result, run } = await awaited();
    const waiting = new AbortController();
    if (when === 'before') waiting.abort(new Error('no longer wanted'));
    const first = result(waiting.signal);
    waiting.abort(new Error('no longer wanted'));
    await expect(first).rejects.toThrow('no longer wanted');
    await run('short');
    expect((await result()).stdout).toBe('short');
  },
);

test.each(['before', 'during'])('a signal that aborts %s a long wait for a short result ends it', async (when) => {
  const { producer } = await awaited();
  const { shortResult } = await producer.admitAwaited(submission());
  const waiting = new AbortController();
  if (when === 'before') waiting.abort();
  const coming = shortResult(3_600_000, waiting.signal);
  waiting.abort();
  expect(await coming).toBeUndefined();
});
