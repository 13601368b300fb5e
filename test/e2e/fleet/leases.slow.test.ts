import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { cgroupsHolding, cgroupsOf, descendantsOf, isLauncher, stillAlive } from '../../support/host/host-traces.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';

const ONE_RUN = ['job.submitted', 'tool.call.dispatched', 'job.finished'];
const shellOf = (worker: number) => descendantsOf(worker).find(({ name }) => name === 'sh');

test('when a worker is killed, its running job is lost and not run again, and one it had only fetched runs elsewhere', async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const { subprocess } = await worker('--lease', '2s', '--memory-budget', '512m');
  const { hold, started, ended } = beacon(host.path);
  const running = await fleet.submit({
    shell: `echo ran >> ${host.path}/marks; ${hold}; sleep 900`,
    metadata: { n: 1 },
  });
  await started;
  // The worker has a slot for this one, but no memory, and so offers it again: the queue's third entry.
  const fetched = await fleet.submit({ argv: ['true'] });
  await expect.poll(() => fleet.redis.get('execfleet:{default}:delivery:id').then(Number)).toBeGreaterThan(2);
  const its = descendantsOf(subprocess.pid);

  subprocess.kill('SIGKILL');
  await ended;
  await expect.poll(() => [...stillAlive(its), ...cgroupsOf(subprocess.pid)]).toEqual([]);
  expect(await running.result()).toMatchObject({
    outcome: 'worker_lost',
    exitCode: null,
    attempt: 1,
    metadata: { n: 1 },
  });

  await worker();
  expect(await fetched.result()).toMatchObject({ ok: true, attempt: 1 });
  expect([await fleet.kindsOf(running.id), await fleet.kindsOf(fetched.id)]).toEqual([ONE_RUN, ONE_RUN]);
  expect(readFileSync(`${host.path}/marks`, 'utf8')).toBe('ran\n');
});

test("a frozen worker's job dies before its retry starts elsewhere, and the late result is refused", async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const frozen = await worker('--lease', '2s');
  const { hold, started } = beacon(host.path);
  const firstTime = `touch ${host.path}/tried; ${hold}; sleep 900`;
  const shell = `exec 9>${host.path}/lock; flock -n 9 || exit 99; [ -e ${host.path}/tried ] || { ${firstTime}; }`;
  const { id, result } = await fleet.submit({ shell, retries: 1 });
  await started;
  frozen.subprocess.kill('SIGSTOP');

  await worker('--lease', '2s');
  const retried = await result();
  expect(retried).toMatchObject({ exitCode: 0, attempt: 2 });
  await expect.poll(async () => (await all(fleet.audit())).map(({ kind }) => kind)).toContain('worker.lost');

  frozen.subprocess.kill('SIGCONT');
  await frozen.printed(/job is no longer this worker's/);
  expect(await all(fleet.results())).toEqual([retried]);
  expect((await fleet.eventsOf(id)).map(({ kind, payload }) => [kind, payload.attempt])).toEqual([
    ['job.submitted', undefined],
    ['tool.call.dispatched', 1],
    ['job.retrying', 1],
    ['tool.call.dispatched', 2],
    ['job.finished', 2],
  ]);
  await expect.poll(async () => (await fleet.status()).workers).toHaveLength(2);
});

test('a job may run for longer than the lease, which its worker renews', async () => {
  const { fleet, worker } = await fleetOnHost({ concurrency: 0 });
  await worker('--lease', '3s');
  expect(await fleet.run({ argv: ['sleep', '4.5'] })).toMatchObject({ ok: true });
});

test("a job is killed as soon as Redis says that it is no longer its worker's", async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const { printed } = await worker('--lease', '1h');
  const { hold, started, ended } = beacon(host.path);
  const { id } = await fleet.submit({ shell: `${hold}; sleep 900`, limits: { timeoutMs: 600_000 } });
  await started;
  await fleet.redis.hset(`execfleet:{default}:job:${id}`, 'attemptId', 'another');
  await Promise.all([ended, printed(/job is no longer this worker's/)]);
  expect(await all(fleet.results())).toEqual([]);
});

test('if its launcher dies a job has failed, or is retried if it asked to be, and the worker goes on', async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const { subprocess } = await worker();
  const beacons = [beacon(host.path), beacon(host.path)];
  const handles = await Promise.all(
    beacons.map(({ hold }, retries) => {
      const shell = `mkdir ${host.path}/${retries} || exit 0; echo partial; ${hold}; sleep 900`;
      return fleet.submit({ shell, retries });
    }),
  );
  await Promise.all(beacons.map(({ started }) => started));
  for (const each of descendantsOf(subprocess.pid))
    if (each.parent === subprocess.pid) process.kill(each.pid, 'SIGKILL');

  expect(await Promise.all(handles.map(({ result }) => result()))).toMatchObject([
    { outcome: 'failed', exitCode: null, attempt: 1, error: { code: 'sandbox_unavailable' } },
    { ok: true, attempt: 2 },
  ]);
});

test("a new worker removes the cgroups that a dead one left, and not a live sibling's", async ({ skip }) => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  async function busyWorker() {
    const { subprocess } = await worker('--concurrency', '1');
    const { wait, started, release } = beacon(host.path);
    const { result } = await fleet.submit({ shell: wait });
    await started;
    return { subprocess, release, result, cgroups: cgroupsHolding(shellOf(subprocess.pid)?.pid) };
  }
  const [doomed, sibling] = [await busyWorker(), await busyWorker()];
  if (doomed.cgroups.length === 0) skip('this host gives jobs no cgroup');

  // With its launchers killed too, nobody is left to tidy up.
  doomed.subprocess.kill('SIGSTOP');
  const launchers = descendantsOf(doomed.subprocess.pid).filter(isLauncher);
  for (const { pid, parent } of launchers) if (parent === doomed.subprocess.pid) process.kill(pid, 'SIGKILL');
  expect(doomed.cgroups.every(existsSync)).toBe(true);
  doomed.subprocess.kill('SIGKILL');
  await doomed.subprocess;

  await worker();
  expect([doomed.cgroups.some(existsSync), sibling.cgroups.every(existsSync)]).toEqual([false, true]);
  sibling.release();
  expect(await sibling.result()).toMatchObject({ ok: true });
});
