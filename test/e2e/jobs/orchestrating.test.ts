// Tags, delays, batches and usage, through the SDK and the gateway.
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { fleetOver, localFleet } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';
import { bearer, call, mockSite } from '../../support/servers/servers.ts';

const tag = 'batch:b/1 é&';
const tags = { batch: 'b/1 é&' };

test.each(['Redis', 'HTTP'] as const)(
  'over %s, jobs are delayed, listed, counted and cancelled by tag',
  async (way) => {
    const { fleet, client, clientFor } = await fleetOver(way, { concurrency: 1 });
    const stranger = await clientFor(await fleet.issueToken({ subject: 'stranger' }));
    const delayed = await client.submit({ argv: ['true'], tags, delayMs: 400, workspace: 'w' });
    const [behind, beside] = await Promise.all([
      client.run({ argv: ['true'], workspace: 'w' }),
      client.run({ argv: ['true'] }),
    ]);
    const { provenance, tags: echoed } = await delayed.result();
    expect(Date.parse(provenance.startedAt) - Date.parse(provenance.submittedAt)).toBeGreaterThanOrEqual(400);
    expect([echoed, beside.ok, behind.provenance.startedAt > provenance.startedAt]).toEqual([tags, true, true]);
    await expect(stranger.submit({ argv: ['true'], delayMs: '300d' })).rejects.toThrow("after the job's token expires");
    await expect(client.submit({ argv: ['true'], delayMs: 9, expiresInMs: 9 })).rejects.toThrow('could never start');

    const running = await client.submit({ argv: ['sh', '-c', 'echo up; exec sleep 60'], tags });
    await running.output().next();
    const waiting = await Promise.all(
      Array.from({ length: 20 }, (_, at) => client.submit({ argv: ['true'], tags, delayMs: at * 1000 })),
    );
    const theirs = await stranger.submit({ argv: ['true'], tags });
    expect(await client.countJobs({ tag })).toMatchObject({ waiting: 20, running: 1, finished: 1 });
    expect(await client.cancelJobs({ tag })).toEqual({ tag, jobs: 21 });

    const results = await Promise.all([running, ...waiting].map((job) => job.result()));
    expect(results).toMatchObject(
      [1, ...Array(20).fill(0)].map((attempt) => ({ outcome: 'cancelled', attempt, tags })),
    );
    expect((await theirs.result()).ok).toBe(true);
    expect(await all(client.listJobs({ tag, ok: true }))).toMatchObject([{ id: delayed.id, tags }]);
    expect(await all(stranger.listJobs({ tag }))).toMatchObject([{ id: theirs.id }]);
    expect((await fleet.eventsOf(running.id)).map(({ payload }) => payload.tags ?? payload.tag)).toEqual([
      tags,
      undefined,
      tag,
      undefined,
    ]);
    expect(await client.usage({ subject: provenance.subject })).toMatchObject([{ jobs: 24, waiting: 0, running: 0 }]);
    await expect(client.cancelJobs({ tag: 'batch' })).rejects.toThrow('must be name:value');
  },
);

test('one request submits or reads many jobs, with an answer for each, and refusals are audited', async () => {
  const policy = { commands: [{ name: '*', capabilities: [] }], subjects: { one: { max_waiting: 4 } } };
  const fleet = await localFleet({ gateway: {}, policy });
  const as = async (subject: string, roles?: ['auditor']) => {
    const token = await fleet.issueToken({ subject, roles, capabilities: [] });
    return (path: string, body?: unknown) => call(`${fleet.url}/v1/${path}`, body, bearer(token));
  };
  const [one, two, auditor] = await Promise.all([as('one'), as('two'), as('boss', ['auditor'])]);
  const later = { argv: ['true'], delayMs: '10m', tags: { a: 'b' } };
  const first = await one('jobs/batch', {
    jobs: [{ argv: ['echo', 'hi'] }, { argv: 'secret' }, { python: '1' }, later],
  });
  const [quick, invalid, forbidden, slow] = first.body.jobs;
  expect([invalid.error.code, forbidden.error.code]).toEqual(['invalid_args', 'permission_denied']);

  const ids = [slow.id, quick.id];
  expect((await one('jobs/lookup?wait=20', { ids })).body.jobs).toMatchObject([
    { state: 'waiting' },
    { result: { stdout: 'hi\n' } },
  ]);
  const notFound = [...ids, '../x'].map((id) => ({ id, error: { code: 'not_found' } }));
  expect((await two('jobs/lookup?wait=20', { ids: [...ids, '../x'] })).body.jobs).toMatchObject(notFound);
  const full = await one('jobs/batch', { jobs: Array(5).fill(later) });
  expect(full.body.jobs.map(({ error }) => error?.code)).toEqual([...Array(3), 'queue_full', 'queue_full']);
  expect((await one('jobs/batch', { jobs: Array(1001).fill(0) })).body.error.message).toContain('at most 1000');
  expect((await two('run', '{"argv": secret')).status).toBe(400);

  const refusals = await all(fleet.audit({ kind: 'job.refused' }));
  expect(refusals.map(({ payload }) => `${payload.subject} ${payload.code}`)).toEqual([
    ...['invalid_args', 'permission_denied', 'queue_full', 'invalid_args'].map((code) => `one ${code}`),
    'two invalid_args',
  ]);
  expect(JSON.stringify(refusals)).not.toContain('secret');

  for (const path of ['jobs?tag=a:b&subject=one', 'jobs/count?tag=a:b&subject=one', 'usage?subject=one'])
    expect([(await two(path)).status, (await auditor(path)).status], path).toEqual([403, 200]);
  expect((await auditor('jobs/cancel?tag=a:b&subject=one', {})).status).toBe(403);
  expect((await one('jobs?tag=a:b&limit=1')).body).toMatchObject({ total: 4, jobs: [{ tags: { a: 'b' } }] });
  expect((await two('usage')).body.subjects).toMatchObject([{ subject: 'two', jobs: 0 }]);
  expect((await auditor('usage')).body.subjects).toMatchObject([{ subject: 'one', jobs: 1, limits: { waiting: 4 } }]);
});

test('a lookup stops reading once its results have not fitted', async () => {
  const fleet = await localFleet({ gateway: {} });
  const large = await fleet.run({ argv: ['head', '-c', '800000', '/dev/zero'], limits: { outputBytes: '1m' } });
  const small = await fleet.run({ argv: ['true'] });
  const lookup = async (ids: string[]) =>
    (await call(`${fleet.url}/v1/jobs/lookup`, { ids }, bearer(fleet.token))).body.jobs;
  const leftOut = { error: { code: 'too_large' } };
  expect(await lookup([small.id, large.id])).toMatchObject([{ result: { ok: true } }, leftOut]);
  expect(await lookup([...Array(999).fill(large.id), small.id])).toMatchObject(Array(1000).fill(leftOut));
});

test('runMany shares requests, keeps the order through a full queue, and works with a gateway that has no batches', async () => {
  const fleet = await localFleet({
    gateway: {},
    policy: { commands: [{ name: '*', capabilities: [] }], queue: { max_waiting_per_subject: 10 } },
  });
  const jobs = Array.from({ length: 40 }, (_, at) => ({
    argv: ['cat'],
    stdin: `${at}`.repeat(at === 20 ? 300_000 : 1),
  }));
  jobs[5] = { argv: [], stdin: '' };
  for (const isOlder of [false, true]) {
    const front = await mockSite(async ({ url = '', headers }, response, body) => {
      const path = isOlder ? url.replace(/batch|lookup/, 'none') : url;
      const answer = await call(fleet.url + path, body || undefined, { authorization: headers.authorization ?? '' });
      response.writeHead(answer.status).end(JSON.stringify(answer.body));
    });
    const client = await connect({ url: front.url, token: fleet.token, dir: fleet.dir });
    onTestFinished(client.close);
    const results = await all(client.runMany(jobs));
    expect(results.map(({ stdoutBytes }) => stdoutBytes)).toEqual(jobs.map(({ stdin }) => stdin.length));
    expect(results[5]).toMatchObject({ outcome: 'denied', error: { code: 'invalid_args' } });
    const ids = results.filter(({ ok }) => ok).map(({ id }) => id);
    expect((await all(fleet.audit({ kind: 'job.submitted' }))).slice(-39).map(({ jobId }) => jobId)).toEqual(ids);
    expect(front.seen.length < jobs.length).toBe(!isOlder);
  }
});
