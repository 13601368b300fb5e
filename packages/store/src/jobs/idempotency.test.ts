import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { redisProcess } from '../../../../test/support/redis/redis-process.ts';
import {
  finish,
  freshNamespace,
  offerSlots,
  resultsOf,
  start,
  submission,
} from '../../../../test/support/redis/store.ts';
import { faultyProxy } from '../../../../test/support/servers/proxy.ts';

const redis = useRedis();
const keyed = (subject = 'a', more = {}) => submission(subject, randomUUID(), { idempotencyKey: 'k:{*}', ...more });

test('one subject and key give one job: under a race, with a full queue, and after it has finished', async () => {
  const { store, open, kinds, runAll } = await freshNamespace(redis);
  await store.setBounds({ perSubject: 1 });
  const producers = await Promise.all(Array.from({ length: 10 }, open));
  const ids = await Promise.all(producers.map((producer) => producer.admit(keyed())));
  await offerSlots(store, 1);
  await runAll();
  expect(new Set([...ids, await store.admit(keyed())]).size).toBe(1);
  expect(await kinds()).toEqual(['job.submitted', 'tool.call.dispatched', 'job.finished']);
});

test("a different job under the key is a conflict that names the first, and another subject's key is its own", async () => {
  const { store } = await freshNamespace(redis);
  const id = await store.admit(keyed());
  for (const change of [{ argv: ['false'] }, { metadata: { n: 1 } }]) {
    await expect(store.admit(keyed('a', change))).rejects.toMatchObject({
      code: 'idempotency_conflict',
      message: expect.stringContaining(id),
    });
  }
  expect(await store.admit(keyed('b'))).not.toBe(id);
});

test('a key lasts for as long as its job waits, and ends with its retention', async () => {
  const { store, key, runAll } = await freshNamespace(redis);
  await store.setBounds({ retentionMs: 100 });
  const id = await store.admit(keyed());
  const [claim] = await redis.client.keys(key('key:*'));
  expect(await redis.client.pttl(claim)).toBe(-1);
  await offerSlots(store, 1);
  await runAll();
  await expect.poll(() => store.inspect(id).catch(({ code }) => code)).toBe('not_found');
  expect(await store.admit(keyed('a', { argv: ['false'] }))).not.toBe(id);
});

test('when the reply to a step is lost the step is sent again, and doubles no job, result or event', async () => {
  const server = await redisProcess();
  const proxy = await faultyProxy(server.port);
  const { store, kinds } = await freshNamespace({ url: server.url('worker', proxy.port), client: server.admin });
  await offerSlots(store, 1);
  const losingReply = async (sign: RegExp, step: () => Promise<unknown>) =>
    (await Promise.all([proxy.loseReplyTo(sign), step()]))[1];

  expect(await losingReply(/secret-token/, () => store.admit(submission('a', 'j')))).toBe('j');
  expect(await losingReply(/\r\none\r\n/, () => start(store, 'j'))).toBeTypeOf('number');
  await losingReply(/egress/, () => store.auditJobEvent({ jobId: 'j', attemptId: 'one' }, 'egress.allowed', {}));
  await losingReply(/\r\ncancelled\r\n/, () => store.cancel('j', 'a'));
  await losingReply(/resultSha256/, () => finish(store, 'j'));
  await losingReply(/some-token/, () => store.revoke('some-token', 'a'));
  await losingReply(/policy.reloaded/, () => store.auditEvent('policy.reloaded', {}));

  expect(await kinds()).toEqual([
    ...['job.submitted', 'tool.call.dispatched', 'egress.allowed', 'job.cancel_requested', 'job.finished'],
    ...['token.revoked', 'policy.reloaded'],
  ]);
  expect(await resultsOf(store)).toHaveLength(1);
  expect(await store.status()).toMatchObject({ waiting: 0, running: 0, outcomes: { exited: 1 } });
});

test("the marker of a job's event lasts for no more than a minute once the event has been confirmed", async () => {
  const { store, key } = await freshNamespace(redis);
  await offerSlots(store, 1);
  await store.admit(submission('a', 'j'));
  await start(store, 'j');
  await store.auditJobEvent({ jobId: 'j', attemptId: 'one' }, 'egress.allowed', {});
  const [marker] = await redis.client.keys(key('once:*'));
  await expect.poll(() => redis.client.pttl(marker)).toBeLessThanOrEqual(60_000);
  expect(await redis.client.pttl(marker)).toBeGreaterThan(0);
});
