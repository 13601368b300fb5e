import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { script, writeImage } from '../../support/fixtures/images.ts';
import { commandLine, parseLines, sharedHost, toLines } from '../../support/fleet/cli.ts';
import { fleetOnHost, fleetOver, localFleet } from '../../support/fleet/fleet.ts';
import { environmentOf, hostProcesses } from '../../support/host/host-traces.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { registryOf } from '../../support/servers/registry.ts';

const ANY_PROGRAM = { commands: [{ name: '*', capabilities: [] }] };
const saying = (text: string, layout = temporaryDirectory()) =>
  writeImage(layout, { layers: [[script('usr/bin/say', `echo ${text}`)]] });

describe.each(['Redis', 'HTTP'] as const)('over %s', (way) => {
  test('a job runs in the image that it names or the default one, and the record says which', async () => {
    const [one, two] = [saying('one'), saying('two')];
    const images = { one: { source: one.source }, two: { source: two.source, root: true } };
    const { client, fleet } = await fleetOver(way, {
      policy: { ...ANY_PROGRAM, images, default_image: 'one' },
      imageDir: temporaryDirectory(),
    });
    expect(await client.run({ argv: ['say'] })).toMatchObject({
      stdout: 'one\n',
      provenance: { isolation: { image: 'one' }, sha256: { image: one.sha256 } },
    });

    // The guard is on, and lets root do what root is for.
    const lasting = { image: 'two', workspace: 'w', persist: 'all' } as const;
    const shell = 'cp /bin/say /bin/again; chmod +x /bin/again; chown 0 /bin/again';
    const changed = await client.run({ ...lasting, shell, user: 'root' });
    expect(changed).toMatchObject({
      ok: true,
      provenance: { isolation: { user: 'root' }, requiredCapabilities: expect.arrayContaining(['FilesystemWrite']) },
    });
    expect(await client.run({ ...lasting, argv: ['again'] })).toMatchObject({ stdout: 'two\n' });
    expect(await client.run({ ...lasting, shell })).toMatchObject({ error: { code: 'guard_blocked' } });
    await client.workspace('w').delete();

    expect((await fleet.eventsOf(changed.id)).slice(1)).toMatchObject([
      { payload: { args: { image: 'two', user: 'root', persist: 'all' }, image: 'two', imageSha256: two.sha256 } },
      { payload: { imageSha256: two.sha256 } },
    ]);
    const pulled = await all(fleet.audit({ kind: 'image.pulled' }));
    expect(pulled.map(({ payload }) => payload.imageSha256).sort()).toEqual([one.sha256, two.sha256].sort());
    expect((await client.status()).workers[0].images).toEqual({ one: 'ready', two: 'ready' });
  });
});

test('a job is denied an image, or root, that the policy or its token does not give', async () => {
  const { source } = saying('hi');
  const images = { plain: { source }, rooted: { source, root: true } };
  const fleet = await localFleet({ policy: { ...ANY_PROGRAM, images }, imageDir: temporaryDirectory() });
  const tokenWith = (more: object) =>
    fleet.issueToken({ subject: 'a', capabilities: ['ShellExecute', 'FilesystemWrite'], ...more });
  const refusals: [job: object, token: object, error: object][] = [
    [{ image: 'other' }, {}, { field: 'image', message: expect.stringContaining('(plain, rooted)') }],
    [{ image: 'rooted' }, { images: ['plain'] }, { field: 'image' }],
    [{ user: 'root' }, {}, { field: 'user' }],
    [{ image: 'plain', user: 'root' }, {}, { field: 'user' }],
    [{ image: 'rooted', user: 'root' }, { capabilities: ['ShellExecute'] }, { capability: 'FilesystemWrite' }],
    [{ image: 'rooted', user: 'root' }, { capabilities: ['FilesystemWrite'] }, { capability: 'ShellExecute' }],
    [{ workspace: 'w', persist: 'all' }, { capabilities: ['FilesystemRead'] }, { capability: 'FilesystemWrite' }],
    [{ persist: 'all' }, {}, { code: 'invalid_args', field: 'persist' }],
    [{ image: source }, {}, { code: 'invalid_args', field: 'image' }],
  ];
  for (const [job, token, error] of refusals) {
    const result = await fleet
      .run({ argv: ['true'], ...job }, { token: await tokenWith(token) })
      .catch((thrown) => ({ outcome: 'denied', error: thrown.toJSON() }));
    expect(result, JSON.stringify(job)).toMatchObject({ outcome: 'denied', error });
  }
  expect(
    await fleet.run({ argv: ['say'], image: 'plain' }, { token: await tokenWith({ images: ['plain'] }) }),
  ).toMatchObject({ stdout: 'hi\n' });
});

test('while an image is being pulled, its jobs wait without a slot, and others run', async () => {
  const registry = await registryOf(saying('late').layout);
  const asked = registry.hold();
  const fleet = await localFleet({
    policy: { ...ANY_PROGRAM, images: { slow: { source: registry.source } } },
    concurrency: 1,
    imageDir: temporaryDirectory(),
  });
  const waiting = await Promise.all([1, 2, 3].map(() => fleet.submit({ argv: ['say'], image: 'slow' })));
  await asked;
  expect(await fleet.run({ argv: ['true'] })).toMatchObject({ ok: true });
  await expect
    .poll(async () => (await fleet.status()).pools)
    .toContainEqual({ name: 'pulling image slow', waiting: 3, workers: 0 });
  registry.letGo();
  for (const { result } of waiting) expect(await result()).toMatchObject({ stdout: 'late\n', attempt: 1 });
});

test('jobs go to the workers that have their image, and fail with the reason if none can pull it', async () => {
  const [good, broken] = [{ source: saying('hi').source }, { source: 'oci:/absent:latest' }];
  const { fleet, worker } = await fleetOnHost(
    { imageDir: temporaryDirectory() },
    { images: { shared: broken, broken } },
  );
  await worker(
    '--policy',
    sharedHost({ images: { own: good, shared: good } }).policyFile,
    '--image-dir',
    temporaryDirectory(),
  );
  const token = await fleet.issueToken({ subject: 'without mounts' });
  const jobs = Array.from({ length: 12 }, (_, at) =>
    fleet.run({ argv: ['say'], image: at % 2 ? 'own' : 'shared' }, { token }),
  );
  expect((await Promise.all(jobs)).map(({ stdout, error }) => error ?? stdout)).toEqual(Array(12).fill('hi\n'));

  const failed = await fleet.run({ argv: ['say'], image: 'broken' });
  expect(failed).toMatchObject({
    outcome: 'failed',
    attempt: 0,
    error: { code: 'sandbox_unavailable', message: expect.stringContaining('there is no /absent') },
  });
  expect(await all(fleet.audit({ kind: 'image.pull_failed' }))).not.toEqual([]);
});

test('a worker that is killed while it pulls leaves no process, and its successor no half-made image', async () => {
  const registry = await registryOf(saying('whole').layout);
  const [asked, cache] = [registry.hold(), temporaryDirectory()];
  const { fleet, started, worker } = await fleetOnHost(
    { concurrency: 0, imageDir: cache },
    { images: { one: { source: registry.source } } },
  );
  const home = temporaryDirectory();
  const { subprocess } = await started(
    ['worker', '--allow-missing', 'cgroup', '--lease', '1s'],
    /worker ready/,
    'stderr',
    { HOME: home },
  );
  const pullers = () =>
    hostProcesses().filter(({ pid, name }) => name === 'skopeo' && environmentOf(pid).includes(`HOME=${home}`));
  await asked;
  expect(pullers()).toHaveLength(1);
  subprocess.kill('SIGKILL');
  await expect.poll(pullers).toEqual([]);
  expect([readdirSync(join(cache, 'images')).length, readdirSync(join(cache, 'drafts')).length]).toEqual([0, 1]);

  registry.letGo();
  await worker();
  expect(await fleet.run({ argv: ['say'], image: 'one' })).toMatchObject({ stdout: 'whole\n' });
  await expect.poll(() => readdirSync(join(cache, 'drafts'))).toEqual([]);
});

test('`image pull` moves running workers to what a tag gives now, and `image prune` keeps what a job is using', async () => {
  const first = saying('first');
  const { source } = await registryOf(first.layout);
  const { fleet, cli, host } = await fleetOnHost({ imageDir: temporaryDirectory() }, { images: { one: { source } } });
  const { wait, started, release } = beacon(host.path);
  const running = fleet.run({ shell: `${wait}; say`, image: 'one' });
  await started;
  const second = saying('second', first.layout);
  expect(await cli(['image', 'pull'])).toMatchObject({
    stdout: `sha256:${second.sha256}\n`,
    stderr: expect.stringContaining('image one: unpacking layer 2 of 2'),
  });
  expect(parseLines((await cli(['image', 'list', '--json'])).stdout)).toMatchObject([
    { name: 'one', sha256: second.sha256 },
    { name: null, sha256: first.sha256 },
  ]);
  expect(await cli(['image', 'prune'])).toMatchObject({
    stdout: `sha256:${second.sha256}\n`,
    stderr: expect.stringContaining('1 image is in use'),
  });
  release();
  expect(await running).toMatchObject({ stdout: 'first\n' });
  await expect.poll(async () => (await fleet.run({ argv: ['say'], image: 'one' })).stdout).toBe('second\n');
});

test('`run` and `dev` take the source of an image with no policy file, and see that a local source has changed', async () => {
  const [cwd, env] = [temporaryDirectory(), { XDG_CACHE_HOME: temporaryDirectory() }];
  const { cli, dev } = commandLine(join(cwd, 'state'), env);
  const run = (...flags: string[]) => cli(['run', ...flags, '--shell', 'say; id -u'], { cwd });
  saying('one', join(cwd, 'layout'));
  expect(await run('--image', 'oci:layout:latest')).toMatchObject({
    stdout: 'one\n65532\n',
    stderr: expect.stringContaining('unpacking'),
  });
  expect(await run('--image', 'oci:layout:latest', '--user', 'root')).toMatchObject({ stdout: 'one\n0\n', stderr: '' });
  const { source } = saying('two', join(cwd, 'layout'));
  expect(await run('--image', source)).toMatchObject({ stdout: 'two\n65532\n' });
  expect(await run('--image', 'debian:12')).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('--image must be docker://'),
  });
  expect(await run('--image', 'dir:/absent')).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('there is no /absent'),
  });

  await dev('--image', source);
  expect(await run('--user', 'root', '--workspace', 'w', '--persist', 'all')).toMatchObject({ stdout: 'two\n0\n' });
  expect(await run('--image', source)).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('is for a temporary fleet'),
  });
  const checked = await cli(['check', '-'], {
    input: toLines([
      { argv: ['say'], user: 'root' },
      { argv: ['say'], image: 'other' },
    ]),
  });
  expect(parseLines(checked.stdout).map(({ allowed }) => allowed)).toEqual([true, false]);
  const { findings } = JSON.parse((await cli(['doctor', '--json'])).stdout);
  expect(findings).toContainEqual(expect.objectContaining({ check: 'image', status: 'ok' }));
});
