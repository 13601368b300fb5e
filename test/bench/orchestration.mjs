// What batches save over HTTP, and what a cancel by tag costs Redis. The figures are in docs/internals/performance.md.
import { setTimeout as delay } from 'node:timers/promises';
import { connect } from 'execfleet';
import { startLocalFleet } from 'execfleet/local';
import { Redis } from 'ioredis';
import { cpuMsOf, millisecondsFor, quantile, startCommand } from './support.mjs';

const [JOBS, ROUNDS, BACKLOG] = [1000, 3, 50_000];
const policy = {
  commands: [{ name: '*', capabilities: [] }],
  queue: { max_waiting: 1e6, max_waiting_per_subject: 1e6 },
};
const fleet = await startLocalFleet({ policy, logLevel: 'silent' });
const redis = new Redis({ path: fleet.redisUrl.replace('unix://', '') });

/** With `hasBatches` false, the client finds that the gateway has no route for batches, as an older one has not. */
async function timeRunMany(gateway, url, hasBatches, roundTripMs) {
  const realFetch = globalThis.fetch;
  let requests = 0;
  globalThis.fetch = async (target, init) => {
    requests++;
    if (roundTripMs > 0) await delay(roundTripMs);
    return realFetch(hasBatches ? target : target.replace('/batch', '/none'), init);
  };
  const client = await connect({ url, token: fleet.token, dir: fleet.dir });
  const cpuBefore = cpuMsOf(gateway.pid);
  const ms = await millisecondsFor(async () => {
    for await (const { ok } of client.runMany(Array(JOBS).fill({ argv: ['true'] })))
      if (!ok) throw new Error('a job failed');
  });
  globalThis.fetch = realFetch;
  await client.close();
  return { jobsPerSecond: (1000 * JOBS) / ms, requests, gatewayCpuMsPerJob: (cpuMsOf(gateway.pid) - cpuBefore) / JOBS };
}

async function measureBatches() {
  const gateway = await startCommand(['gateway', '--port', '0', '--dir', fleet.dir], /gateway ready/);
  const [url] = /http:\/\/[\d.:]+/.exec(gateway.log);
  await timeRunMany(gateway, url, true, 0);
  for (const roundTripMs of [0, 20]) {
    const runs = { single: [], batched: [] };
    for (let round = 0; round < (roundTripMs > 0 ? 1 : ROUNDS); round++)
      for (const [way, all] of Object.entries(runs))
        all.push(await timeRunMany(gateway, url, way === 'batched', roundTripMs));
    for (const [way, all] of Object.entries(runs)) {
      const medians = Object.keys(all[0]).map((name) => [
        name,
        +quantile(
          all.map((run) => run[name]),
          0.5,
        ).toFixed(2),
      ]);
      console.log(JSON.stringify({ way, roundTripMs, ...Object.fromEntries(medians) }));
    }
  }
  await gateway.stop();
}

async function measureCancel() {
  const [job, which] = [{ argv: ['true'], tags: { batch: 'b1' }, requires: { gpu: 'none' } }, { tag: 'batch:b1' }];
  for (let sent = 0; sent < BACKLOG; sent += 500)
    await Promise.all(Array.from({ length: 500 }, () => fleet.submit(job)));
  await redis.config('SET', 'slowlog-log-slower-than', 1000, 'slowlog-max-len', 100_000);
  await redis.slowlog('RESET');
  const began = performance.now();
  const callMs = await millisecondsFor(() => fleet.cancelJobs(which));
  while ((await fleet.countJobs(which)).waiting > 0) await delay(100);
  const allEndedMs = performance.now() - began;
  const commands = (await redis.slowlog('GET', -1)).map(([, , microseconds]) => microseconds / 1000);
  const figures = {
    callMs,
    allEndedMs,
    p99OfCommandsOver1Ms: quantile(commands, 0.99),
    longestCommandMs: Math.max(...commands),
  };
  console.log(
    JSON.stringify({ cancelled: BACKLOG, ...figures }, (_, value) => (value.toFixed ? Math.round(value) : value)),
  );
}

try {
  if (process.argv[2] !== 'cancel') await measureBatches();
  if (process.argv[2] !== 'batches') await measureCancel();
} finally {
  redis.disconnect();
  await fleet.close();
}
