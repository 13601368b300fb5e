import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { ArchiveWriter, archiveFiles, readState } from '@execfleet/audit';
import { canonicalJson } from '@execfleet/protocol';
import { connect, verifyReceipt } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { loadSigningKey } from '../../../packages/policy/src/index.ts';
import { stop } from '../../support/fleet/cli.ts';
import { withoutNotary } from '../../support/fleet/without-notary.ts';
import { eventually } from '../../support/host/host-traces.ts';
import { temporaryDirectory, temporaryFile } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';
import { bearer, call } from '../../support/servers/servers.ts';

const unpacked = (directory: string) =>
  readdirSync(directory)
    .filter((name) => name.endsWith('.jsonl.gz'))
    .map((name) => gunzipSync(readFileSync(`${directory}/${name}`)))
    .join('');

test('expired events go from the archive, its copy and Redis, and what is left verifies everywhere', async () => {
  const { dir, client, cli, notary, gateway, oneJob, server, tokenFor } = await withoutNotary();
  const [home, store] = [`${dir}/notary`, temporaryDirectory()];
  const flags = ['--archive-store', store, '--provenance-log', `${dir}/provenance`];
  const first = await notary(...flags);
  const old = await oneJob();
  const [earlier, receipt] = [temporaryFile('checkpoint', await client.checkpoint()), await client.receipt(old)];
  await stop(first);
  expect(unpacked(store)).toContain(old);

  const expiring = await notary(...flags, '--audit-retention', '1s');
  const inRedis = async () => (await server.admin.xrange('execfleet:{default}:audit', '-', '+')).join();
  await eventually(
    async () => expect(unpacked(`${home}/segments`) + unpacked(store) + (await inRedis())).not.toContain(old),
    30_000,
  );
  await stop(expiring);
  const { start } = JSON.parse(readFileSync(`${store}/archive.json`, 'utf8'));
  expect(unpacked(store)).toContain(`"through":${start.through}}`);
  expect((await cli(['audit', 'verify', '--archive', '--checkpoint', earlier])).stdout).toContain(
    'give it with --earlier',
  );
  const proven = await cli(['audit', 'verify', '--archive', '--earlier', earlier]);
  expect(proven.stdout).toMatch(/removed: the first \d+ events have expired.*\nconsistent: from 3 events/);
  // The archive is made again from its copy, which begins as late.
  for (const name of readdirSync(home)) if (!name.startsWith('notary.')) rmSync(`${home}/${name}`, { recursive: true });
  await notary(...flags);
  const kept = await oneJob();
  const latest = temporaryFile('checkpoint', await client.checkpoint());

  const { url } = await gateway();
  const token = await tokenFor('auditor', { roles: ['auditor'] });
  const exported = (await cli(['audit', 'export'])).stdout;
  expect(exported).toBe(unpacked(`${home}/segments`));
  const offline = [
    temporaryFile('log', exported),
    '--checkpoint',
    latest,
    '--notary-dir',
    temporaryDirectory(),
    '--notary-public-key',
    `${home}/notary.pub`,
  ];
  for (const source of [
    [],
    ['--archive', '--checkpoint', `${home}/checkpoints`],
    ['--url', url, '--token', token],
    offline,
  ])
    expect(await cli(['audit', 'verify', ...source]), String(source)).toMatchObject({
      exitCode: 0,
      stdout: expect.stringContaining('have expired'),
    });
  const get = async (path: string) => (await call(`${url}/v1/${path}`, undefined, bearer(token))).body;
  const oldest = JSON.parse(exported.split('\n')[0]).seq;
  await expect.poll(() => get('verification')).toMatchObject({ state: 'verified', removed: oldest - 1 });
  await expect
    .poll(() => get('jobs'))
    .toMatchObject({ jobs: [{ id: kept }], coverage: { progress: 1, problem: null } });

  const remote = await connect({ url, token });
  onTestFinished(remote.close);
  for (const reader of [client, remote]) {
    expect((await all(reader.audit()))[0].seq).toBe(oldest);
    for (const start of [{ from: 1 }, { since: '2020-01-01' }])
      await expect(all(reader.audit(start))).rejects.toMatchObject({ code: 'behind_retention', details: { oldest } });
    await expect(reader.receipt(old)).rejects.toMatchObject({ code: 'not_found' });
  }
  expect((await cli(['audit', 'tail', '--no-follow', '--lines', '1000'])).stdout).toContain('through event');
  expect(verifyReceipt(receipt, `${home}/notary.pub`).events).toHaveLength(3);
  await expect
    .poll(() => readFileSync(`${dir}/provenance`, 'utf8'))
    .toMatch(new RegExp(`^.*${old}.*\\n.*${kept}.*\\n$`));
});

test('events that are removed with no record of it fail verification', async () => {
  const { dir, client, cli, notary, oneJob } = await withoutNotary();
  const home = `${dir}/notary`;
  const running = await notary();
  await oneJob().then(client.checkpoint);
  await stop(running);
  const key = loadSigningKey(`${home}/notary.key`);
  const writer = new ArchiveWriter(home, { namespace: 'default', key, segmentBytes: 1 });
  await oneJob();
  const events = (await all(client.audit({ from: 4 }))).map((event) => ({ ...event, json: JSON.stringify(event) }));
  await writer.stage(events);
  await writer.seal();
  expect(await cli(['audit', 'verify', '--archive'])).toMatchObject({ exitCode: 0 });

  writer.expire(2);
  expect(readState(archiveFiles(home))?.expired).toBe(0);
  writer.expire(3);
  writeFileSync(`${dir}/log`, (await cli(['audit', 'export', '--archive'])).stdout);
  for (const source of ['--archive', `${dir}/log`])
    expect(await cli(['audit', 'verify', source])).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining('events 1 to 3 are missing'),
    });
});

test.each([Buffer.alloc(64).toString('base64'), { toString: 0 }])(
  'an event of removal that the notary did not write is a break, and excuses nothing (%#)',
  async (signature) => {
    const { server, client, cli, notary, oneJob } = await withoutNotary();
    const { printed } = await notary();
    await oneJob().then(client.checkpoint);
    const payload = {
      signature,
      subtrees: [Buffer.alloc(32).toString('base64')],
      through: 2,
    };
    const event = canonicalJson({
      v: 1,
      seq: 4,
      time: new Date().toISOString(),
      kind: 'audit.expired',
      jobId: null,
      payload,
    });
    await server.admin
      .multi()
      .xadd('execfleet:{default}:audit', '4-0', 'event', event)
      .hset('execfleet:{default}:state', 'auditSeq', 4)
      .exec();
    await printed(/AUDIT BREAK.*event 4 poses as the notary's own/);
    await cli(['audit', 'accept-break', '--reason', 'forged']);
    await client.checkpoint();
    expect((await all(client.audit({ from: 4 }))).map(({ kind }) => kind)).toEqual([
      'audit.missing',
      'audit.break',
      'audit.salvaged',
    ]);
  },
);
