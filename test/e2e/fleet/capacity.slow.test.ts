import { existsSync, mkdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { locateCgroups } from '../../../packages/sandbox/src/cgroup/locate.ts';
import { commandLine } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { eventually } from '../../support/host/host-traces.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';

const MIB = 2 ** 20;
const sized = (mib: number, shell = 'true') => ({ shell, limits: { memoryBytes: mib * MIB } });

/** The most that the running jobs ever added up to. */
function peak(events, weigh: (payload) => number): number {
  const running = new Map<string, number>();
  const sums = events.map(({ kind, jobId, payload }) => {
    if (kind === 'tool.call.dispatched') running.set(jobId, weigh(payload));
    if (kind === 'job.finished') running.delete(jobId);
    return [...running.values()].reduce((sum, each) => sum + each, 0);
  });
  return Math.max(...sums);
}

test.each([
  [10, ['--memory-budget', '16g']],
  [3, ['--memory-budget', '16g', '--concurrency', '3']],
  [2, ['--memory-budget', '1200m']],
])('a worker runs %i jobs at once and no more, given %j', async (cap, flags) => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const beacons = Array.from({ length: cap + 5 }, () => beacon(host.path));
  const handles = [];
  for (const { wait } of beacons) handles.push(await fleet.submit({ shell: wait }));
  await worker(...flags);

  await expect.poll(async () => (await fleet.status()).running).toBe(cap);
  for (const { started, release } of beacons) void started.then(release);
  await Promise.all(handles.map(({ result }) => result()));
  expect(peak(await fleet.jobEvents(), () => 1)).toBe(cap);
});

test('a job that needs the whole budget is not starved by an endless stream of small ones', async () => {
  const { fleet } = await fleetOnHost({ memoryBudget: '256m' });
  let large: Promise<unknown> | undefined;
  let served = false;
  function* small() {
    while (!served) yield sized(64, 'sleep 0.02');
  }
  for await (const _ of fleet.runMany(small(), { window: 20 })) {
    large ??= fleet.run(sized(256)).finally(() => {
      served = true;
    });
  }
  expect(await large).toMatchObject({ ok: true });
  expect(peak(await fleet.jobEvents(), ({ limits }) => limits.memoryBytes)).toBe(256 * MIB);
});

test('a default gives way to a small budget, a large job goes to a large worker, and one too large for all is denied', async () => {
  const { fleet, worker } = await fleetOnHost({ memoryBudget: '128m' });
  expect((await fleet.run({ argv: ['true'] })).provenance.limits?.memoryBytes).toBe(128 * MIB);
  expect(await fleet.run(sized(256))).toMatchObject({
    outcome: 'denied',
    error: { field: 'limits.memoryBytes', message: expect.stringContaining('--memory-budget') },
  });

  const { subprocess } = await worker('--memory-budget', '1g');
  const results = await all(fleet.runMany(Array(4).fill(sized(256))));
  expect(results.map(({ ok, provenance }) => [ok, provenance.worker])).toEqual(
    Array(4).fill([true, expect.stringContaining(`-${subprocess.pid}-`)]),
  );
});

test("the policy's caps hold across workers", async () => {
  const queue = { max_running: 3, max_running_per_subject: 2 };
  const { fleet, tokenFor, worker } = await fleetOnHost({}, { queue });
  await worker();
  const batchOf = async (subject: string, length: number) =>
    all(fleet.runMany(Array(length).fill(sized(16, 'sleep 0.1')), { token: await tokenFor(subject) }));
  await Promise.all([batchOf('a', 16), batchOf('b', 4)]);
  const events = await fleet.jobEvents();
  expect([peak(events, () => 1), peak(events, ({ subject }) => Number(subject === 'a'))]).toEqual([3, 2]);
});

test("under a cgroup's limit the budget fits it, and if the operator overrides that, the kill is not the job's limit", async ({
  skip,
}) => {
  const own = locateCgroups('self').get('memory');
  if (!own || process.getuid?.() !== 0) skip('it takes root and cgroup v1 to put a worker under a limit here');
  const small = `${own}/execfleet-test-${process.pid}-small`;
  mkdirSync(small);
  onTestFinished(() => eventually(() => rmdirSync(small)));
  for (const file of ['limit_in_bytes', 'memsw.limit_in_bytes'].map((name) => `${small}/memory.${name}`)) {
    if (existsSync(file)) writeFileSync(file, String(400 * MIB));
  }
  const { fleet } = await fleetOnHost({ concurrency: 0 });
  const join = `import { writeFileSync } from 'node:fs'; writeFileSync('${small}/cgroup.procs', '0');`;
  const { worker } = commandLine(fleet.dir, {
    NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(join).replaceAll("'", '%27')}`,
  });

  await worker();
  expect((await fleet.status()).workers).toMatchObject([{ memoryBytes: 200 * MIB }]);
  await worker('--memory-budget', '2g');
  expect(await fleet.run(sized(1024, 'head -c 600M /dev/zero | tail'))).toMatchObject({
    outcome: 'failed',
    error: { code: 'sandbox_unavailable', message: expect.stringContaining('--memory-budget') },
  });
});
