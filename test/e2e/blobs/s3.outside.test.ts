import { randomBytes } from 'node:crypto';
import { openBackend } from '@execfleet/blobs';
import { connect } from 'execfleet';
import { expect, onTestFinished, test, vi } from 'vitest';
import { checkBackend } from '../../support/backend-suite.ts';
import { stop } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { withoutNotary } from '../../support/fleet/without-notary.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { seaweed } from '../../support/servers/seaweed.ts';

test("S3 does all that a back end must, and keeps a notary's archive", async () => {
  const s3 = await seaweed();
  await checkBackend({
    open: () => openBackend(s3.location, { env: s3.env }),
    takeAway: () => s3.kill().then(() => s3.start),
  });

  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
  const { dir, cli, notary, oneJob } = await withoutNotary();
  const [copying, elsewhere] = [
    ['--archive-store', s3.location],
    ['--notary-dir', temporaryDirectory()],
  ];
  const first = await notary(...copying, '--audit-tail', '0');
  const id = await oneJob();
  await stop(first);
  await notary(...copying, ...elsewhere, '--notary-key', `${dir}/notary/notary.key`);
  expect((await cli(['audit', 'export', '--archive', ...elsewhere])).stdout.split(id)).toHaveLength(4);

  const stranger = await openBackend(s3.location, { env: { ...s3.env, AWS_SECRET_ACCESS_KEY: 'wrong' } });
  await expect(stranger.get(`${'0'.repeat(64)}.${'0'.repeat(16)}`)).rejects.toMatchObject({
    message: expect.stringContaining('403 SignatureDoesNotMatch'),
    details: { lasting: true },
  });
});

test('a fleet on S3 runs jobs on blobs, forks workspaces, notices damage, and outlasts its store', async () => {
  const s3 = await seaweed();
  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
  const fleet = await localFleet({ blobStore: s3.location, gateway: {} });
  const overHttp = await connect({ url: fleet.url, token: fleet.token });
  onTestFinished(overHttp.close);

  const data = randomBytes(9_000_000);
  const input = await overHttp.blobs.put(data);
  const workspace = fleet.workspace('w');
  const job = { shell: 'cat a a > b', files: { a: input }, collect: ['b'], collectTo: 'blobs' } as const;
  const { files } = await workspace.run(job);
  expect((await overHttp.blobs.get(files.b)).equals(Buffer.concat([data, data]))).toBe(true);
  await fleet.workspace('fork').restore(await workspace.snapshot());
  expect((await fleet.workspace('fork').read('a')).equals(data)).toBe(true);

  const damaged = await fleet.blobs.put(randomBytes(5000));
  const isOf = (ref: string) => (key: string) => key.startsWith(ref.slice(7));
  await s3.request('PUT', `/blobs/${(await s3.keys()).find(isOf(damaged.blob))}`, randomBytes(5000));
  await expect(overHttp.blobs.get(damaged)).rejects.toMatchObject({ code: 'not_verified' });
  await fleet.blobs.delete(damaged);
  await expect.poll(async () => (await s3.keys()).some(isOf(damaged.blob)), { interval: 200 }).toBe(false);

  const uncached = await fleet.blobs.put(Buffer.from('late'));
  await s3.kill();
  const reading = { argv: ['cat'], stdin: uncached };
  expect(await fleet.run(reading)).toMatchObject({ outcome: 'failed', exitCode: null, error: { code: 'unavailable' } });
  const fresh = randomBytes(1_000_000);
  const inline = await fleet.run({ shell: 'cp a b', files: { a: fresh }, collect: ['b'] });
  expect(inline.files.b.base64 === fresh.toString('base64')).toBe(true);
  await s3.start();
  expect(await fleet.run(reading)).toMatchObject({ ok: true, stdout: 'late' });
});
