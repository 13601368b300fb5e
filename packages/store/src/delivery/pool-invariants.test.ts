import fc from 'fast-check';
import { expect, test } from 'vitest';
import { freshPools } from '../../../../test/support/redis/pools.ts';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, start } from '../../../../test/support/redis/store.ts';

const redis = useRedis();

test('whatever happens, no slot is idle beside a job that it could run, and nothing is left at the end', async () => {
  const label = fc.constantFrom('x', 'y');
  const steps = fc.array(
    fc.oneof(
      {
        weight: 4,
        arbitrary: fc.record({ do: fc.constant('add'), subject: fc.constantFrom(...'abc'), kind: fc.option(label) }),
      },
      {
        weight: 4,
        arbitrary: fc.record({ do: fc.constantFrom('start', 'finish', 'cancel'), at: fc.nat(), on: fc.nat() }),
      },
      {
        weight: 2,
        arbitrary: fc.record({
          do: fc.constant('join'),
          on: fc.nat(2),
          slots: fc.nat(3),
          kind: label,
          leaves: fc.boolean(),
        }),
      },
    ),
    { minLength: 20, maxLength: 60, size: 'max' },
  );
  const property = fc.asyncProperty(steps, fc.constantFrom(1, 2, 100), async (script, cap) => {
    const { store, key, join, add, released, runOn } = await freshPools(redis);
    await store.setBounds({ runningPerSubject: cap });
    const workers = new Map<string, string>();
    const jobs = new Map<string, { kind: string | null; isRunning?: boolean }>();
    const fits = (id: string, worker: string) => [null, workers.get(worker)].includes(jobs.get(id).kind);
    for (const [index, step] of script.entries()) {
      const pick = (from: string[], at = step.at) => from[at % from.length];
      const running = [...jobs.keys()].filter((id) => jobs.get(id).isRunning);
      if (step.do === 'add')
        jobs.set(await add(step.subject + index, step.kind ? { requires: { kind: step.kind } } : {}), {
          kind: step.kind,
        });
      if (step.do === 'join') {
        await join(`w${step.on}`, step.slots, { labels: { kind: step.kind }, presentMs: step.leaves ? 0 : 60_000 });
        step.leaves ? workers.delete(`w${step.on}`) : workers.set(`w${step.on}`, step.kind);
      }
      const [id, worker] = [pick(await released()), pick([...workers.keys()], step.on)];
      if (step.do === 'start' && id && worker) {
        jobs.get(id).isRunning = (await start(store, id, { worker })) !== undefined;
        expect(jobs.get(id).isRunning).toBe(fits(id, worker));
      }
      const ending = pick(step.do === 'finish' ? running : [...jobs.keys()].filter((each) => !running.includes(each)));
      if (ending && step.do === 'finish') await finish(store, ending).then(() => jobs.delete(ending));
      if (ending && step.do === 'cancel') await store.cancel(ending, null).then(() => jobs.delete(ending));

      const outbox = await released();
      const active = [...jobs.keys()].filter((each) => jobs.get(each).isRunning || outbox.includes(each));
      const activeOf = (each: string) => active.filter((other) => other[0] === each[0]).length;
      expect(Math.max(0, ...active.map(activeOf))).toBeLessThanOrEqual(cap);
      const owed = await redis.client.hkeys(key('pool:missed'));
      const eligible = [...jobs.keys()].filter(
        (each) => !active.includes(each) && activeOf(each) < cap - Number(owed.includes(each[0])),
      );
      const idle = await redis.client.zrangebyscore(key('pool:free-slots'), 1, '+inf');
      expect(eligible.filter((each) => idle.some((free) => fits(each, free)))).toEqual([]);
    }

    for (const [id, { isRunning }] of jobs) await (isRunning ? finish(store, id) : store.cancel(id, null));
    for (const worker of workers.keys()) expect(await runOn(worker)).toEqual([]);
    const left = (await redis.client.keys(key('*'))).filter((name) =>
      /:(pool:(queue|subjects|heads|assigned|depths|turns|ready|capped|missed)|active|ledger|outbox|arrivals)/.test(
        name,
      ),
    );
    expect([left, (await store.status()).waiting]).toEqual([[], 0]);
    store.close();
  });
  await fc.assert(property, { seed: 7, numRuns: 25 });
});
