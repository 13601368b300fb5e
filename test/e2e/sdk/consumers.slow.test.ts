import { once } from 'node:events';
import { execa } from 'execa';
import { connect } from 'execfleet';
import { describe, expect, onTestFinished, test } from 'vitest';
import { localFleet } from '../../support/fleet/fleet.ts';
import { asUser } from '../../support/redis/acl.ts';
import { all } from '../../support/redis/redis.ts';
import { faultyProxy } from '../../support/servers/proxy.ts';
import { bearer } from '../../support/servers/servers.ts';

const TRUE = { argv: ['true'] };
const upTo = (last: number, first = 1) => Array.from({ length: last - first + 1 }, (_, at) => first + at);
const seqsOf = async (items: AsyncIterable<{ seq: number }>) => (await all(items)).map(({ seq }) => seq);

/** With no worker, so that the only events are the test's: three to a job. Whatever is sealed leaves Redis at once. */
async function quietFleet(options = {}) {
  const fleet = await localFleet({ concurrency: 0, auditTail: 0, gateway: {}, ...options });
  async function endJobs(count: number, token = fleet.token, job = TRUE) {
    const results = [];
    for (const _ of upTo(count)) results.push(await (await fleet.submit(job, { token })).cancel());
    return results;
  }
  return { ...fleet, endJobs, auditor: await fleet.issueToken({ subject: 'audit', roles: ['auditor'] }) };
}

describe.each(['Redis', 'the gateway'])('over %s', (way) => {
  async function open(options = {}) {
    const fleet = await quietFleet(options);
    const address =
      way === 'Redis'
        ? { redisUrl: asUser('consumer', fleet.redisUrl), dir: fleet.dir }
        : { url: fleet.url, token: fleet.auditor };
    const client = await connect(address);
    onTestFinished(client.close);
    return { fleet, client, address };
  }

  test('a replay crosses from the archive to the live stream with no gap and no repeat, while Redis is trimmed under it', async () => {
    const { fleet, client } = await open();
    await fleet.endJobs(200);
    await fleet.checkpoint();
    const seen = [];
    let live: Promise<unknown> | undefined;
    for await (const { seq } of client.audit({ follow: true })) {
      seen.push(seq);
      // The reader dawdles, and what it was about to read goes to the archive.
      if (seq === 600 || seq === 615) await fleet.endJobs(10).then(fleet.checkpoint);
      if (seq === 660) live = fleet.endJobs(1);
      if (seq === 663) break;
    }
    await live;
    expect(seen).toEqual(upTo(663));
  });

  test.each([0, '1m'])(
    'both streams start at a seq or a time, end at a time, and are filtered, with a tail of %s',
    async (auditTail) => {
      const { fleet, client } = await open({ auditTail });
      const other = await fleet.issueToken({ subject: 'other' });
      const batch = async (token: string) => {
        // Waiting for the notary puts some time between one batch and the next.
        const since = await fleet.checkpoint().then(() => new Date());
        return { since, results: await fleet.endJobs(2, token) };
      };
      const [, second, third] = [await batch(fleet.token), await batch(other), await batch(fleet.token)];
      await fleet.checkpoint();
      const { id } = second.results[1];

      expect(await seqsOf(client.audit({ from: 17 }))).toEqual([17, 18]);
      expect(await seqsOf(client.audit({ since: second.since, until: third.since.toISOString() }))).toEqual(
        upTo(12, 7),
      );
      expect(await seqsOf(client.audit({ until: second.since, follow: true }))).toEqual(upTo(6));
      expect(await seqsOf(client.audit({ subject: 'other', kind: ['job.finished', 'job.sub'] }))).toEqual([9, 12]);
      expect(await seqsOf(client.audit({ jobId: id, kind: 'job' }))).toEqual([10, 11, 12]);
      expect(await seqsOf(client.audit({ since: '2999-01-01' }))).toEqual([]);
      expect(await all(client.results({ since: second.since }))).toEqual([...second.results, ...third.results]);
      expect([await seqsOf(client.results({ from: 6 })), await seqsOf(client.results({ jobId: id }))]).toEqual([
        [6],
        [4],
      ]);
      await expect(all(client.audit({ since: '2030-01-01T00:00' }))).rejects.toThrow('with its zone');
    },
  );

  test('a reader or a group that has fallen behind retention is told so, and where the stream goes on', async () => {
    const { fleet, client } = await open();
    const since = new Date();
    await fleet.endJobs(1);
    for await (const { ack } of client.consumeResults({ group: 'slow', follow: false })) await ack();
    await fleet.endJobs(3);
    const retain = (ms: number) => fleet.redis.hset('execfleet:{default}:bounds', 'retentionMs', ms);
    await retain(0);
    await expect.poll(() => seqsOf(client.results())).toEqual([]);
    await retain(60_000);
    await fleet.endJobs(2);

    const [oldest] = await seqsOf(client.results());
    const behind = { code: 'behind_retention', details: { oldest } };
    expect(oldest).toBe(5);
    for (const reader of [
      client.results({ from: 2 }),
      client.results({ since }),
      client.consumeResults({ group: 'slow' }),
    ]) {
      await expect(reader.next()).rejects.toMatchObject(behind);
    }
    await client.deleteGroup('results', 'slow');
    expect((await all(client.consumeResults({ group: 'slow', follow: false })))[0].result.seq).toBe(oldest);
    await expect(client.deleteGroup('audit', 'slow')).rejects.toMatchObject({ code: 'not_found' });
  });

  test('the members of a group share the entries, and what one leaves unacknowledged is given again', async () => {
    const { fleet, client } = await open();
    await fleet.endJobs(100);
    await fleet.checkpoint();
    async function drain(skipped = 0, more = {}) {
      const seen = [];
      for await (const { event, ack } of client.consumeAudit({ group: 'g', follow: false, ...more })) {
        seen.push(event.seq);
        if (event.seq !== skipped) await ack();
      }
      return seen;
    }
    const shares = await Promise.all([drain(), drain()]);
    expect([shares.flat().sort((a, b) => a - b), shares.every(({ length }) => length > 0)]).toEqual([upTo(300), true]);

    await fleet.endJobs(1);
    expect([await drain(302), await drain(), await drain()]).toEqual([[301, 302, 303], [302], []]);
    expect(await drain(0, { group: 'another', from: 303 })).toEqual([303]);
  });

  test("a killed member's entries go to another, or to itself at once under its name; a slow one keeps its own", async () => {
    const { fleet, client, address } = await open();
    const ids = (await fleet.endJobs(3)).map(({ id }) => id);
    async function stuckOnTheSecond(options: object) {
      const program = `const client = await (await import('execfleet')).connect(${JSON.stringify(address)});
        for await (const { result, ack } of client.consumeResults(${JSON.stringify(options)})) {
          if (result.seq === 1) await ack();
          else await new Promise(() => console.log(setInterval(() => {}, 1000) && 'stuck'));
        }`;
      const member = execa(process.execPath, ['--input-type=module', '-e', program], { reject: false });
      onTestFinished(() => void member.kill('SIGKILL'));
      await once(member.stdout, 'data');
      return () => member.kill('SIGKILL') && member;
    }
    const take = async (options: object) =>
      (await all(client.consumeResults({ follow: false, ...options }))).map(({ result }) => result.id);
    const kills = await Promise.all([
      stuckOnTheSecond({ group: 'g', claimAfterMs: 3000 }),
      stuckOnTheSecond({ group: 'named', member: 'm', claimAfterMs: '1h' }),
    ]);

    // Its heartbeat goes on, although it asks for nothing.
    const deadlines = () =>
      fleet.redis
        .keys('*:group:*:members')
        .then((keys) => Promise.all(keys.sort().map((key) => fleet.redis.zrange(key, 0, -1, 'WITHSCORES'))));
    const first = await deadlines();
    await expect.poll(deadlines).not.toEqual(first);
    expect(await take({ group: 'g' })).toEqual([]);

    await Promise.all(kills.map((kill) => kill()));
    expect([await take({ group: 'named' }), await take({ group: 'named', member: 'm' })]).toEqual([[], ids.slice(1)]);
    await expect.poll(() => take({ group: 'g' })).toEqual(ids.slice(1));
  });
});

test("at the gateway a group is its subject's own, and sees that subject's entries alone", async () => {
  const fleet = await quietFleet();
  const tokens = [await fleet.issueToken({ subject: 'a' }), await fleet.issueToken({ subject: 'b' })];
  for (const token of [...tokens, tokens[0]]) await fleet.endJobs(1, token);
  await fleet.checkpoint();
  const seen = [];
  for (const token of tokens) {
    await using client = await connect({ url: fleet.url, token });
    const events = await all(client.consumeAudit({ group: 'same', follow: false }));
    seen.push([
      events.map(({ event }) => event.seq),
      await seqsOf(client.results()),
      await seqsOf(client.audit({ subject: 'a' })),
    ]);
  }
  expect(seen).toEqual([
    [
      [1, 2, 3, 7, 8, 9],
      [1, 3],
      [1, 2, 3, 7, 8, 9],
    ],
    [[4, 5, 6], [2], []],
  ]);
});

test('server-sent events resume from Last-Event-ID, and the SDK resumes by itself when its connection is cut', async () => {
  const fleet = await quietFleet();
  await fleet.endJobs(2);
  await fleet.endJobs(1, await fleet.issueToken({ subject: 'other' }));
  const read = async (stream: string, id: string) => {
    const response = await fetch(`${fleet.url}/v1/${stream}?from=1`, {
      headers: { ...bearer(fleet.token), 'last-event-id': id },
    });
    return (await response.text()).match(/^(id|event): .*/gm)?.join(', ');
  };
  expect(await read('results', '1')).toBe('id: 2, event: position, id: 3, event: end');
  expect(await read('audit', '4')).toMatch(
    /^id: 5, id: 6, (event: position, id: \d, )*event: position, id: 9, event: end$/,
  );

  const proxy = await faultyProxy(Number(new URL(fleet.url).port));
  await using client = await connect({ url: `http://127.0.0.1:${proxy.port}`, token: fleet.token });
  const seen = [];
  for await (const { seq } of client.results({ follow: true })) {
    if (seen.push(seq) === 3) break;
    if (seq !== 2) continue;
    proxy.refuse();
    await fleet.endJobs(1).then(proxy.heal);
  }
  expect(seen).toEqual([1, 2, 4]);
});

test('a follower whose stream has been rolled back is told so', async () => {
  const fleet = await quietFleet();
  await fleet.endJobs(1);
  const following = fleet.results({ follow: true });
  await following.next();
  await fleet.redis.multi().del('execfleet:{default}:results').hset('execfleet:{default}:state', 'resultSeq', 0).exec();
  await expect(following.next()).rejects.toThrow('rolled back to seq 0');
  await using client = await connect({ url: fleet.url, token: fleet.token });
  for (const reader of [fleet, client]) await expect(all(reader.results({ after: 1 }))).rejects.toThrow('rolled back');
});

test('a member is told of an entry that is no result, which its group then passes over, and of the end of its group', async () => {
  const fleet = await quietFleet();
  await fleet.redis
    .multi()
    .xadd('execfleet:{default}:results', '1-0', 'result', '{"id":"x"}')
    .hset('execfleet:{default}:state', 'resultSeq', 1)
    .exec();
  const [result] = await fleet.endJobs(1);
  await expect(fleet.consumeResults({ group: 'g' }).next()).rejects.toThrow(
    /entry 1 .* malformed: attempt is required/,
  );
  const member = fleet.consumeResults({ group: 'g' });
  expect((await member.next()).value.result).toEqual(result);
  await fleet.deleteGroup('results', 'g');
  await expect(member.next()).rejects.toMatchObject({ code: 'not_found' });
});
