// The gateway's routes that the console uses.
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { activitySchema, jobHistorySchema, jobListSchema } from '@execfleet/protocol';
import { createKeys } from 'execfleet';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { bearer, call } from '../../support/servers/servers.ts';

const reader = (url: string, token: string) => async (path: string, body?: string) =>
  (await call(`${url}/v1/${path}`, body, bearer(token))).body;

test.each(['its directory', 'the notary'])(
  'each subject can list and filter its own jobs, with the archive from %s',
  async (source) => {
    const fleet = await localFleet({ auditTail: 0 });
    const { gateway } = commandLine(fleet.dir);
    // A gateway serves the archive as a notary does, with the caller's own token.
    const direct = await gateway();
    const { url } = source === 'the notary' ? await gateway('--notary-url', direct.url) : direct;
    const tokens = await Promise.all(
      [['one'], ['two'], ['boss', ['operator']]].map(([subject, roles]) => fleet.issueToken({ subject, roles })),
    );
    const [one, two, boss] = tokens.map((token) => reader(url, token));
    const ids = [];
    for (const [at, program] of ['true', 'false', '/root/x', 'true'].entries())
      ids.push((await fleet.run({ argv: [program], env: { KEY: 'hush' } }, { token: tokens[Number(at === 3)] })).id);
    await fleet.checkpoint();
    await expect.poll(() => fleet.redis.xlen('execfleet:{default}:audit')).toBeLessThan(3);

    const listed = async (as: typeof one, query = '') => {
      await expect.poll(async () => (await as('jobs')).coverage.progress).toBe(1);
      return jobListSchema.parse(await as(`jobs?${query}`)).jobs.map(({ id }) => ids.indexOf(id));
    };
    expect([await listed(one), await listed(two), await listed(two, 'subject=one'), await listed(boss)]).toEqual([
      [2, 1, 0],
      [3],
      [],
      [3, 2, 1, 0],
    ]);
    const { jobs, next, total } = await boss('jobs?limit=3');
    expect([jobs.length, total, await listed(boss, `before=${next}`)]).toEqual([3, 4, [0]]);
    const queries = [
      'subject=two',
      'outcome=denied',
      'outcome=exited&ok=false',
      'state=running',
      `id=${ids[0].slice(0, 8)}`,
      `since=${jobs[2].submittedAt}&until=${jobs[0].submittedAt}`,
    ];
    expect(await Promise.all(queries.map((query) => listed(boss, query)))).toEqual([[3], [2], [1], [], [0], [2, 1]]);
    expect((await boss('jobs?outcome=fine')).error.message).toContain('outcome');
    expect(activitySchema.parse(await two('activity')).outcomes).toEqual([{ outcome: 'exited', ok: true, jobs: 1 }]);

    for (const isKept of [true, false]) {
      const history = jobHistorySchema.parse(await one(`jobs/${ids[2]}/history`));
      expect(history).toMatchObject({
        isKept,
        job: { outcome: 'denied', errorCode: 'fs_denied' },
        request: { argv: ['/root/x'], env: ['KEY'] },
      });
      expect(history.events).toEqual(await fleet.eventsOf(ids[2]));
      expect(await two(`jobs/${ids[2]}/history`)).toEqual({
        error: { code: 'not_found', message: expect.stringContaining('there is no job') },
      });
      await fleet.redis.del(`execfleet:{default}:job:${ids[2]}`);
    }
  },
);

test("a waiting job shows its command and metadata, and not its variables' values", async () => {
  const fleet = await localFleet({ gateway: {}, concurrency: 0 });
  const { id } = await fleet.submit({
    shell: 'echo a\necho b',
    env: { KEY: 'hush' },
    stdin: 'hush',
    metadata: { task: 7 },
  });
  const get = reader(fleet.url, fleet.token);
  const answers = [await get('jobs'), await get(`jobs/${id}/history`)];
  expect(answers).toMatchObject([
    { jobs: [{ state: 'waiting', command: 'echo a ↵ echo b' }] },
    { request: { env: ['KEY'] }, metadata: { task: 7 } },
  ]);
  expect(JSON.stringify(answers)).not.toMatch(/hush|eyJ/);
});

test('the log verifies only while it is as signed, in Redis and in the archive, and by the right key', async () => {
  const fleet = await localFleet({ gateway: {} });
  const token = await fleet.issueToken({ subject: 'a', roles: ['auditor'] });
  const get = reader(fleet.url, token);
  const verdictOf = (as: typeof get) => expect.poll(() => as('verification'));
  for (const verified of [4, 7]) {
    await fleet.run({ argv: ['true'] });
    await verdictOf(get).toMatchObject({ state: 'verified', verified, problems: [] });
  }
  expect((await reader(fleet.url, fleet.token)('verification')).error.code).toBe('permission_denied');

  const withKey = async (file: string) =>
    reader((await commandLine(fleet.dir).gateway('--notary-public-key', file)).url, token);
  const [wrongKey, keyless] = await Promise.all(
    [createKeys(temporaryDirectory()).publicKey, join(fleet.dir, 'absent')].map(withKey),
  );
  await verdictOf(wrongKey).toMatchObject({ state: 'failed', problems: [expect.stringContaining("notary's key")] });
  await verdictOf(keyless).toMatchObject({
    state: 'unknown',
    problems: [expect.stringContaining('--notary-public-key')],
  });

  const segments = join(fleet.dir, 'notary/segments');
  const segment = join(segments, readdirSync(segments)[0]);
  const sound = readFileSync(segment);
  writeFileSync(segment, Buffer.from(sound).fill(0, 30, 40));
  await get('verification', '');
  await verdictOf(get).toMatchObject({ state: 'failed', problems: [expect.stringContaining('damaged')] });
  writeFileSync(segment, sound);
  expect((await get('verification')).state).toBe('failed');
  await get('verification', '');
  await verdictOf(get).toMatchObject({ state: 'verified' });

  const audit = 'execfleet:{default}:audit';
  const rewriting = fleet.redis.multi().del(audit);
  for (const [id, [, json]] of await fleet.redis.xrange(audit, '-', '+'))
    rewriting.xadd(audit, id, 'event', id === '7-0' ? json.replace('"exitCode":0', '"exitCode":1') : json);
  await rewriting.exec();
  await get('verification', '');
  await expect
    .poll(async () => (await get('verification')).problems)
    .toContain('line 7: this is not event 7 as it was signed');
});

test('dev prints a link whose token can watch jobs but not run them, and other hosts and origins are refused', async () => {
  const { started } = commandLine();
  const { match } = await started(
    ['dev', '--port', '0', '--allowed-hosts', 'fleet.test'],
    /console is at (\S+)\/#token=(\w+)\n.*ready/s,
  );
  const [, url, token] = match;
  const get = reader(url, token);
  expect(await get('token')).toMatchObject({ roles: ['operator'] });
  expect((await get('jobs', '{"argv": ["true"]}')).error.code).toBe('permission_denied');
  const action = { action_type: 'shell', command: 'true', capability_token: token };
  expect((await call(`${url}/execute`, action)).status).toBe(401);
  expect((await reader(url, token.replace(/./, 'x'))('token')).error.code).toBe('unauthenticated');

  async function statusOf(path: string, headers: object, method = 'GET') {
    const [response] = await once(
      request(url + path, { method, headers: { ...bearer(token), ...headers } }).end(),
      'response',
    );
    return response.resume().statusCode;
  }
  const crossSite = { 'sec-fetch-site': 'cross-site' };
  const foreign = [
    { host: 'evil.test' },
    { origin: 'http://evil.test' },
    { origin: 'null' },
    { origin: 'http://fleet.test:1', 'sec-fetch-site': 'same-site' },
    { origin: 'http://127.0.0.1:1' },
    { 'sec-fetch-site': 'same-site' },
    crossSite,
  ];
  const own = [
    {},
    { origin: url },
    { origin: 'http://fleet.test:8080' },
    { host: 'fleet.test', origin: 'https://fleet.test' },
    { origin: 'https://fleet.test', 'sec-fetch-site': 'same-origin' },
  ];
  for (const path of ['/', '/console/console.js', '/metrics', '/v1/jobs']) {
    for (const headers of foreign) expect(await statusOf(path, headers), path).toBe(403);
    for (const headers of own) expect(await statusOf(path, headers), path).toBe(200);
    expect(await statusOf(path, { ...crossSite, 'sec-fetch-mode': 'navigate' })).toBe(path === '/' ? 200 : 403);
  }
  for (const method of ['POST', 'OPTIONS'])
    expect(await statusOf('/execute', { origin: 'http://evil.test' }, method)).toBe(403);
  expect(await statusOf('/console/..%2fprogram.cjs', {})).toBe(404);
});
