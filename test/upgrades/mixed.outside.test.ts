// A rolling upgrade from the release before pools, which is built from this repository's history.
import { existsSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { execa } from 'execa';
import { connect as connectNow, verifyReceipt } from 'execfleet';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { stop } from '../support/fleet/cli.ts';
import { deployFleet, startLoad } from '../support/fleet/deployed-fleet.ts';
import { fleetOnHost } from '../support/fleet/fleet.ts';
import { temporaryFile } from '../support/host/temporary.ts';
import { asUser } from '../support/redis/acl.ts';
import { beacon } from '../support/servers/beacon.ts';

const RELEASE = '1e9b8aeb85506e5796f1a9f04c824ddd07f275c2';
const OLD = resolve('.cache/release', RELEASE.slice(0, 7));
const ONE_RUN = ['job.submitted', 'tool.call.dispatched', 'job.finished'];

const hasRelease = !(await execa('git', ['cat-file', '-e', RELEASE], { reject: false })).failed;

beforeAll(async () => {
  if (!hasRelease || existsSync(`${OLD}/dist/cli.js`)) return;
  rmSync(OLD, { recursive: true, force: true });
  await execa('git', ['clone', '--quiet', '.', OLD]);
  await execa('git', ['checkout', '--quiet', RELEASE], { cwd: OLD });
  await execa('npm', ['start', '--', '--version'], { cwd: OLD });
}, 600_000);

test('old and new workers and producers share a fleet, and each job runs once', async ({ skip }) => {
  if (!hasRelease) skip('this clone lacks the commit of the earlier release');
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 }, { queue: { max_running_per_subject: 4 } });
  const { connect } = await import(`${OLD}/dist/index.js`);
  const oldClient = await connect({ dir: fleet.dir, redisUrl: asUser('producer', fleet.redisUrl) });
  onTestFinished(oldClient.close);
  const env = { EXECFLEET_DIR: fleet.dir, EXECFLEET_REDIS_URL: asUser('worker', fleet.redisUrl) };
  const flags = ['worker', '--allow-missing', 'cgroup', '--concurrency', '1'];
  const oldWorker = execa(process.execPath, [`${OLD}/dist/cli.js`, ...flags], { env, reject: false });
  const stopOldWorker = () => Promise.resolve(oldWorker.kill()).then(() => oldWorker.then(() => {}));
  onTestFinished(stopOldWorker);
  const submit = (client, count: number, more = {}) =>
    Promise.all(Array.from({ length: count }, () => client.submit({ argv: ['true'], ...more })));
  async function expectOneRunEach(jobs) {
    for (const { id, result } of jobs) expect([(await result()).ok, await fleet.kindsOf(id)]).toEqual([true, ONE_RUN]);
  }

  const [early] = await submit(fleet, 1);
  await oldClient.run({ shell: 'echo kept > note', workspace: 'w' });
  expect(await fleet.inspect(early.id)).toMatchObject({ state: 'waiting' });
  const { wait, started, release } = beacon(host.path);
  const running = await oldClient.submit({ shell: wait });
  await started;
  const inWorkspace = await oldClient.submit({ argv: ['cat', 'note'], workspace: 'w' });
  const backlog = await submit(oldClient, 20);

  await worker('--concurrency', '2');
  const toCancel = [
    ...(await submit(fleet, 1, { workspace: 'w' })),
    ...(await submit(fleet, 1, { requires: { a: 'b' } })),
  ];
  for (const { id } of toCancel) expect(await oldClient.cancel(id)).toMatchObject({ outcome: 'cancelled' });
  await expectOneRunEach([early, ...backlog]);
  release();
  await expectOneRunEach([running, ...(await submit(oldClient, 20)), ...(await submit(fleet, 20))]);

  // The replacement takes over the old worker's node.
  await stopOldWorker();
  await worker();
  expect(await inWorkspace.result()).toMatchObject({ stdout: 'kept\n' });
  await expectOneRunEach([...(await submit(oldClient, 10)), ...(await submit(oldClient, 3, { workspace: 'w' }))]);
  // As it is just after any old worker's heartbeat. An old producer then holds back a job for a new worker's node.
  for (let count = 0; count < 3; count++) {
    await fleet.redis.hset('execfleet:{default}:state', 'slots', 2);
    await expectOneRunEach(await submit(oldClient, 1, { workspace: 'w' }));
  }
  await expect.poll(() => fleet.status()).toMatchObject({ waiting: 0, running: 0, waitingWithoutWorker: 0 });
  await expect.poll(() => fleet.redis.keys('*:pool:assigned:*')).toEqual([]);
}, 180_000);

test('a fleet under load is upgraded by the steps of docs/operate/upgrades.md, and loses nothing', async ({ skip }) => {
  if (!hasRelease) skip('this clone lacks the commit of the earlier release');
  const [old, { connect }] = [`${OLD}/dist/cli.js`, await import(`${OLD}/dist/index.js`)];
  const fleet = await deployFleet(old);
  const { dir, url, token } = fleet;
  const redis = await fleet.redis();
  const [notary, gateway, ...workers] = await Promise.all([
    fleet.notary(old),
    fleet.gateway(old),
    fleet.worker(old),
    fleet.worker(old),
  ]);
  async function loadFrom(open, name: string) {
    const clients = [await open({ dir, token }), await open({ url, token })];
    for (const { close } of clients) onTestFinished(close);
    return {
      client: clients[0],
      loads: clients.map((client, at) => startLoad(client, fleet.host.path, `${name}-${at}`)),
    };
  }
  const before = await loadFrom(connect, 'old');
  const goesOn = ({ loads } = before) => Promise.all(loads.map((load) => load.goesOn()));
  await goesOn();
  const earlier = temporaryFile('checkpoint', await before.client.checkpoint());
  const receipt = await before.client.receipt(before.loads[0].results[0].id);

  await fleet.init();
  const replacements = [
    [redis, fleet.redis],
    [notary, fleet.notary],
    ...workers.map((each) => [each, fleet.worker]),
    [gateway, fleet.gateway],
  ];
  for (const [running, start] of replacements) {
    expect(await stop(running)).toMatchObject({ exitCode: 0 });
    await start();
    await goesOn();
  }
  const after = await loadFrom(connectNow, 'new');
  await goesOn(after);

  const loads = [...before.loads, ...after.loads];
  await Promise.all(loads.map((load) => load.stop()));
  for (const load of loads) await load.expectNothingLost(after.client);
  await after.client.checkpoint();
  const { exitCode, stdout } = await fleet.cli(['audit', 'verify', '--earlier', earlier]);
  expect([exitCode, stdout]).toEqual([0, expect.stringMatching(/^verified.*\nconsistent.*\nunsealed/)]);
  expect(verifyReceipt(receipt, `${dir}/notary/notary.pub`).events).toHaveLength(3);
  console.info(`${loads.flatMap(({ results }) => results).length} jobs; ${stdout.split('\n')[0]}`);
}, 180_000);
