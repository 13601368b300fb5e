import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { fleetOnHost, fleetOver } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';

const ranOn = ({ subprocess }) => ({
  ok: true,
  provenance: { worker: expect.stringContaining(`-${subprocess.pid}-`) },
});

test.each(['Redis', 'HTTP'] as const)(
  'over %s, a job waits for a worker with its labels, and others run past it',
  async (way) => {
    const { fleet, client } = await fleetOver(way, { labels: { zone: 'eu' } });
    const { cli, worker } = commandLine(fleet.dir);
    const requires = { gpu: 'a10', zone: 'eu' };
    const waiting = await client.submit({ argv: ['true'], requires, priority: 'high' });
    expect(
      await client.run({ argv: ['true'], requires: { zone: 'eu', arch: process.arch, backend: 'native' } }),
    ).toMatchObject({ ok: true });
    expect(await client.status()).toMatchObject({
      waitingWithoutWorker: 1,
      pools: [{ name: 'gpu=a10, zone=eu', waiting: 1, workers: 0 }, { name: 'any' }],
    });
    expect((await cli(['status'])).stdout).toMatch(
      /no worker can run 1 of the waiting jobs\n +gpu=a10, zone=eu: 1 waiting, NO worker\n/,
    );

    const gpu = await worker('--label', 'gpu=a10', '--label', 'zone=eu');
    const results = [
      await waiting.result(),
      ...(await all(client.runMany(Array(12).fill({ argv: ['true'], requires })))),
    ];
    expect(results).toMatchObject(Array(13).fill(ranOn(gpu)));
    const events = await all(fleet.audit());
    expect(events.findLast(({ kind }) => kind === 'worker.joined').payload.labels).toMatchObject(requires);
    expect(events.findLast(({ kind }) => kind === 'tool.call.dispatched').payload.args.requires).toEqual(requires);
  },
);

test('the command line says what a job waits for, and the metrics count it without its text', async () => {
  const { fleet, cli, started, worker } = await fleetOnHost();
  const { subprocess } = await started(['run', '--require', 'gpu=h100', '--', 'true'], /need a worker with gpu=h100/);
  const { health } = await worker('--label', 'gpu=a10', '--health-port', '0');
  await fleet.run({ argv: ['true'], requires: { gpu: 'a10' } });
  const metrics = await (await fetch(`${health}/metrics`)).text();
  expect(metrics).toContain('execfleet_waiting_jobs_without_worker{fleet="default"} 1\n');
  expect(metrics).toContain('execfleet_pool_workers{pool="gpu=a10",fleet="default"} 1\n');
  expect(metrics).toContain('execfleet_pool_waiting_jobs{pool="any",fleet="default"} 0\n');
  expect(metrics).not.toContain('h100');

  await started(['worker', '--allow-missing', 'cgroup'], /worker ready/, 'stderr', {
    EXECFLEET_LABEL: 'a=b, gpu=h100',
  });
  expect(await subprocess).toMatchObject({ exitCode: 0 });
  for (const [label, problem] of [
    ['gpu', 'must be name=value'],
    ['arch=z80', 'built in'],
    ['a=1,a=2', 'two values'],
    ['a=b c', 'letters, digits'],
  ])
    expect((await cli(['worker', '--label', label])).stderr).toMatch(new RegExp(`--label.*${problem}`));
});

test('jobs that are granted a mount never go to the worker that lacks it, and other jobs do', async () => {
  const { host, fleet, worker, tokenFor } = await fleetOnHost({ concurrency: 1 });
  writeFileSync(join(host.path, 'tool'), '#!/bin/sh\necho found\n', { mode: 0o755 });
  const policyFile = join(temporaryDirectory(), 'policy.yaml');
  writeFileSync(policyFile, JSON.stringify({ ...host.policy, mounts: [] }));
  const [lacking] = await Promise.all([
    worker('--policy', policyFile, '--label', 'kind=bare'),
    worker('--concurrency', '1'),
  ]);

  const tool = `${host.path}/tool`;
  const jobs = Array(10)
    .fill([{ argv: [tool] }, { shell: tool }, { shell: 'sh script', files: { script: tool } }])
    .flat();
  const results = await all(fleet.runMany(jobs, { token: await tokenFor('a') }));
  expect(results.map(({ stdout }) => stdout)).toEqual(Array(30).fill('found\n'));
  expect(await fleet.run({ argv: ['true'], requires: { kind: 'bare' } })).toMatchObject(ranOn(lacking));
});

test('a worker that loses a mount in a reload fails none of the jobs that need it', async () => {
  const { host, fleet, worker, tokenFor } = await fleetOnHost({ concurrency: 1 });
  const policyFile = join(temporaryDirectory(), 'policy.yaml');
  writeFileSync(policyFile, JSON.stringify(host.policy));
  const { subprocess } = await worker('--policy', policyFile);
  writeFileSync(policyFile, JSON.stringify({ ...host.policy, mounts: [] }));

  const jobs = Array(40)
    .fill([{ argv: ['ls', host.path] }, { argv: ['true'], cwd: host.path }])
    .flat();
  const outcomes = [];
  for await (const { ok } of fleet.runMany(jobs, { token: await tokenFor('a') }))
    if (outcomes.push(ok) === 10) subprocess.kill('SIGHUP');
  expect(outcomes).toEqual(Array(80).fill(true));
});

test("a job is denied if its workspace's worker lacks its labels, and does not block the workspace", async () => {
  const { fleet } = await fleetOnHost();
  await fleet.workspace('w').write('a', 'kept');
  const denied = await fleet.run({ argv: ['true'], workspace: 'w', requires: { gpu: 'a10' } });
  expect(denied).toMatchObject({
    outcome: 'denied',
    error: { field: 'requires', message: expect.stringContaining('gpu=a10') },
  });
  expect(String(await fleet.workspace('w').read('a'))).toBe('kept');
});
