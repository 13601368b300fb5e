import { readFileSync } from 'node:fs';
import { execa } from 'execa';
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { BIN, sharedHost } from '../../support/fleet/cli.ts';
import { fleetOnHost, localFleet } from '../../support/fleet/fleet.ts';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
import { eventually } from '../../support/host/host-traces.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { redisProcess } from '../../support/redis/redis-process.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { bearer, call } from '../../support/servers/servers.ts';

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
    for (let turn = 0; turn < 2; turn++) {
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

test('a gateway that is stopping answers the calls in flight, or names their job, and sends waiters elsewhere', async () => {
  const { host, fleet, gateway } = await fleetOnHost();
  const { subprocess, url } = await gateway();
  const [finishing, endless] = [beacon(host.path), beacon(host.path)];
  const answers = [finishing, endless].map(({ wait }) => call(`${url}/v1/run`, { shell: wait }, bearer(fleet.token)));
  await Promise.all([finishing.started, endless.started]);

  subprocess.kill('SIGTERM');
  await expect.poll(async () => (await call(`${url}/ready`)).status).toBe(503);
  finishing.release();
  expect(await answers[0]).toMatchObject({ status: 200, body: { ok: true } });
  subprocess.kill('SIGTERM');
  const { status, headers } = await answers[1];
  expect([status, (await subprocess).exitCode]).toEqual([503, 0]);
  expect(await fleet.inspect(headers['x-job-id'])).toMatchObject({ state: 'running' });
});

test('when its terminal is closed, dev stops in order, and a running job keeps its output', async () => {
  const [host, dir] = [sharedHost(), temporaryDirectory()];
  const terminal = `import os, pty, sys
pid, master = pty.fork()
if pid == 0: os.execv(sys.argv[1], sys.argv[1:])
sys.stdin.read()
os.close(master)
print(os.waitpid(pid, 0)[1])`;
  const dev = [BIN, 'dev', '--dir', dir, '--port', '0', '--drain', '100ms', '--policy', host.policyFile];
  const running = execa('python3', ['-c', terminal, process.execPath, ...dev]);
  onTestFinished(() => void running.stdin.end());
  const client = await eventually(() => connect({ dir }));
  const { wait, started } = beacon(host.path);
  const { id } = await client.submit({ shell: `echo partial; ${wait}` }).finally(client.close);
  await started;

  running.stdin.end();
  expect((await running).stdout).toBe('0');
  expect(await (await localFleet({ dir })).inspect(id)).toMatchObject({ result: CUT_SHORT });
});
