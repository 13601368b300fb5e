// One Redis, and the contenders that are set up on it.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Queue, QueueEvents } from 'bullmq';
import { connect, createKeys, issueToken } from 'execfleet';
import { Redis } from 'ioredis';
import { CONCURRENCY, startCommand, startProcess } from './support.mjs';

const POLICY = {
  commands: [{ name: '*', capabilities: [] }],
  ceilings: { timeoutMs: '10m' },
  queue: { max_waiting: 1_000_000, max_waiting_per_subject: 1_000_000 },
};

export const CAPABILITIES = ['ShellExecute', 'PythonExec', 'FilesystemRead', 'FilesystemWrite', 'FilesystemDelete'];

async function runOk(client, job, options) {
  const result = await client.run(job, options);
  if (!result.ok) throw new Error(`a job failed: ${JSON.stringify(result)}`);
}

export async function openStage({ measuresFloor = false } = {}) {
  const root = mkdtempSync(join(tmpdir(), 'execfleet-bench-'));
  const path = `${root}/redis.sock`;
  const settings = ['--port', '0', '--unixsocket', path, '--dir', root, '--save', '', '--appendonly', 'yes'];
  const server = await startProcess(['redis-server', ...settings], /ready to accept/i);
  const redis = new Redis({ path });

  /** A fleet with its notary. `worker` adds a worker. */
  async function execfleet(morePolicy = {}) {
    const dir = mkdtempSync(`${root}/fleet-`);
    const namespace = dir.slice(-6);
    writeFileSync(`${dir}/policy.yaml`, JSON.stringify({ ...POLICY, ...morePolicy }));
    const { signingKey } = createKeys(`${dir}/keys`);
    const tokenFor = (request) => issueToken(signingKey, { namespace, ttl: '1d', ...request });
    const token = await tokenFor({ subject: 'bench', capabilities: CAPABILITIES });
    const env = {
      ...{ EXECFLEET_DIR: dir, EXECFLEET_REDIS_URL: `unix://${path}`, EXECFLEET_NAMESPACE: namespace },
      ...{ EXECFLEET_POLICY: `${dir}/policy.yaml`, EXECFLEET_TOKEN: token },
    };
    const processes = [await startCommand(['notary', '--port', '0'], /notary ready/, env)];
    const client = await connect({ dir, redisUrl: env.EXECFLEET_REDIS_URL, namespace, token });
    const clients = [client];
    const keep = (started) => started.then((running) => processes.push(running) && running);
    return {
      ...{ client, env, tokenFor, notary: processes[0] },
      worker: (...flags) => keep(startCommand(['worker', ...flags], /worker ready/, env)),
      /** Starts a gateway, and resolves to a contender that goes through it. */
      async overHttp() {
        const { log } = await keep(startCommand(['gateway', '--port', '0'], /gateway ready/, env));
        const remote = await connect({ url: /http:[/\d.:]+/.exec(log)[0], token });
        clients.push(remote);
        return { client: remote, run: (job) => runOk(remote, job) };
      },
      workerWithoutSandbox: (slots) =>
        keep(startProcess([process.execPath, '.cache/bench/inside.mjs', 'worker', String(slots)], /worker ready/, env)),
      run: (job, options) => runOk(client, job, options),
      async close() {
        await Promise.all([...clients.map((each) => each.close()), ...processes.map(({ stop }) => stop())]);
      },
    };
  }

  /** Takes the place of a fleet's producer and worker. Its notary stays. */
  async function floor(morePolicy) {
    const producer = await import('../../.cache/bench/floor-producer.mjs');
    const fleet = await execfleet(morePolicy);
    const { EXECFLEET_NAMESPACE: namespace, EXECFLEET_TOKEN: token } = fleet.env;
    let [client, worker] = [];
    async function startWorker(slots, ...flags) {
      const command = [process.execPath, '.cache/bench/floor-worker.mjs', String(slots), ...flags];
      worker = await startProcess(command, /worker ready/, fleet.env);
      client = await producer.connect({ path, namespace, slots });
      void worker.ended.then((log) => client.fail(new Error(`the floor's worker has ended: ${log}`)));
      return worker;
    }
    return {
      ...{ tokenFor: fleet.tokenFor, notary: fleet.notary },
      worker: () => startWorker(CONCURRENCY),
      workerWithoutSandbox: (slots) => startWorker(slots, 'stub'),
      run: (job, options = { token }) => runOk(client, job, options),
      // A notary that had stopped sealing would only improve the figures.
      check: () => fleet.client.checkpoint(),
      close: () => Promise.all([client?.close(), worker?.stop(), fleet.close()]),
    };
  }

  async function bullmq(name) {
    const worker = await startProcess([process.execPath, 'test/bench/rivals.mjs', name, path], /worker ready/);
    const options = { connection: { path } };
    const [queue, events] = [new Queue(name, options), new QueueEvents(name, options)];
    await events.setMaxListeners(0).waitUntilReady();
    queue.setMaxListeners(0);
    return {
      async run({ argv }) {
        const job = await queue.add('exec', { argv }, { removeOnComplete: { age: 86_400 } });
        const result = await job.waitUntilFinished(events);
        if (result.exitCode !== 0) throw new Error(`a job failed: ${JSON.stringify(result)}`);
      },
      close: () => Promise.all([queue.close(), events.close(), worker.stop()]),
    };
  }

  /** Runs `use` with an empty Redis, and closes what it has opened. */
  async function fresh(use) {
    const opened = [];
    const kept =
      (open) =>
      (...args) =>
        open(...args).then((contender) => opened.push(contender) && contender);
    try {
      const ours = kept(measuresFloor ? floor : execfleet);
      const measured = await use({ execfleet: ours, bullmq: kept(bullmq), redis, redisPid: server.pid, root });
      await Promise.all(opened.map(({ check }) => check?.()));
      return measured;
    } finally {
      await Promise.all(opened.map(({ close }) => close()));
      await redis.pipeline().flushall().config('SET', 'appendfsync', 'everysec').exec();
    }
  }

  async function close() {
    redis.disconnect();
    await server.stop();
    rmSync(root, { recursive: true });
  }
  return { fresh, close, redisVersion: /redis_version:(\S+)/.exec(await redis.info('server'))[1] };
}
