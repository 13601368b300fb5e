// The figures on pools in docs/internals/performance.md: what a job costs Redis as subjects and pools grow in number.
import { setTimeout as delay } from 'node:timers/promises';
import { execa } from 'execa';
import { startLocalFleet } from 'execfleet/local';
import { Redis } from 'ioredis';
import { CLI } from './support.mjs';

const JOBS = 1000;
const LARGE = { argv: ['/usr/bin/true'], limits: { memoryBytes: '1g' } };

async function measure(subjects) {
  const policy = { commands: [{ name: '*', capabilities: [] }], queue: { max_waiting_per_subject: 1000 } };
  const fleet = await startLocalFleet({ policy, concurrency: 0 });
  const redis = new Redis(fleet.redisUrl.replace('unix://', ''));
  const workers = ['8g', '600m'].map((budget) =>
    execa(process.execPath, [CLI, 'worker', '--dir', fleet.dir, '--memory-budget', budget], { stdio: 'ignore' }),
  );
  try {
    const tokens = await Promise.all(
      Array.from({ length: subjects }, (_, at) =>
        fleet.issueToken({ subject: `s${at}`, capabilities: ['ShellExecute'] }),
      ),
    );
    await expectWorkers(fleet, workers.length);
    await Promise.all(tokens.map((token, at) => fleet.submit({ ...LARGE, requires: { absent: `${at}` } }, { token })));
    // More than are timed, so that every subject has jobs waiting throughout.
    await Promise.all(
      Array.from({ length: 3 * JOBS }, (_, at) => fleet.submit(LARGE, { token: tokens[at % subjects] })),
    );
    const before = await usageOf(fleet, redis);
    await redis.multi().config('SET', 'slowlog-log-slower-than', 2000).slowlog('RESET').exec();
    let after = before;
    while (after.jobs < before.jobs + JOBS) after = await delay(1000).then(() => usageOf(fleet, redis));
    const each = (name) => ((after[name] - before[name]) / (after.jobs - before.jobs)).toFixed(2);
    const slowest = Math.max(0, ...(await redis.slowlog('GET', 128)).map(([, , us]) => us / 1000));
    console.log(
      `${subjects} subjects and pools: ${each('commands')} commands and ${each('cpuMs')} ms a job; longest call ${slowest} ms`,
    );
  } finally {
    await Promise.allSettled(workers.map((worker) => worker.kill() && worker));
    redis.disconnect();
    await fleet.close();
  }
}

async function expectWorkers(fleet, count) {
  let joined = 0;
  for await (const _ of fleet.audit({ kind: 'worker.joined', follow: true })) if (++joined === count) return;
}

async function usageOf(fleet, redis) {
  const [info, { outcomes }] = await Promise.all([redis.info(), fleet.status()]);
  const field = (name) => Number(new RegExp(`^${name}:(.*)$`, 'm').exec(info)[1]);
  const cpuMs = 1000 * (field('used_cpu_user') + field('used_cpu_sys'));
  return { jobs: outcomes.exited ?? 0, commands: field('total_commands_processed'), cpuMs };
}

for (const subjects of [10, 1000]) await measure(subjects);
