// Jobs that did not come through the SDK, and a Redis that will not take a write.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { Queue } from 'bullmq';
import { CAPABILITIES, DEFAULT_GRANTS, issueToken } from 'execfleet';
import { expect, onTestFinished, test, vi } from 'vitest';
import { commandLine, sharedHost } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { all, rawClient } from '../../support/redis/redis.ts';
import { mockSite } from '../../support/servers/servers.ts';

const PREFIX = 'execfleet:{default}';

async function setUp(options = {}) {
  const host = sharedHost();
  const fleet = await localFleet({ policy: host.policy, ...options });
  const redis = rawClient(fleet.redisUrl);
  const queue = new Queue('delivery', { connection: redis, prefix: PREFIX }).on('error', () => {});
  onTestFinished(() => queue.close().finally(() => redis.disconnect()));

  async function plant(fields: Record<string, string>) {
    const id = randomUUID();
    await redis.hset(`${PREFIX}:job:${id}`, { v: 1, state: 'waiting', subject: 'dev', ...fields });
    await redis.zadd(`${PREFIX}:outbox`, Date.now(), id);
    await queue.add('exec', {}, { jobId: `job-${id}` });
    return id;
  }
  const marking = (name: string) => ({ shell: `touch ${host.path}/${name}` });
  return { host, fleet, redis, queue, plant, marking };
}

test('a planted job with a forged, expired, unsigned or too weak token is denied, audited, and never starts', async () => {
  const { host, fleet, plant, marking } = await setUp();
  const strong = {
    subject: 'dev',
    capabilities: CAPABILITIES,
    fs: [...DEFAULT_GRANTS, { prefix: host.path, mode: 'rw' as const }],
  };
  const base64 = (value: object) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const [header, payload] = fleet.token.split('.');
  const weak = await fleet.issueToken({ ...strong, capabilities: ['FilesystemRead', 'FilesystemWrite'] });
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() - 7_200_000);
  const expired = await fleet.issueToken(strong).finally(() => clock.mockRestore());

  const tokens: [name: string, token: string, code: string][] = [
    ['forged', await issueToken(generateKeyPairSync('ed25519').privateKey, strong), 'unauthenticated'],
    ['altered', `${header}.${payload}.${weak.split('.')[2]}`, 'unauthenticated'],
    ['unsigned', `${base64({ alg: 'none' })}.${payload}.`, 'unauthenticated'],
    ['expired', expired, 'unauthenticated'],
    ['absent', '', 'unauthenticated'],
    ['of-another-namespace', await fleet.issueToken({ ...strong, namespace: 'other' }), 'unauthenticated'],
    ['of-another-subject', await fleet.issueToken({ ...strong, subject: 'other' }), 'unauthenticated'],
    ['without-the-capability', weak, 'permission_denied'],
    ['without-the-tool', await fleet.issueToken({ ...strong, tools: ['Read'] }), 'permission_denied'],
    ['without-the-grant', await fleet.issueToken({ ...strong, fs: [{ prefix: host.path, mode: 'rw' }] }), 'fs_denied'],
  ];
  for (const [name, token, code] of tokens) {
    const id = await plant({ token, job: JSON.stringify(marking(name)) });
    expect(await fleet.result(id), name).toMatchObject({
      outcome: 'denied',
      attempt: 0,
      exitCode: null,
      error: { code },
    });
    expect(await fleet.eventsOf(id), name).toMatchObject([
      {
        kind: 'tool.call.denied',
        payload: { tool: 'Exec', error: { code }, args: { argv: expect.arrayContaining([marking(name).shell]) } },
      },
      { kind: 'job.finished', payload: { outcome: 'denied' } },
    ]);
  }

  // The same way in does work with a good token, so the marks' absence means something.
  await fleet.result(await plant({ token: await fleet.issueToken(strong), job: JSON.stringify(marking('control')) }));
  expect(readdirSync(host.path)).toEqual(['control']);
  expect(await fleet.status()).toMatchObject({ waiting: 0, running: 0 });
});

test('no record, however malformed, crashes the worker or gets past validation', async () => {
  const { fleet, queue, plant } = await setUp();
  const jobs = [
    ...[
      '',
      '{',
      'null',
      '[]',
      '\ufffd\0',
      '{"argv":["/bin/echo","a\\u0000env\\u0000X=1"]}',
      '{"argv":["/bin/echo","\\ud800"]}',
    ],
    ...['{"argv":["/bin/true"],"limits":{"timeoutMs":-1}}', '{"argv":["/bin/true"],"metadata":{"\\udc00":1e999}}'],
    `{"argv":["/bin/true"],"metadata":${'{"a":'.repeat(100_000)}1${'}'.repeat(100_000)}}`,
    JSON.stringify({ shell: 'x'.repeat(9_000_000) }),
  ];
  for (const job of jobs) {
    const id = await plant({ token: fleet.token, job, submittedAt: 'yesterday' });
    expect(await fleet.result(id), job.slice(0, 60)).toMatchObject({
      outcome: 'denied',
      error: { code: 'invalid_args' },
    });
  }

  const following = fleet.audit({ follow: true, from: (await fleet.status()).auditEvents + 1 });
  await queue.add('exec', { job: { argv: ['/bin/true'] }, token: fleet.token }, { jobId: 'not "an" id' });
  expect((await following.next()).value).toMatchObject({ kind: 'tool.call.denied', jobId: null });
  expect(await fleet.run({ argv: ['/bin/true'] })).toMatchObject({ ok: true });
});

test('a job that is delivered again after it has run does not run again', async () => {
  const { fleet, queue } = await setUp({ concurrency: 1 });
  const { id } = await fleet.run({ argv: ['/bin/true'] });
  await expect.poll(() => queue.getJob(`job-${id}`)).toBeUndefined();
  await queue.add('exec', {}, { jobId: `job-${id}` });
  await fleet.run({ argv: ['/bin/true'] });
  expect((await fleet.eventsOf(id)).map(({ kind }) => kind)).toEqual([
    'job.submitted',
    'tool.call.dispatched',
    'job.finished',
  ]);
  expect(await all(fleet.results())).toHaveLength(2);
});

test('while its start cannot be recorded a command does not run, and afterwards it runs once', async () => {
  const { host, fleet, redis, marking } = await setUp({ concurrency: 0 });
  const worker = await commandLine(fleet.dir).worker();
  worker.subprocess.kill('SIGSTOP');
  const { id, result } = await fleet.submit(marking('ran'));
  await redis.multi().rename(`${PREFIX}:audit`, 'aside').set(`${PREFIX}:audit`, 'broken').exec();

  worker.subprocess.kill('SIGCONT');
  await worker.printed(/(WRONGTYPE[\s\S]*could not process a job[\s\S]*){2}/);
  expect(existsSync(`${host.path}/ran`)).toBe(false);
  expect(await fleet.inspect(id)).toMatchObject({ state: 'waiting' });

  await redis.rename('aside', `${PREFIX}:audit`);
  expect(await result()).toMatchObject({ ok: true });
  expect((await fleet.eventsOf(id)).map(({ seq }) => seq)).toEqual([2, 3, 4]);
});

test('a job whose start Redis is slow to confirm still runs', async () => {
  const host = sharedHost();
  const fleet = await localFleet({ concurrency: 0 });
  const redis = rawClient(fleet.redisUrl);
  onTestFinished(() => redis.disconnect());
  // The worker asks its verifier just before the start, which is the moment to stall Redis for longer than a lease.
  const record = { token_id: 'id', granted_capabilities: [], expires_at: '2999-01-01T00:00:00Z', issued_to: 'dev' };
  const verifier = await mockSite(
    (_, response) => void redis.client('PAUSE', 1500, 'WRITE').then(() => response.end(JSON.stringify(record))),
  );
  const settings = {
    EXECFLEET_REDIS_URL: fleet.redisUrl,
    EXECFLEET_POLICY: host.policyFile,
    EXECFLEET_VERIFIER_URL: verifier.url,
  };
  await commandLine(undefined, settings).worker('--lease', '1s');
  expect(await fleet.run({ argv: ['true'] })).toMatchObject({ ok: true });
});
