// Finding jobs, their files, and every subject's workspaces and sessions.
import { randomBytes } from 'node:crypto';
import { jobListSchema, sessionListSchema, workspaceListSchema } from '@execfleet/protocol';
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { HOST_CAPABILITIES, localFleet } from '../../support/fleet/fleet.ts';
import { bearer, call } from '../../support/servers/servers.ts';

/** The gateway is a process of its own, and so has only a producer's rights in Redis. */
async function setUp() {
  const fleet = await localFleet();
  const { url } = await commandLine(fleet.dir).gateway();
  const [other, auditor] = await Promise.all([
    fleet.issueToken({ subject: 'other', capabilities: HOST_CAPABILITIES }),
    fleet.issueToken({ subject: 'boss', roles: ['auditor'], capabilities: [] }),
  ]);
  const get = async (path: string, token = fleet.token) =>
    (await call(`${url}/v1/${path}`, undefined, bearer(token))).body;
  return { fleet, url, other, auditor, get };
}

test('jobs are found by what they are about, each by its own subject or a role', async () => {
  const { fleet, other, auditor, get } = await setUp();
  const session = await fleet.openSession();
  const never = { requires: { gpu: 'a100' } };
  const jobs = {
    s17: await fleet.run({
      argv: ['echo', 'Main.py'],
      metadata: { student: 's17', run: { try: 2 } },
      tags: { hw: '3' },
    }),
    s170: await fleet.run({
      argv: ['false'],
      metadata: { long: 'x'.repeat(9000), student: 's170' },
      tags: { hw: '30' },
    }),
    placed: await fleet.run({ shell: 'echo two words', workspace: 'w' }),
    inSession: await session.run({ argv: ['true'] }),
    theirs: await fleet.run({ argv: ['true'], metadata: { student: 's17' }, workspace: 'w' }, { token: other }),
    waiting: await fleet.submit({ argv: ['train'], metadata: { student: 's9' }, image: 'cuda', ...never }),
    cancelled: await fleet.submit({
      argv: ['dropped', 'early'],
      metadata: { student: 's8' },
      workspace: 'x',
      ...never,
    }),
    expired: await fleet.run({ argv: ['dropped', 'late'], expiresInMs: 1, ...never }),
    session,
  };
  await jobs.cancelled.cancel();
  const nameOf = (id: string) => Object.entries(jobs).find(([, job]) => job.id === id)?.[0];
  async function found(query: string, token?: string) {
    await expect.poll(async () => (await get(`jobs?${query}`, token)).coverage?.progress, { message: query }).toBe(1);
    const list = jobListSchema.parse(await get(`jobs?${query}`, token));
    return list.jobs.map(({ id }) => nameOf(id)).join(' ');
  }
  const [{ pool }] = (await get('jobs?state=waiting')).jobs;

  const expected = {
    'search=main.PY': 's17',
    'search=s17': 's170 s17',
    'search="student": "s170"': 's170',
    'search=words two': 'placed',
    'search="words two"': '',
    'search=ma.n (': '',
    'search=run.try:2': 's17',
    'search=dropped': 'expired cancelled',
    'search=train': 'waiting',
    [`search=${jobs.placed.id.slice(0, 8).toUpperCase()}`]: 'placed',
    'hasMetadata=student:s17': 's17',
    'hasMetadata=student:s17&hasMetadata=run.try:2': 's17',
    'hasMetadata=student:s8': 'cancelled',
    'hasTag=hw:3': 's17',
    'hasTag=hw:30&ok=true': '',
    'workspace=w': 'placed',
    'workspace=x': 'cancelled',
    [`session=${session.id}`]: 'inSession session',
    'image=cuda': 'waiting',
    [`pool=${encodeURIComponent(pool)}`]: 'waiting',
    'ok=false': 'expired cancelled s170',
    [`endedSince=${jobs.expired.provenance.finishedAt}&outcome=exited`]: '',
    'subject=other&search=s17': '',
  };
  for (const [query, names] of Object.entries(expected)) expect(await found(query), query).toBe(names);
  expect(await found('hasMetadata=student:s17', other)).toBe('theirs');
  expect(await found('hasMetadata=student:s17', auditor)).toBe('theirs s17');
  expect((await get('jobs?hasTag=hw:3')).jobs).toMatchObject([
    { tags: { hw: '3' }, metadata: { student: 's17', 'run.try': '2' } },
  ]);
  expect((await get('jobs?hasTag=hw')).error).toMatchObject({ code: 'invalid_args' });

  // The audit trail has the command of a job that no worker saw, and never the metadata.
  await fleet.redis.del(`execfleet:{default}:job:${jobs.cancelled.id}`);
  expect(await get(`jobs/${jobs.cancelled.id}/history`)).toMatchObject({ request: { argv: ['dropped', 'early'] } });
  expect(JSON.stringify(await fleet.jobEvents())).not.toContain('student');
});

test('a collected file is read by its subject or a role, from Redis or the blob store, and never as a page', async () => {
  const { fleet, url, other, auditor } = await setUp();
  const files = { 'a.html': '<script>', 'big/ü ?.bin': randomBytes(3e6), empty: '' };
  for (const more of [{}, { collectTo: 'blobs' }]) {
    const { id } = await fleet.run({ argv: ['true'], files, collect: ['**'], ...more });
    const read = (path: string, token = fleet.token) =>
      fetch(`${url}/v1/jobs/${id}/file?${new URLSearchParams({ path })}`, { headers: bearer(token) });
    for (const [path, content] of Object.entries(files)) {
      const response = await read(path, path === 'empty' ? fleet.token : auditor);
      expect(Buffer.from(await response.arrayBuffer()).equals(Buffer.from(content)), path).toBe(true);
      expect(Object.fromEntries(response.headers)).toMatchObject({
        'content-type': 'application/octet-stream',
        'content-disposition': 'attachment',
      });
    }
    const refused = await Promise.all([read('a.html', other), read('absent'), read('__proto__')]);
    expect(refused.map(({ status }) => status)).toEqual([404, 404, 404]);
  }
});

test("a role lists every subject's workspaces and sessions, and its SDK still lists its own", async () => {
  const { fleet, url, other, auditor, get } = await setUp();
  await fleet.workspace('mine').write('a', randomBytes(100_000));
  await fleet.workspace('mine').snapshot();
  await fleet.workspace('theirs').write('a', 'x', { token: other });
  const session = await fleet.openSession({ workspace: 'theirs' }, { token: other });

  const { workspaces } = workspaceListSchema.parse(await get('workspaces', auditor));
  expect(workspaces).toMatchObject([
    { subject: 'dev', name: 'mine', snapshots: 1, jobs: 0, node: expect.any(String) },
    { subject: 'other', name: 'theirs', snapshots: 0, jobs: 1 },
  ]);
  expect(workspaces[0].bytes).toBeGreaterThanOrEqual(100_000);
  expect((await get('workspaces?after=dev', auditor)).workspaces).toMatchObject([{ name: 'theirs' }]);
  expect((await get('snapshots?subject=dev', auditor)).snapshots).toMatchObject([{ workspace: 'mine' }]);
  expect(sessionListSchema.parse(await get('sessions?own=false', auditor)).sessions).toMatchObject([
    { id: session.id, subject: 'other' },
  ]);

  expect([(await get('workspaces')).workspaces.length, (await get('sessions?own=false')).sessions]).toEqual([1, []]);
  for (const path of ['workspaces', 'sessions', 'snapshots'])
    expect((await get(`${path}?subject=other`)).error.code).toBe('permission_denied');
  const client = await connect({ url, token: auditor });
  onTestFinished(client.close);
  expect([await client.workspaces(), await client.sessions()]).toEqual([[], []]);
});
