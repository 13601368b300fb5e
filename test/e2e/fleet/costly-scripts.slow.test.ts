import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { MANY_HEREDOCS, ordinaryScript } from '../../support/fixtures/scripts.ts';
import { commandLine, parseLines, toLines } from '../../support/fleet/cli.ts';
import { fleetOnHost, localFleet } from '../../support/fleet/fleet.ts';
import { guardProcessesOf } from '../../support/guard.ts';
import { stillAlive } from '../../support/host/host-traces.ts';
import { beacon } from '../../support/servers/beacon.ts';

const GUARDED = { tools: { exec: { profile: 'destructive' as const } }, defaults: { memoryBytes: '64m' } };

const TOO_COSTLY = { code: 'guard_blocked', rule: 'unparsable', message: expect.stringContaining('takes more than') };

/** A worker with short leases, on which a quiet subject's jobs are running. `finish` lets them end, and gives their outcomes. */
async function busyWorker() {
  const { host, worker, clientOf } = await guardedFleet();
  await worker('--lease', '4s', '--concurrency', '12');
  const [quiet, noisy] = [await clientOf('quiet'), await clientOf('noisy')];
  const beacons = Array.from({ length: 6 }, () => beacon(host.path));
  const running = await Promise.all(
    beacons.map(({ wait }) => quiet.submit({ shell: wait, limits: { timeoutMs: '5m' } })),
  );
  await Promise.all(beacons.map(({ started }) => started));
  async function finish() {
    for (const { release } of beacons) release();
    return Promise.all(running.map(async ({ result }) => (await result()).ok));
  }
  return { quiet, noisy, finish };
}

async function guardedFleet() {
  const made = await fleetOnHost({ concurrency: 0 }, GUARDED);
  async function clientOf(subject: string) {
    const client = await connect({ dir: made.fleet.dir, token: await made.tokenFor(subject) });
    onTestFinished(client.close);
    return client;
  }
  return { ...made, clientOf };
}

test("a neighbour's jobs survive scripts that take minutes to parse, and its long script does not wait for them all", async () => {
  const { quiet, noisy, finish } = await busyWorker();
  const flood = await Promise.all([1, 2, 3, 4, 5].map((n) => noisy.submit({ shell: `${MANY_HEREDOCS}# ${n}` })));
  let refused = 0;
  const refusals = Promise.all(flood.map(({ result }) => result().finally(() => refused++)));

  expect(await quiet.run({ shell: ordinaryScript('mine') })).toMatchObject({ ok: true, stdout: 'mine\n' });
  expect(refused).toBeLessThan(flood.length);
  expect(await refusals).toMatchObject(flood.map(() => ({ outcome: 'denied', error: TOO_COSTLY })));
  expect(await finish()).toEqual(Array(6).fill(true));
});

test("sixteen ordinary scripts of 1 MB all run, and a neighbour's jobs keep their leases", async () => {
  const { noisy, finish } = await busyWorker();
  const names = Array.from({ length: 16 }, (_, index) => `script-${index}`);
  const results = await Promise.all(names.map((name) => noisy.run({ shell: ordinaryScript(name) })));
  expect(results.map(({ stdout, error }) => error ?? stdout.trim())).toEqual(names);
  expect(await finish()).toEqual(Array(6).fill(true));
});

test("the guard's process does not outlive a worker that is killed", async () => {
  const { fleet, worker } = await guardedFleet();
  const { subprocess } = await worker();
  await fleet.run({ shell: `# ${'-'.repeat(50_000)}\ntrue` });
  const guards = guardProcessesOf(subprocess.pid);
  expect(guards).toHaveLength(1);
  subprocess.kill('SIGKILL');
  await expect.poll(() => stillAlive(guards)).toEqual([]);
});

test('a local fleet, and `execfleet check`, check long scripts too', async () => {
  const jobs = [{ shell: MANY_HEREDOCS }, { shell: ordinaryScript('a') }];
  const fleet = await localFleet({ policy: GUARDED });
  expect(await Promise.all(jobs.map((job) => fleet.run(job)))).toMatchObject([{ error: TOO_COSTLY }, { ok: true }]);
  const { stdout } = await commandLine(fleet.dir).cli(['check', '-'], { input: toLines(jobs) });
  expect(parseLines(stdout)).toMatchObject([{ error: TOO_COSTLY }, { allowed: true }]);
  await fleet.close();
  expect(guardProcessesOf(process.pid)).toEqual([]);
});
