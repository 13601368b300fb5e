import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { beacon } from '../support/beacon.ts';
import { fleetOnHost } from '../support/fleet.ts';
import { redisProcess } from '../support/redis-process.ts';
import { remoteFleet } from '../support/remote-fleet.ts';
import { call } from '../support/servers.ts';

const CUT_SHORT = { outcome: 'worker_lost', exitCode: null, stdout: 'partial\n' };

test('on SIGTERM a worker finishes its jobs and takes no more; a second signal ends them, truthfully', async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const { subprocess, printed, health } = await worker('--health-port', '0');
  const [finishing, endless] = [beacon(host.path), beacon(host.path)];
  const first = await fleet.submit({ shell: finishing.wait });
  const second = await fleet.submit({ shell: `echo partial; ${endless.wait}` });
  await Promise.all([finishing.started, endless.started]);

  subprocess.kill('SIGTERM');
  await printed(/worker stopping/);
  expect([(await call(`${health}/health`)).status, (await call(`${health}/ready`)).status]).toEqual([200, 503]);
  const late = await fleet.submit({ argv: ['true'] });
  finishing.release();
  expect(await first.result()).toMatchObject({ ok: true });

  subprocess.kill('SIGTERM');
  expect(await second.result()).toMatchObject(CUT_SHORT);
  expect(await subprocess).toMatchObject({ exitCode: 0, stdout: '' });
  expect(await fleet.status()).toMatchObject({ workers: [], waiting: 1, running: 0 });

  await worker();
  expect(await late.result()).toMatchObject({ ok: true });
});

test('when the drain is over the jobs that are left end as lost, and those with retries wait for another worker', async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const { subprocess } = await worker('--drain', '200ms');
  const beacons = [beacon(host.path), beacon(host.path)];
  const [once, again] = await Promise.all(
    beacons.map(({ wait }, retries) => fleet.submit({ shell: `echo partial; ${wait}`, retries })),
  );
  await Promise.all(beacons.map(({ started }) => started));
  subprocess.kill('SIGTERM');
  expect([await subprocess, await once.result()]).toMatchObject([{ exitCode: 0 }, CUT_SHORT]);
  expect(await fleet.inspect(again.id)).toMatchObject({ state: 'waiting' });
});

test.each(['kill', 'freeze'] as const)('a worker with a running job still stops after a %s of Redis', async (fault) => {
  const server = await redisProcess();
  const { host, client, worker } = await remoteFleet(server.url);
  const { subprocess } = await worker('--drain', '100ms');
  const { wait, started, ended } = beacon(host.path);
  await client.submit({ shell: wait });
  await started;
  await server[fault]();
  subprocess.kill('SIGTERM');
  expect(await subprocess).toMatchObject({ exitCode: 0 });
  await ended;
});

test('a rolling restart under load loses nothing, and runs nothing twice', async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const workers = await Promise.all([worker(), worker()]);
  let restarting = true;
  function* jobs() {
    for (let number = 0; restarting; number++) yield { shell: `sleep 0.05; echo ${number} >> ${host.path}/marks` };
  }
  async function restartEach() {
    for (let turn = 0; turn < 3; turn++) {
      const [old] = workers.splice(0, 1);
      await old.printed(/job finished/);
      old.subprocess.kill('SIGTERM');
      await old.subprocess;
      workers.push(await worker());
    }
    restarting = false;
  }
  const restarts = restartEach();
  const outcomes = [];
  for await (const { ok, attempt } of fleet.runMany(jobs(), { window: 60 })) outcomes.push([ok, attempt]);
  await restarts;

  expect(outcomes).toEqual(outcomes.map(() => [true, 1]));
  const marks = readFileSync(`${host.path}/marks`, 'utf8').trim().split('\n').map(Number);
  expect(marks.sort((one, other) => one - other)).toEqual([...outcomes.keys()]);
});
