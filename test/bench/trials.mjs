// Each trial resolves to named series of measurements. Contenders take turns within every round.
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { execa } from 'execa';
import { echoOf, idleCostOf, medianOf, runIn, toFirstResult } from './sessions.mjs';
import { fleetForShapes, SHAPES } from './shapes.mjs';
import { casesAsJobs, casesAsSteps, compiled, roundTripUs } from './steps.mjs';
import { CLI, CONCURRENCY, cpuMsOf, memoryOf, millisecondsFor, quantile, rateOver, TRUE } from './support.mjs';

export const IMAGE_JOBS = {
  true: () => TRUE,
  Python: () => ({ python: 'import json; print(json.dumps([6 * 7]))' }),
  'true in a workspace': (at) => ({ ...TRUE, workspace: `w${at % 40}` }),
};

/** Enough that no worker waits for its producer. */
const IN_FLIGHT = 4 * CONCURRENCY;

async function inTurns(rounds, contenders) {
  const series = {};
  for (let round = 0; round < rounds; round++) {
    for (const [name, measure] of Object.entries(contenders)) {
      const measured = await measure();
      const parts =
        typeof measured === 'number'
          ? [[name, measured]]
          : Object.entries(measured).map(([part, value]) => [`${name}, ${part}`, value]);
      for (const [label, value] of parts) series[label] = [...(series[label] ?? []), value];
    }
  }
  return series;
}

const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

const rateOf = async ({ run }, seconds, job = TRUE) => (await rateOver(seconds, IN_FLIGHT, () => run(job))).rate;

async function warmed(contender, addWorker = contender.worker) {
  const worker = await addWorker?.();
  await rateOf(contender, 2);
  return { ...contender, workerPid: worker?.pid };
}

async function forkRate(argv, inputs) {
  const options = {
    input: inputs.join('\0'),
    env: { PATH: '/usr/local/bin:/usr/bin:/bin', LANG: 'C.UTF-8' },
    extendEnv: false,
  };
  const ms = await millisecondsFor(() => execa('xargs', ['-0', '-n1', `-P${CONCURRENCY}`, ...argv], options));
  return inputs.length / (ms / 1000);
}

export const TRIALS = {
  async throughput({ execfleet, bullmq, redis, root }, { rounds, scale }) {
    const [ours, homeMade, bare] = [
      await warmed(await execfleet()),
      await warmed(await bullmq('bubblewrap')),
      await warmed(await bullmq('unsandboxed')),
    ];
    const [long, short] = [60 * scale, 10 * scale];
    const alone = async (script, name, cwd) =>
      Number((await execa(process.execPath, [resolve(script), name, String(short)], { cwd })).stdout);
    const syncing = async (contender) => {
      await redis.config('SET', 'appendfsync', 'always');
      return rateOf(contender, short).finally(() => redis.config('SET', 'appendfsync', 'everysec'));
    };
    mkdirSync(`${root}/empty`, { recursive: true });
    return inTurns(rounds, {
      execfleet: () => rateOf(ours, long),
      'home-made': () => rateOf(homeMade, long),
      'execfleet, fsync always': () => syncing(ours),
      'home-made, fsync always': () => syncing(homeMade),
      'BullMQ with no sandbox': () => rateOf(bare, short),
      'sandbox-runtime, no queue': () => alone('test/bench/rivals.mjs', 'runtime', `${root}/empty`),
      "execfleet's sandbox, no queue": () => alone('.cache/bench/inside.mjs', 'sandbox'),
      'fork and exec': () => forkRate(TRUE.argv, Array(Math.round(15_000 * scale)).fill('x')),
    });
  },

  async shapes(stage, { rounds, scale }) {
    const [ours, homeMade] = [
      await warmed(await fleetForShapes(stage)),
      await warmed(await stage.bullmq('bubblewrap')),
    ];
    const contenders = { 'home-made': () => rateOf(homeMade, 10 * scale) };
    for (const [name, features] of Object.entries(SHAPES)) {
      const run = await ours.runnerFor(features);
      await rateOver(1, IN_FLIGHT, run);
      contenders[name] = async () => (await rateOver(10 * scale, IN_FLIGHT, run)).rate;
    }
    return inTurns(rounds, contenders);
  },

  async gateway({ execfleet }, { rounds, scale }) {
    const direct = await warmed(await execfleet());
    const remote = await direct.overHttp();
    // Node takes thousands of requests to compile fetch and the gateway's routes.
    for (const contender of [direct, remote]) await rateOf(contender, 15 * scale);
    return inTurns(rounds, {
      'straight to Redis': () => rateOf(direct, 10 * scale),
      'through the gateway': () => rateOf(remote, 10 * scale),
    });
  },

  async latency({ execfleet, bullmq }, { rounds, scale }) {
    const [ours, homeMade] = [await warmed(await execfleet()), await warmed(await bullmq('bubblewrap'))];
    async function timesOf(run, jobs, pauseMs, job = TRUE) {
      const times = [];
      for (let done = 0; done < jobs * scale; done++)
        times.push(await delay(pauseMs).then(() => millisecondsFor(() => run(job))));
      return times;
    }
    async function oneAtATime({ run }) {
      // The short pause lets each finish whatever it does after a job. The long one is an agent's, between two calls.
      const warm = await timesOf(run, 400, 20);
      const turns = await timesOf(run, 9, 2500, { ...TRUE, workspace: 'agent' });
      return { p50: quantile(warm, 0.5), p99: quantile(warm, 0.99), "p50 of an agent's turn": quantile(turns, 0.5) };
    }
    return inTurns(rounds, { execfleet: () => oneAtATime(ours), 'home-made': () => oneAtATime(homeMade) });
  },

  async humaneval({ execfleet }, { rounds, scale, humaneval }) {
    if (!humaneval) return 'it needs --humaneval HumanEval.jsonl.gz';
    const tasks = String(gunzipSync(readFileSync(humaneval)))
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const once = tasks.map(
      (task) => `${task.prompt}${task.canonical_solution}\n${task.test}\ncheck(${task.entry_point})\n`,
    );
    const sources = Array(Math.ceil(10 * scale))
      .fill(once)
      .flat();
    const ours = await warmed(await execfleet());
    return inTurns(rounds, {
      execfleet: async () =>
        (await rateOver(Infinity, IN_FLIGHT, (at) => ours.run({ python: sources[at] }), sources.length)).rate,
      directly: () => forkRate(['python3', '-c'], sources),
    });
  },

  async images({ execfleet }, { rounds, scale }) {
    const layout = resolve('.cache/images/debian');
    if (!existsSync(layout)) return 'it needs the image that `npm run test:images` makes';
    const fleet = await warmed(await execfleet({ images: { debian: { source: `oci:${layout}:latest`, root: true } } }));
    const contenders = {};
    for (const [name, jobAt] of Object.entries(IMAGE_JOBS)) {
      const rateIn = async (more) =>
        (await rateOver(5 * scale, IN_FLIGHT, (at) => fleet.run({ ...jobAt(at), ...more }))).rate;
      contenders[`${name}, on the host`] = () => rateIn({});
      contenders[`${name}, in the image`] = () => rateIn({ image: 'debian' });
      contenders[`${name}, as root in the image`] = () => rateIn({ image: 'debian', user: 'root' });
    }
    await fleet.run({ ...TRUE, image: 'debian' });
    return inTurns(rounds, contenders);
  },

  async sessions({ execfleet, bullmq, redisPid }, { rounds, scale }) {
    const layout = resolve('.cache/images/debian');
    if (!existsSync(layout)) return 'it needs the image that `npm run test:images` makes';
    const ours = await warmed(await execfleet({ images: { debian: { source: `oci:${layout}:latest` } } }));
    const homeMade = await warmed(await bullmq('bubblewrap'));
    const { client: remote } = await ours.overHttp();
    await ours.run({ ...TRUE, image: 'debian' });
    // The same warm-up as the home-made stack's.
    const first = await ours.client.openSession();
    await warmed({ run: (job) => runIn(first, job) }).finally(() => first.close());
    const timeOf = (run) => medianOf(200 * scale, () => millisecondsFor(run));
    return inTurns(rounds, {
      'open to first result, ms': () =>
        medianOf(100 * scale, () => toFirstResult(ours.client, { image: 'debian' }, TRUE)),
      async 'true in a session, ms'() {
        const session = await ours.client.openSession();
        return timeOf(() => runIn(session, TRUE)).finally(() => session.close());
      },
      'true in the home-made stack, ms': () => timeOf(() => homeMade.run(TRUE)),
      'echo through the gateway, ms': () => echoOf(remote, 200 * scale),
      '200 idle sessions': () => idleCostOf(ours.client, [ours.workerPid, redisPid], 20 * scale),
    });
  },

  async steps({ execfleet }, { rounds, scale }) {
    const fleet = await warmed(await execfleet());
    const files = await compiled(fleet.client);
    await casesAsSteps(fleet, files, 1);
    return inTurns(rounds, {
      'separate jobs': () => casesAsJobs(fleet, files, 10 * scale),
      'steps, 100 to a job': () => casesAsSteps(fleet, files, 10 * scale),
      'a round trip with an interactor, µs': () => roundTripUs(fleet),
    });
  },

  async queue({ execfleet, redisPid }, { rounds, scale }) {
    async function withSlots(slots) {
      const fleet = await execfleet();
      const { run, workerPid, notary } = await warmed(fleet, () => fleet.workerWithoutSandbox(slots));
      const pids = { Redis: redisPid, worker: workerPid, producer: process.pid, notary: notary.pid };
      return async () => {
        const before = Object.values(pids).map(cpuMsOf);
        const { jobs, rate } = await rateOver(10 * scale, 4 * slots, () => run(TRUE));
        const costs = Object.entries(pids).map(([name, pid], at) => [
          `${name}'s CPU ms a job`,
          (cpuMsOf(pid) - before[at]) / jobs,
        ]);
        return { 'jobs/s': rate, ...Object.fromEntries(costs), "jobs/s on Redis's one core": 1000 / costs[0][1] };
      };
    }
    return inTurns(rounds, { '10 slots': await withSlots(10), '100 slots': await withSlots(100) });
  },

  /** With no sandbox, which would hide what the queue costs. */
  async backlog({ execfleet }, { rounds, scale }) {
    async function behind(waiting) {
      const fleet = await execfleet();
      await (await fleet.workerWithoutSandbox(CONCURRENCY)).stop();
      await rateOver(Infinity, IN_FLIGHT, () => fleet.client.submit(TRUE), waiting);
      return async () => {
        const worker = await fleet.workerWithoutSandbox(CONCURRENCY);
        const depth = async () => (await fleet.client.status()).waiting;
        // One goes in for each that comes out.
        const results = fleet.client.results({ follow: true, since: new Date(Date.now() - 1000) });
        async function cycle() {
          const { value } = await results.next();
          if (!value.ok) throw new Error(`a job failed: ${JSON.stringify(value)}`);
          await fleet.client.submit(TRUE);
        }
        await rateOver(2, IN_FLIGHT, cycle);
        const { rate } = await rateOver(6 * scale, IN_FLIGHT, cycle);
        const left = await depth();
        await worker.stop();
        await results.return();
        await rateOver(Infinity, IN_FLIGHT, () => fleet.client.submit(TRUE), waiting - (await depth()));
        return { 'ms a job': 1000 / rate, 'waiting at the end': left };
      };
    }
    return inTurns(rounds, { shallow: await behind(1000), deep: await behind(Math.round(100_000 * scale)) });
  },

  async memory({ execfleet }, { scale }) {
    const { run, workerPid } = await warmed(await execfleet());
    const samples = [];
    for (let part = 0; part < 10; part++) {
      await rateOver(Infinity, IN_FLIGHT, () => run(TRUE), 10_000 * scale);
      samples.push(memoryOf(workerPid).now);
    }
    const { peak } = memoryOf(workerPid);
    await run({ argv: ['head', '-c', '1000000000', '/dev/zero'] });
    return {
      'after each tenth of the jobs': samples,
      'mean of the first half': [mean(samples.slice(0, 5))],
      'mean of the second half': [mean(samples.slice(5))],
      'peak over the jobs': [peak],
      'peak with 1 GB printed': [memoryOf(workerPid).peak],
    };
  },

  async scaling({ execfleet }, { rounds, scale }) {
    async function fleetOf(workers) {
      const fleet = await execfleet();
      for (let added = 0; added < workers; added++) await fleet.worker('--concurrency', '2');
      await warmed(fleet, null);
      return () => rateOf(fleet, 6 * scale, { argv: ['sleep', '0.1'] });
    }
    return inTurns(rounds, {
      '1 worker': await fleetOf(1),
      '2 workers': await fleetOf(2),
      '4 workers': await fleetOf(4),
    });
  },

  async command({ execfleet }, { rounds, scale }) {
    const { env } = await warmed(await execfleet());
    const timed = (...args) => millisecondsFor(() => execa(process.execPath, args, { env, stdin: 'ignore' }));
    return inTurns(Math.ceil(7 * scale) * rounds, {
      'execfleet run': () => timed(CLI, 'run', '--', '/bin/true'),
      'node -e 0': () => timed('-e', '0'),
    });
  },
};
