import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { sharedHost } from '../../support/fleet/cli.ts';
import { fleetOver, HOST_CAPABILITIES, localFleet } from '../../support/fleet/fleet.ts';
import { watching } from '../../support/fleet/sessions.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';

const ONE_RUN = ['job.submitted', 'tool.call.dispatched', 'job.finished'];
const LOST = { outcome: 'failed', error: { code: 'session_lost' } };

describe.each(['Redis', 'HTTP'] as const)('over %s', (way) => {
  test('a session keeps its files and processes, any client can attach, and a close ends it all', async () => {
    const { host, fleet, clientFor } = await fleetOver(way);
    const token = await fleet.issueToken({ subject: 'agent', capabilities: HOST_CAPABILITIES, fs: host.grants });
    const [client, other] = [await clientFor(token), await clientFor(token)];
    const session = await client.openSession({ env: { A: 'a' }, metadata: { task: 7 } });
    const { hold, started, ended } = beacon(host.path);
    const first = await session.run({ shell: `echo $A > /tmp/a.txt; (${hold}; sleep 900) >/dev/null 2>&1 &` });
    await started;
    expect(first).toMatchObject({
      ok: true,
      provenance: {
        session: session.id,
        subject: 'agent',
        limits: { processes: 1024, openFiles: 4096, timeoutMs: 60_000 },
      },
    });
    expect(await fleet.kindsOf(first.id)).toEqual(ONE_RUN);

    const attached = other.session(session.id);
    const running = await attached.spawn({ argv: ['cat'] });
    expect(String(await attached.read('/tmp/a.txt'))).toBe('a\n');
    expect(await other.sessions()).toEqual([
      expect.objectContaining({ id: session.id, state: 'open', jobs: [running.id], metadata: { task: 7 } }),
    ]);

    expect(await session.close()).toMatchObject({ id: session.id, ok: true, endedBy: 'close', metadata: { task: 7 } });
    await ended;
    expect(await running.result()).toMatchObject(LOST);
    expect(await attached.run({ argv: ['true'] })).toMatchObject({ ...LOST, attempt: 0 });
    await expect(attached.read('/tmp/a.txt')).rejects.toMatchObject({ code: 'session_lost' });
    expect([await other.sessions(), (await attached.status()).state]).toEqual([[], 'ended']);
    expect(await fleet.kindsOf(session.id)).toEqual(ONE_RUN.toSpliced(2, 0, 'session.close_requested'));
    expect(await fleet.redis.keys('*session:*')).toEqual([]);
    expect(await fleet.redis.keys('*unslotted')).toEqual([]);
  });

  test.each([undefined, 'none'])('directories go in and out at any path, with the blob store %s', async (blobStore) => {
    const { client } = await fleetOver(way, { blobStore });
    await using session = await client.openSession();
    const [source, copy] = [temporaryDirectory(), temporaryDirectory()];
    mkdirSync(`${source}/src`);
    writeFileSync(`${source}/src/main.sh`, 'echo hello', { mode: 0o755 });
    expect(await session.upload(source, '/tmp/project')).toMatchObject({ files: 1 });
    await session.write('/tmp/project/note', 'a note');
    expect((await session.run({ shell: '/tmp/project/src/main.sh' })).stdout).toBe('hello\n');
    const listed = await session.list('/tmp/project', { recursive: true });
    expect(listed.map(({ path }) => path)).toEqual([
      '/tmp/project/note',
      '/tmp/project/src',
      '/tmp/project/src/main.sh',
    ]);
    expect(await session.download('/tmp/project', copy)).toMatchObject({ files: 2 });
    expect(readFileSync(`${copy}/src/main.sh`, 'utf8') + readFileSync(`${copy}/note`, 'utf8')).toBe('echo helloa note');
    await expect(client.workspace('w').write('/tmp/note', '')).rejects.toThrow('must stay inside /workspace');
  });

  test("a job's token must grant what the session has, gets no more than that, and must be of its subject", async () => {
    const { host, fleet, client } = await fleetOver(way);
    const tokenWith = (more: object) =>
      fleet.issueToken({ subject: 'agent', capabilities: HOST_CAPABILITIES, fs: host.grants, ...more });
    const session = await client.openSession({ limits: { memoryBytes: '64m' } }, { token: await tokenWith({}) });
    const errorWith = async (more: object, job: object = { shell: 'true' }) =>
      (await session.run(job, { token: await tokenWith(more) })).error?.message;

    expect(await errorWith({})).toBeUndefined();
    expect(await errorWith({ capabilities: ['ShellExecute', 'FilesystemRead'] })).toMatch(
      'lacks FilesystemWrite, FilesystemDelete,',
    );
    expect((await session.status()).capabilities).toEqual(['FilesystemRead', 'FilesystemWrite', 'FilesystemDelete']);
    expect(await errorWith({ fs: undefined })).toMatch(`lacks the fs grant "${host.path}:rw"`);
    expect(await errorWith({ limits: { memoryBytes: '32m' } })).toMatch("above the token's ceiling");
    const capped = await client.openSession({}, { token: await tokenWith({ limits: { outputBytes: 2 } }) });
    expect((await capped.run({ shell: 'echo abc' }, { token: await tokenWith({}) })).stdout).toBe('ab');
    expect(await errorWith({ limits: { timeoutMs: 500 } })).toMatch("above the token's ceiling");
    expect(await errorWith({ capabilities: [...HOST_CAPABILITIES, 'PythonExec'] }, { python: '1' })).toMatch(
      'PythonExec',
    );
    expect(await errorWith({ subject: 'stranger' })).toMatch('has ended');
    await expect(session.run({ argv: ['true'], limits: { memoryBytes: '1g' } })).rejects.toThrow("is the session's");
    await expect(client.openSession({ lifetimeMs: '2d' })).rejects.toMatchObject({ code: 'permission_denied' });
    if (way === 'HTTP') {
      await expect(client.session(session.id).close()).rejects.toMatchObject({ code: 'not_found' });
      await expect(client.session(session.id).status()).rejects.toMatchObject({ code: 'not_found' });
    }
  });
});

test('a session ends when it is idle, at the end of its lifetime, and when its token is revoked', async () => {
  const fleet = await localFleet({ policy: sharedHost({ sessions: { max_lifetime: '1h' } }).policy });
  const idle = await fleet.openSession({ idleMs: '1h' });
  const busy = await idle.spawn({ argv: ['cat'] });
  await idle.extend({ idleMs: 100 });
  expect((await idle.run({ argv: ['sleep', '0.3'] })).ok).toBe(true);
  await busy.endStdin();
  expect([(await busy.result()).ok, await idle.result()]).toMatchObject([
    true,
    { outcome: 'timed_out', endedBy: 'idle' },
  ]);

  const mortal = await fleet.openSession({ lifetimeMs: '10m' });
  const { expiresAt } = await mortal.status();
  await mortal.extend({ lifetimeMs: '20m' });
  expect(Date.parse((await mortal.status()).expiresAt) - Date.parse(expiresAt)).toBeGreaterThanOrEqual(600_000);
  await expect(mortal.extend({ lifetimeMs: '1h' })).rejects.toThrow('sessions.max_lifetime');
  const cut = await mortal.spawn({ argv: ['cat'] });
  await mortal.extend({ lifetimeMs: 100 });
  expect([await cut.result(), await mortal.result()]).toMatchObject([
    LOST,
    { outcome: 'timed_out', endedBy: 'lifetime' },
  ]);

  const token = await fleet.issueToken({ subject: 's', capabilities: HOST_CAPABILITIES, limits: { timeoutMs: '2m' } });
  await expect(fleet.openSession({ lifetimeMs: '3m' }, { token })).rejects.toThrow("the token's ceiling on time");
  const revoked = await fleet.openSession({}, { token });
  await fleet.revoke({ token });
  expect(await revoked.result()).toMatchObject({ outcome: 'cancelled', error: { code: 'unauthenticated' } });
});

test('sessions and their jobs take no slot, and wait for room under caps of their own', async () => {
  const policy = sharedHost({ sessions: { max_per_worker: 2, max_per_subject: 3 }, queue: { max_running: 1 } }).policy;
  const fleet = await localFleet({ concurrency: 1, policy });
  const [one, two] = [await fleet.openSession(), await fleet.openSession()];
  await Promise.all(
    [one, one, two].map(async (session) => watching(await session.spawn({ shell: 'echo up; cat' }))(/up/)),
  );
  const third = await fleet.submit({ openSession: {} });
  const early = await fleet.session(third.id).submit({ argv: ['echo', 'early'] });
  await expect(fleet.openSession()).rejects.toThrow('may have 3 sessions');

  const plain = await fleet.submit({ shell: 'echo up; cat', stdin: { open: true } });
  await watching(plain)(/up/);
  expect((await two.run({ argv: ['true'] })).ok).toBe(true);
  expect((await fleet.session(third.id).status()).state).toBe('waiting');
  await plain.endStdin();
  await one.close();
  expect((await early.result()).stdout).toBe('early\n');
});

test('sessions leave memory for plain jobs, and a job that must wait for one holds up no other', async () => {
  const fleet = await localFleet({ concurrency: 1, memoryBudget: '1g' });
  await expect(fleet.openSession({ limits: { memoryBytes: '768m' } })).rejects.toThrow('512 MiB for sessions');
  const session = await fleet.openSession();
  const large = await fleet.submit({ argv: ['true'], limits: { memoryBytes: '768m' } });
  for (let round = 0; round < 3; round++) expect((await fleet.run({ argv: ['true'] })).ok).toBe(true);
  const many = await Promise.all(Array.from({ length: 150 }, (_, at) => session.run({ argv: ['echo', `${at}`] })));
  expect(many.map(({ stdout }) => Number(stdout))).toEqual(many.map((_, at) => at));
  expect((await fleet.inspect(large.id)).state).toBe('waiting');
  await session.close();
  expect((await large.result()).ok).toBe(true);
});

test("a session's workspace can be read and snapshotted meanwhile, and its commands wait for the session", async () => {
  const fleet = await localFleet();
  const workspace = fleet.workspace('w');
  const session = await fleet.openSession({ workspace: 'w' });
  // Each directory has the two numbers equal, or the first ahead by one, only if it is read at one moment.
  const count = 'n=0; while :; do n=$((n + 1)); echo $n > t; mv t a; echo $n > t; mv t z; done';
  await session.run({
    shell: `for i in $(seq 200); do echo $i > m$i; done; (${count}) >/dev/null 2>&1 & until [ -e z ]; do :; done`,
  });
  const command = await workspace.submit({ shell: 'cat note' });
  await workspace.write('note', 'from outside');
  expect(String(await session.read('note'))).toBe('from outside');

  await fleet.workspace('fork').restore(await workspace.snapshot());
  const [first, last] = (await fleet.workspace('fork').run({ shell: 'cat a z' })).stdout.split('\n').map(Number);
  expect([0, 1]).toContain(first - last);
  expect((await session.run({ shell: `until [ $(cat z) -gt ${first} ]; do :; done` })).ok).toBe(true);

  expect((await fleet.inspect(command.id)).state).toBe('waiting');
  await session.close();
  expect((await command.result()).stdout).toBe('from outside');
});

test("a session's secrets reach its jobs, and are masked in all that leaves it", async () => {
  vi.stubEnv('FOR_JOBS', 'canary-variable');
  const fleet = await localFleet({ policy: sharedHost({ secrets: { git: { env: 'FOR_JOBS' } } }).policy });
  const tokenWith = (secrets?: string[]) =>
    fleet.issueToken({ subject: 's', capabilities: HOST_CAPABILITIES, secrets });
  const session = await fleet.openSession({ secrets: { KEY: 'git' } }, { token: await tokenWith(['git']) });
  const result = await session.run({ shell: 'echo $KEY | tee /tmp/saved' });
  expect(result).toMatchObject({ stdout: '***************\n', provenance: { secrets: ['git'] } });
  await expect(session.read('/tmp/saved')).rejects.toThrow('holds a secret');
  expect((await session.run({ shell: 'true' }, { token: await tokenWith() })).error.message).toMatch(
    'lacks the secret',
  );
  expect(JSON.stringify(await all(fleet.audit()))).not.toContain('canary');
});

test('one large session leaves room for the sessions of others', async () => {
  const fleet = await localFleet({ memoryBudget: '2g' });
  await expect(fleet.openSession({ limits: { memoryBytes: '1536m' } })).rejects.toThrow('for sessions');
  await fleet.openSession({ limits: { memoryBytes: '1152m' } });
  const token = await fleet.issueToken({ subject: 'other', capabilities: HOST_CAPABILITIES });
  expect((await (await fleet.openSession({ limits: { memoryBytes: '256m' } }, { token })).close()).ok).toBe(true);
});

test("jobs beyond their subject's buffers wait, can be cancelled, and hold up neither files nor other subjects", async () => {
  const fleet = await localFleet({ memoryBudget: '2g' });
  const session = await fleet.openSession();
  const submit = () => session.submit({ argv: ['sleep', '900'], limits: { outputBytes: '4m' } });
  const jobs = await Promise.all(Array.from({ length: 20 }, submit));
  const waiting = async () =>
    (await Promise.all(jobs.map(({ id }) => fleet.inspect(id)))).filter(({ state }) => state === 'waiting');
  // Each takes 20 MiB, of three quarters of 256.
  await expect.poll(waiting).toHaveLength(11);

  await session.write('a', 'a');
  const token = await fleet.issueToken({ subject: 'other', capabilities: HOST_CAPABILITIES });
  expect((await (await fleet.openSession({}, { token })).run({ shell: 'true' })).ok).toBe(true);
  await Promise.all((await waiting()).slice(1).map(({ id }) => fleet.cancel(id)));
  // Init, the nine that run, the one that waits, and the one that counts them.
  const count = async () => Number((await session.run({ shell: 'set -- /proc/[0-9]*; echo $#' })).stdout);
  await expect.poll(count).toBeLessThanOrEqual(12);
  const [last] = await waiting();
  await Promise.all(jobs.filter(({ id }) => id !== last.id).map((job) => job.cancel()));
  await expect.poll(async () => (await fleet.inspect(last.id)).state).toBe('running');
});
