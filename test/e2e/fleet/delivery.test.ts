// What BullMQ does by default must not decide what becomes of a job.
import { openStore } from '@execfleet/store';
import { Worker } from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { offerSlots } from '../../support/redis/store.ts';
import { beacon } from '../../support/servers/beacon.ts';

const PREFIX = 'execfleet:{default}';
const ONE_RUN = ['job.submitted', 'tool.call.dispatched', 'job.finished'];

/** Jobs that have been handed to BullMQ, with no worker yet to take them. */
async function delivered(...ids: string[]) {
  const set = await fleetOnHost({ concurrency: 0 });
  const store = await openStore({ redisUrl: set.fleet.redisUrl, namespace: 'default' });
  onTestFinished(store.close);
  await offerSlots(store, ids.length);
  const claims = { sub: 'dev', jti: 'any' };
  for (const id of ids) await store.admit({ id, job: { argv: ['true'] }, token: set.fleet.token, claims });
  async function expectOneRunEach() {
    await set.worker();
    for (const id of ids) {
      expect(await set.fleet.result(id)).toMatchObject({ ok: true });
      expect(await set.fleet.kindsOf(id)).toEqual(ONE_RUN);
    }
  }
  return { ...set, expectOneRunEach };
}

test("an id may be the name of one of BullMQ's own keys, or a number", async () => {
  await (await delivered('meta', 'active', 'wait', '123')).expectOneRunEach();
});

test('a job runs once although its entry was lost, left stalled, failed, or put back by a rate limit', async () => {
  const { fleet, expectOneRunEach } = await delivered('stalled', 'failed', 'limited', 'lost');
  const stranger = new Worker('delivery', null, { connection: fleet.redis, prefix: PREFIX }).on('error', () => {});
  const fetch = () => stranger.getNextJob('stranger', { block: false });
  const [, failed, limited, lost] = [await fetch(), await fetch(), await fetch(), await fetch()];
  await failed.moveToFailed(new Error('job stalled more than allowable limit'), 'stranger');
  await limited.moveToWait('stranger');
  await lost.moveToCompleted(null, 'stranger', false);
  await stranger.close(true);
  await expectOneRunEach();
});

test('an entry whose JSON is corrupt does not come round for ever, and its job runs', async () => {
  const { fleet, expectOneRunEach } = await delivered('data', 'opts');
  for (const field of ['data', 'opts']) await fleet.redis.hset(`${PREFIX}:delivery:job-${field}`, field, '{');
  await expectOneRunEach();
  await expect.poll(() => fleet.redis.keys(`${PREFIX}:delivery:job-*`)).toEqual([]);
  expect(await fleet.run({ argv: ['true'] })).toMatchObject({ ok: true });
});

test("a result does not travel in BullMQ's events, and no text of a job's is read as an order", async () => {
  const { fleet } = await fleetOnHost();
  const text = 'bullmq:rateLimitExceeded';
  const ended = [await fleet.run({ shell: `printf ${text} >&2; exit 1` }), await fleet.run({ argv: [text] })];
  expect(JSON.stringify(await fleet.redis.xrange(`${PREFIX}:delivery:events`, '-', '+'))).not.toContain(text);
  await fleet.redis.del(`${PREFIX}:delivery:events`);
  for (const result of ended)
    expect([await fleet.result(result.id), await fleet.kindsOf(result.id)]).toEqual([result, ONE_RUN]);
});

test('a second delivery of a job that is running starts nothing', async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 1 });
  const { wait, started, release } = beacon(host.path);
  const { id, result } = await fleet.submit({ shell: wait });
  await started;
  await worker();
  const store = await openStore({ redisUrl: fleet.redisUrl, namespace: 'default' });
  await store.enqueue([[id, 'any']]).finally(store.close);
  await fleet.run({ argv: ['true'] });
  release();
  await result();
  expect(await fleet.kindsOf(id)).toEqual(ONE_RUN);
});
