// The processes of a fault run, and the ways to hurt them.
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { createKeys } from 'execfleet';
import { onTestFinished, vi } from 'vitest';
import { writeImage } from '../support/fixtures/images.ts';
import { commandLine } from '../support/fleet/cli.ts';
import { HOST_CAPABILITIES } from '../support/fleet/fleet.ts';
import { remoteFleet } from '../support/fleet/remote-fleet.ts';
import { witnessProcess } from '../support/fleet/witness.ts';
import { cgroupsOf, descendantsOf, type HostProcess, stillAlive } from '../support/host/host-traces.ts';
import { temporaryDirectory, temporaryFile } from '../support/host/temporary.ts';
import type { RedisUser } from '../support/redis/acl.ts';
import type { Store } from './blobs/store.ts';
import { followLines } from './growing-file.ts';
import { startReceiver } from './receiver.ts';
import type { FleetRedis } from './redis.ts';
import { startSite } from './site.ts';

export const BLOB_EXPIRY_MS = 2000;

export const CAPS = { fleet: 8, subject: 3, slots: 4 };
export const PRODUCERS = 3;
/** One for each worker. */
const ZONES = ['a', 'a', 'b'];

const NO_STORE = { EXECFLEET_BLOB_STORE: 'none' };

/** A sandbox is told when its lease ends by the worker's clock, so with that set ahead it never does. */
const NO_FENCING = `--import=data:text/javascript,${encodeURIComponent(
  'const real = process.hrtime.bigint; process.hrtime.bigint = () => real() + 3600n * 10n ** 9n;',
)}`;

export interface FleetOptions {
  redis: FleetRedis;
  store: Store;
  /** Which jobs the producers send, as a module under test/, and for how many subjects. */
  jobs?: string;
  subjects?: number;
  caps?: typeof CAPS;
  queue?: object;
  policy?: object;
  notaryFlags?: string[];
  /** Is given the state directory before any process has started. */
  prepare?(dir: string): void;
  fencing?: boolean;
}

export async function startFleet(options: FleetOptions) {
  const { redis, store, jobs = 'faults/jobs.mjs', subjects = PRODUCERS, caps = CAPS, fencing = true } = options;
  const [receiver, site] = await Promise.all([startReceiver(), startSite()]);
  // For every client in this process, and every process that it starts.
  for (const [name, value] of Object.entries(store.settings)) vi.stubEnv(name, value);
  const room = { max_bytes: '80m', max_result_bytes: '24m' };
  const queue = { max_running: caps.fleet, max_running_per_subject: caps.subject, ...room, ...options.queue };
  const image = writeImage(temporaryDirectory());
  const { host, client, tokenFor, dir } = await remoteFleet(redis.directUrl, {
    ...site.policy,
    queue,
    ...options.policy,
    images: { small: { source: image.source, root: true } },
    callbacks: { hosts: [receiver.entry], timeout: '2s' },
    blobs: { expiry: `${BLOB_EXPIRY_MS}ms` },
    workspaces: { snapshot_when_idle: '1s' },
    tools: { exec: { profile: 'destructive' } },
  });
  const directory = host.path;
  execFileSync('cc', ['-O1', '-static', '-o', `${directory}/mark`, 'test/faults/mark.c']);
  // Jobs in sessions take no slot, so they have locks of their own.
  mkdirSync(`${directory}/sessions`);
  symlinkSync('../marks', `${directory}/sessions/marks`);
  for (const name of ['locks', 'marks', 'seen', 'sessions/locks', 'sessions/seen']) {
    writeFileSync(`${directory}/${name}`, '');
    chmodSync(`${directory}/${name}`, 0o666);
  }
  const linesOf = (file: string) => followLines(file)();
  options.prepare?.(dir);

  const { worker, cli, gateway, notary } = commandLine(dir, {
    EXECFLEET_REDIS_URL: redis.url('worker'),
    EXECFLEET_POLICY: host.policyFile,
    ...site.env,
    ...(!fencing && { NODE_OPTIONS: NO_FENCING }),
  });
  // Each node has a job uid of its own, which owns its workspaces, and by which a job can tell where it is.
  const workers: ReturnType<typeof worker>[] = [];
  const everStarted: typeof workers = [];
  const everSeen: HostProcess[] = [];
  /** A worker takes the first node that is free, which is that of the worker that it replaces. */
  function startWorker(index: number) {
    const flags = ['--lease', '2s', '--drain', '0', '--concurrency', caps.slots, '--job-uid', 60_000 + index];
    const labels = ['--label', `zone=${ZONES[index]}`, '--label', `index=${index}`];
    // The cache is small, so that it is soon full.
    workers[index] = worker(...flags.map(String), ...labels, '--blob-cache', '2m');
    everStarted.push(workers[index]);
    return workers[index];
  }
  async function signalWorker(index: number, signal: NodeJS.Signals) {
    const { subprocess } = await workers[index];
    if (subprocess.exitCode === null && subprocess.signalCode === null) everSeen.push(...descendantsOf(subprocess.pid));
    subprocess.kill(signal);
    if (signal === 'SIGKILL' || signal === 'SIGTERM') await subprocess;
  }
  const signedInAs = (user: RedisUser) => ['--redis-url', redis.url(user)];
  createKeys(`${dir}/notary`, 'notary');
  const witness = await witnessProcess('witness.example/faults', (await cli(['audit', 'verifier-key'])).stdout);
  const witnessed = ['--witnesses', temporaryFile('witnesses', witness.line)];
  const sealingFlags = [
    ...signedInAs('notary'),
    ...witnessed,
    '--audit-tail',
    '64k',
    '--provenance-log',
    `${dir}/provenance`,
  ];
  const startNotary = (flags = options.notaryFlags ?? []) => notary(...sealingFlags, ...flags);
  let [sealing, plainGateway, storeGateway] = await Promise.all([
    startNotary(),
    // Without a store, the noisy tenant's bytes go to Redis, where they can do the most harm.
    gateway(...signedInAs('producer'), '--blob-store', 'none'),
    gateway(...signedInAs('producer'), '--dialect', 'e2b'),
    ...ZONES.map((_, index) => startWorker(index)),
  ]);

  const { url } = plainGateway;
  const notaryLogs: string[] = [];
  let allowance = 0;
  const logs = Array.from({ length: PRODUCERS }, (_, index) => `${dir}/producer-${index}.log`);
  const grants = { capabilities: [...HOST_CAPABILITIES, 'HttpGet'] };
  const tokens = await Promise.all(Array.from({ length: subjects }, (_, at) => tokenFor(`subject-${at}`, grants)));
  let failWith: (error: Error) => void;
  const producerFailed = new Promise((_, reject) => {
    failWith = reject;
  });
  producerFailed.catch(() => {});
  function startProducer(index: number) {
    writeFileSync(logs[index], '', { flag: 'a' });
    const orders = JSON.stringify({
      jobs,
      directory,
      log: logs[index],
      index,
      producers: PRODUCERS,
      tokens,
      site: site.url,
    });
    const way = index === 0 ? { EXECFLEET_URL: url } : { EXECFLEET_REDIS_URL: redis.url('producer') };
    const env = { ...way, ...NO_STORE, EXECFLEET_TOKEN: tokens[index] };
    const subprocess = execa(process.execPath, ['test/faults/producer.mjs', orders], { env, reject: false });
    onTestFinished(() => void subprocess.kill('SIGKILL'));
    void subprocess.then(({ exitCode, stderr }) => exitCode && failWith(new Error(stderr)));
    subprocess.stdin.write(`${allowance}\n`);
    return subprocess;
  }
  const producers = logs.map((_, index) => startProducer(index));

  return {
    ...{ directory, dir, image, url, tokenFor, client, cli, redis, store, receiver, site, witness },
    ...{ zones: ZONES, caps, subjects, startWorker, signalWorker, producerFailed },
    waysToStore: { direct: { redisUrl: redis.url('producer'), dir }, gateway: { url: storeGateway.url } },
    marks: followLines(`${directory}/marks`),
    accepted: () => logs.flatMap(linesOf).filter(({ id }) => id),
    /** The processes that are running now, by name. */
    async processes() {
      const others = { notary: sealing, gateway: plainGateway, 'gateway with a store': storeGateway };
      const started = {
        ...others,
        ...Object.fromEntries((await Promise.all(workers)).map((each, at) => [`worker ${at}`, each])),
      };
      return {
        ...started,
        ...Object.fromEntries(producers.map((subprocess, at) => [`producer ${at}`, { subprocess }])),
      };
    },
    allow(count: number) {
      allowance = count;
      for (const { stdin } of producers) stdin.write(`${count}\n`);
    },
    async restartProducer(index: number) {
      producers[index].kill('SIGKILL');
      const { exitCode, stderr } = await producers[index];
      if (exitCode) throw new Error(stderr);
      producers[index] = startProducer(index);
    },
    async restartNotary(flags?: string[]) {
      sealing.subprocess.kill('SIGKILL');
      notaryLogs.push((await sealing.subprocess).stderr);
      sealing = await startNotary(flags);
    },
    /** Each checkpoint that any of the notaries signed is checked against the whole log, which the witness must cosign. */
    async verifyLog() {
      await client.checkpoint();
      const verify = async (...flags: string[]) =>
        JSON.parse((await cli(['audit', 'verify', '--json', ...flags])).stdout);
      const verdicts = [
        await verify(...witnessed),
        await verify('--archive', '--checkpoint', `${dir}/notary/checkpoints`),
      ];
      sealing.subprocess.kill('SIGTERM');
      notaryLogs.push((await sealing.subprocess).stderr);
      const witnessConflicts = notaryLogs.flatMap((log) => log.match(/.*WITNESS CONFLICT.*/g) ?? []);
      return { verdicts, witnessConflicts, provenance: linesOf(`${dir}/provenance`) };
    },
    async finishProducers() {
      for (const { stdin } of producers) stdin.end();
      for (const { exitCode, stderr } of await Promise.all(producers)) if (exitCode !== 0) throw new Error(stderr);
    },
    stopWorkers: () => Promise.all(workers.map((_, index) => signalWorker(index, 'SIGTERM'))),
    async traces() {
      const cgroups = (await Promise.all(everStarted)).flatMap(({ subprocess }) => cgroupsOf(subprocess.pid));
      const drafts = readdirSync(`${dir}/images/drafts`).map((name) => `the draft of an image, ${name}`);
      const workspaces = readdirSync(`${dir}/nodes`).flatMap((node) =>
        readdirSync(`${dir}/nodes/${node}/workspaces`).map((name) => `the files of a workspace, ${name}`),
      );
      const processes = stillAlive(everSeen).map(({ pid, name }) => `process ${pid} ${name}`);
      return [...processes, ...cgroups, ...drafts, ...workspaces];
    },
  };
}

export type Fleet = Awaited<ReturnType<typeof startFleet>>;
