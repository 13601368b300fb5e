import { appendFileSync, cpSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { readArchive } from '@execfleet/audit';
import { connect, issueToken, verifyReceipt } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { acceptBreak } from '../../../packages/notary/src/accept-break.ts';
import { entry } from '../../support/fixtures/archive.ts';
import { parseLines } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { withoutNotary } from '../../support/fleet/without-notary.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';
import { bearer, call } from '../../support/servers/servers.ts';

const [AUDIT, STATE] = ['execfleet:{default}:audit', 'execfleet:{default}:state'];
const TRUE = { argv: ['true'] };

test('a second notary is refused: in the same directory, on a copy of it, and with an archive of its own', async () => {
  const { dir, client, notary, oneJob, refusalOf } = await withoutNotary();
  const first = await notary('--audit-tail', '0');
  const [copy, fresh] = [temporaryDirectory(), temporaryDirectory()];
  cpSync(`${dir}/notary`, copy, { recursive: true });
  await oneJob();
  await client.checkpoint();
  expect(await Promise.all([refusalOf(), refusalOf('--notary-dir', copy)])).toEqual([
    expect.stringContaining('already running in'),
    expect.stringContaining('another notary is sealing'),
  ]);

  first.subprocess.kill('SIGTERM');
  expect(await first.subprocess).toMatchObject({ exitCode: 0 });
  expect(await refusalOf('--notary-dir', fresh)).toContain('sealed by another notary');
  await oneJob();
  await expect(client.checkpoint()).rejects.toThrow('3 of 6 events have been sealed, and no notary is running');
});

test('an old copy of the archive catches up from Redis, and the provenance log has each job once through it all', async () => {
  const { dir, client, notary, oneJob } = await withoutNotary();
  const [copy, log] = [temporaryDirectory(), `${dir}/logs/provenance.jsonl`];
  const logged = (file = log) => parseLines(readFileSync(file, 'utf8')).map(({ jobId }) => jobId);
  async function sealOneJob(...flags: string[]) {
    const { subprocess } = await notary('--provenance-log', log, ...flags);
    const id = await oneJob();
    subprocess.kill('SIGTERM');
    await subprocess;
    return id;
  }
  const ids = [await sealOneJob()];
  renameSync(log, `${log}.1`);
  appendFileSync(log, '{"attempt":1,"jobId":"of another fleet","seq":6}\n');
  cpSync(`${dir}/notary`, copy, { recursive: true });
  ids.push(await sealOneJob());
  appendFileSync(log, '{"attempt":0,"capab');
  ids.push(await sealOneJob('--notary-dir', copy));

  expect([logged(`${log}.1`), logged()]).toEqual([ids.slice(0, 1), ['of another fleet', ...ids.slice(1)]]);
  expect((await readArchive(copy).page(1)).entries.map(({ json }) => JSON.parse(json))).toEqual(
    await all(client.audit()),
  );
});

test("Redis keeps only a tail, and another host reads the rest from the notary, as far as its token's role allows", async () => {
  const { dir, server, client, notary, oneJob, token, tokenFor, gateway } = await withoutNotary();
  const { url: notaryUrl } = await notary('--audit-tail', '0');
  const [own, others] = [await oneJob(), await oneJob({ token: await tokenFor('other') })];
  await client.checkpoint();
  expect([await server.admin.xlen(AUDIT), (await client.status()).storedBytes.audit]).toEqual([1, 0]);

  const auditor = await issueToken(`${dir}/keys/issuer.key`, { subject: 'audit', roles: ['auditor'] });
  const { url } = await gateway('--notary-url', notaryUrl, '--notary-dir', temporaryDirectory());
  async function elsewhere(options: object) {
    const remote = await connect({ dir: temporaryDirectory(), ...options });
    onTestFinished(remote.close);
    return { ...remote, seqs: async () => (await all(remote.audit())).map(({ seq }) => seq) };
  }
  const redisUrl = server.url('consumer');
  const [direct, viaGateway] = [
    await elsewhere({ redisUrl, notaryUrl, token: auditor }),
    await elsewhere({ url, token }),
  ];
  expect([await direct.seqs(), await viaGateway.seqs()]).toEqual([
    [1, 2, 3, 4, 5, 6],
    [1, 2, 3],
  ]);
  expect(verifyReceipt(await direct.receipt(others), `${dir}/notary/notary.pub`).events).toHaveLength(3);
  expect((await viaGateway.receipt(own)).events).toHaveLength(3);
  await expect(viaGateway.receipt(others)).rejects.toMatchObject({ code: 'not_found' });
  await expect((await elsewhere({ redisUrl, notaryUrl, token })).seqs()).rejects.toMatchObject({
    code: 'permission_denied',
  });
  await expect((await elsewhere({ redisUrl })).seqs()).rejects.toMatchObject({
    code: 'behind_retention',
    details: { oldest: 6 },
  });
  const { dir: anotherFleet } = await localFleet({ concurrency: 0 });
  await expect((await elsewhere({ redisUrl, notaryDir: `${anotherFleet}/notary` })).seqs()).rejects.toThrow(
    "is not this fleet's",
  );

  const statusOf = async (path: string, headers = {}) =>
    (await call(`${notaryUrl}/v1/archive/${path}`, undefined, headers)).status;
  const paths = [
    'checkpoint',
    'events',
    'leaves',
    'inclusion?seq=1&size=6',
    'consistency?earlier=1&later=6',
    `receipts/${own}`,
  ];
  for (const path of paths)
    expect([await statusOf(path), await statusOf(path, bearer(token))], path).toEqual([401, 200]);
  expect([
    await statusOf('inclusion?seq=1&size=7', bearer(token)),
    await statusOf('events?from=x', bearer(token)),
  ]).toEqual([404, 400]);
});

test('a rollback while no notary is running fails verification, and a notary does not start on a damaged archive', async () => {
  const { dir, server, client, notary, oneJob, cli, refusalOf } = await withoutNotary();
  const { subprocess } = await notary();
  await oneJob().then(client.checkpoint);
  const keys = [AUDIT, STATE, 'execfleet:{default}:notary'];
  const snapshot = await Promise.all(keys.map((key) => server.admin.dumpBuffer(key)));
  await oneJob().then(client.checkpoint);
  subprocess.kill('SIGTERM');
  await subprocess;
  await Promise.all(keys.map((key, at) => server.admin.restore(key, 0, snapshot[at], 'REPLACE')));

  const rolledBack = expect.stringContaining('it ends at event 3, but the archive has 6');
  expect(await Promise.all(['verify', 'checkpoint', 'export'].map((command) => cli(['audit', command])))).toMatchObject(
    [
      { exitCode: 1, stdout: rolledBack },
      { exitCode: 1, stderr: rolledBack },
      { exitCode: 0, stderr: rolledBack },
    ],
  );
  const [segment] = readArchive(`${dir}/notary`).segments();
  writeFileSync(segment, readFileSync(segment).fill(0, 40, 48));
  expect(await refusalOf()).toContain('the archive is damaged');
});

/** A stream cannot be edited, so it is written anew. */
async function rewrite(redis, change: (events: string[]) => string[]) {
  const events = change((await redis.xrange(AUDIT, '-', '+')).map(([, [, json]]) => json));
  const adds = events.map((json, at) => ['xadd', AUDIT, `${at + 1}-0`, 'event', json]);
  await redis.multi([['del', AUDIT], ...adds, ['hset', STATE, 'auditSeq', events.length]]).exec();
}
const forge = (json: string) => json.replace('"dev"', '"eve"');
const addAs = (redis, seq: number, json: string) =>
  redis.multi().xadd(AUDIT, `${seq}-0`, 'event', json).hset(STATE, 'auditSeq', seq).exec();

test.each([
  [
    'altered',
    (redis) => rewrite(redis, (events) => events.with(1, forge(events[1]))),
    'event 2 is not the one',
    ['audit.break', 'audit.salvaged'],
  ],
  ['trimmed', (redis) => redis.xtrim(AUDIT, 'MAXLEN', 1), 'has been trimmed', ['audit.break']],
  ['holed', (redis) => redis.xdel(AUDIT, '2-0'), 'has been trimmed', ['audit.break']],
  ['replaced', (redis) => redis.set(AUDIT, 'x'), 'another type', ['audit.break']],
  [
    'rolled back',
    (redis) => rewrite(redis, (events) => events.slice(0, 1)),
    'rolled back: it ends at event 1',
    ['audit.break'],
  ],
  [
    'rolled back and grown again',
    (redis) =>
      rewrite(redis, (events) => [...events.with(2, forge(events[2])), events[0].replace('"seq":1', '"seq":4')]),
    'event 3 is not the one',
    ['job.submitted', 'audit.break', 'audit.salvaged'],
  ],
  [
    'robbed of unsealed events',
    (redis) => redis.hincrby(STATE, 'auditSeq', 2),
    'has been trimmed',
    ['audit.missing', 'audit.missing', 'audit.break'],
  ],
  [
    'given junk',
    (redis) => addAs(redis, 4, 'junk\n'),
    'event 4 is missing or malformed',
    ['audit.missing', 'audit.break', 'audit.salvaged'],
  ],
  [
    'given an event that is too long',
    (redis) => addAs(redis, 4, entry(4, { text: 'x'.repeat(5e6) }).json),
    'event 4 is missing or malformed',
    ['audit.missing', 'audit.break', 'audit.salvaged'],
  ],
  ['given an absurd seq', (redis) => addAs(redis, 1e14, '{}'), 'has been trimmed', ['audit.break', 'audit.salvaged']],
])(
  'a stream that is %s stops the signing until the break is accepted, which is recorded',
  async (_, damage, problem, recorded) => {
    const fleet = await localFleet({ concurrency: 0 });
    const archive = readArchive(`${fleet.dir}/notary`);
    await (await fleet.submit(TRUE)).cancel();
    const [before, checkpoint] = [await all(fleet.audit()), await fleet.checkpoint()];

    await damage(fleet.redis);
    await expect.poll(async () => (await fleet.status()).notary?.problem).toContain(problem);
    await expect(fleet.checkpoint()).rejects.toMatchObject({ code: 'not_verified' });
    expect(await archive.checkpoint()).toBe(checkpoint);

    acceptBreak(`${fleet.dir}/notary`, 'a test');
    await expect.poll(async () => (await fleet.status()).notary?.problem).toBeNull();
    await fleet.submit(TRUE);
    await fleet.checkpoint();
    const after = await all(fleet.audit());
    expect([after.slice(0, 3), after.slice(3).map(({ kind }) => kind)]).toEqual([
      before,
      [...recorded, 'job.submitted'],
    ]);
    expect(after.find(({ kind }) => kind === 'audit.break')?.payload).toMatchObject({ reason: 'a test', sealed: 3 });
    const { entries, next } = await archive.page(1);
    expect([...entries, ...(await archive.page(next)).entries].map(({ json }) => JSON.parse(json))).toEqual(after);
    expect(await fleet.redis.exists(`${AUDIT}-aside`)).toBe(0);
  },
);

test('after Redis has lost its data the notary reports a break, also after a restart, and resumes once it is accepted', async () => {
  const { dir, server, client, notary, oneJob, cli } = await withoutNotary();
  const first = await notary();
  await oneJob();
  appendFileSync(`${dir}/earlier`, await client.checkpoint());
  expect(await cli(['audit', 'accept-break', '--reason', 'none'])).toMatchObject({ exitCode: 1 });
  await server.kill();
  await server.start();
  await first.printed(/"level":"error".*AUDIT BREAK: the stream has been rolled back/);
  first.subprocess.kill('SIGKILL');
  await first.subprocess;

  const id = await oneJob();
  const { url } = await notary('--provenance-log', `${dir}/provenance`);
  const [status, verified] = await Promise.all([
    cli(['status']),
    cli(['audit', 'verify', '--checkpoint', `${dir}/earlier`]),
  ]);
  expect([(await call(`${url}/ready`)).status, verified.exitCode, status.stdout]).toEqual([
    503,
    1,
    expect.stringContaining('BREAK:'),
  ]);

  expect((await cli(['audit', 'accept-break', '--reason', 'Redis had no disk'])).stderr).toContain('is signing again');
  await expect.poll(async () => (await call(`${url}/ready`)).status).toBe(200);
  expect(await cli(['audit', 'verify', '--earlier', `${dir}/earlier`])).toMatchObject({
    exitCode: 0,
    stdout: expect.stringMatching(/consistent.*\nbreak: event 4/),
  });
  const salvaged = verifyReceipt(await client.receipt(id), `${dir}/notary/notary.pub`, await client.result(id)).events;
  await expect.poll(() => readFileSync(`${dir}/provenance`, 'utf8')).toContain(id);
  expect(salvaged.map(({ payload }) => JSON.parse(payload.text).kind)).toEqual([
    'job.submitted',
    'job.cancel_requested',
    'job.finished',
  ]);
});
