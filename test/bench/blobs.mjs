// The figures on blobs and snapshots in docs/internals/performance.md. Name trials to run only those.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname } from 'node:path';
import { connect } from 'execfleet';
import { startLocalFleet } from 'execfleet/local';
import { Redis } from 'ioredis';
import { memoryOf, quantile, startCommand } from './support.mjs';

const MB = 1e6;
const policy = {
  commands: [{ name: '*', capabilities: [] }],
  workspaces: { quota: '4g', max_per_subject: 100 },
  ceilings: { timeoutMs: 600_000, fileBytes: '4g' },
  tools: { exec: { enable_deny_patterns: false } },
};

const local = mkdtempSync(`${tmpdir()}/execfleet-bench-`);
const fleet = await startLocalFleet({ policy, concurrency: 0, blobStore: process.env.EXECFLEET_BLOB_STORE });
const worker = await startCommand(['worker', '--dir', fleet.dir], /worker ready/);
const gateway = await startCommand(['gateway', '--dir', fleet.dir, '--port', '0'], /gateway ready/);
const url = /http:[/\d.:]+/.exec(gateway.log)?.[0];
const remote = await connect({ url, token: fleet.token });

function write(path, data) {
  mkdirSync(dirname(`${local}/${path}`), { recursive: true });
  writeFileSync(`${local}/${path}`, data);
}

async function timed(label, work) {
  const began = performance.now();
  const value = await work();
  console.log(`${label}: ${((performance.now() - began) / 1000).toFixed(2)} s`);
  return value;
}

async function succeeded(job, client = fleet) {
  const result = await client.run(job);
  if (!result.ok) throw new Error(`${result.outcome}: ${result.error?.message ?? result.stderr}`);
  return result;
}

/** The jobs take turns, so that a busy moment costs them all the same. */
async function compareLatency(jobs) {
  const times = Object.entries(jobs).map(([label, job]) => ({ label, job, ms: [] }));
  for (let round = 0; round < 101; round++) {
    for (const { job, ms } of times) {
      const began = performance.now();
      await succeeded(job);
      ms.push(performance.now() - began);
    }
  }
  for (const { label, ms } of times) console.log(`${label}: median ${quantile(ms, 0.5).toFixed(1)} ms`);
}

async function commandWithPeak(args) {
  const { pid, ended } = await startCommand([...args, '--dir', fleet.dir, '--url', url]);
  let peak = 0;
  const watch = setInterval(() => {
    try {
      peak = memoryOf(pid).peak;
    } catch {
      // It has just ended.
    }
  }, 20);
  await timed(args.slice(0, 2).join(' '), () => ended);
  clearInterval(watch);
  return Math.round(peak);
}

function forkEightWays(label, id) {
  const forks = Array.from({ length: 8 }, (_, number) => fleet.workspace(`fork-${number}`));
  return timed(label, () => Promise.all(forks.map((fork) => fork.restore(id)))).then(() =>
    Promise.all(forks.map((fork) => fork.delete())),
  );
}

const TRIALS = {
  async large() {
    for (let piece = 0; piece < 32; piece++) appendFileSync(`${local}/large`, randomBytes(64 * 2 ** 20));
    const blob = `sha256:${String(execFileSync('sha256sum', [`${local}/large`])).slice(0, 64)}`;
    const put = await commandWithPeak(['blob', 'put', `${local}/large`]);
    const job = {
      shell: 'echo >> in',
      files: { in: { blob } },
      workspace: 'large',
      collect: ['in'],
      collectTo: 'blobs',
    };
    const limits = { timeoutMs: 600_000, fileBytes: '4g' };
    const { files } = await timed('into a job and out again', () => succeeded({ ...job, limits }, remote));
    const get = await commandWithPeak(['blob', 'get', files.in.blob, `${local}/back`]);
    execFileSync('cmp', ['--bytes=2G', `${local}/large`, `${local}/back`]);
    const [inGateway, inWorker] = [gateway, worker].map(({ pid }) => Math.round(memoryOf(pid).peak));
    console.log(`2 GiB, peak MB: put ${put}, get ${get}, gateway ${inGateway}, worker ${inWorker}`);
    await Promise.all([fleet.workspace('large').delete(), fleet.blobs.delete(blob), fleet.blobs.delete(files.in)]);
  },

  async cached() {
    for (let file = 0; file < 1000; file++) write(`cached/${file % 10}/${file}`, randomBytes(0.1 * MB));
    const files = { data: await fleet.blobs.putTree(`${local}/cached`) };
    await compareLatency({ 'no tree': { argv: ['true'] }, 'a cached tree of 100 MB': { argv: ['true'], files } });
    const { usage } = await succeeded({ shell: 'cat data/*/* > /dev/null', files, limits: { memoryBytes: '32m' } });
    console.log(`the peak memory of a job that reads all of it: ${(usage.peakMemoryBytes / MB).toFixed(1)} MB`);
  },

  async grading() {
    const redis = new Redis(fleet.redisUrl.slice('unix://'.length));
    async function throughRedis(label, count, files) {
      const received = async () => Number(/total_net_input_bytes:(\d+)/.exec(await redis.info('stats'))[1]);
      const sent = async () => Number(/total_net_output_bytes:(\d+)/.exec(await redis.info('stats'))[1]);
      const before = [await received(), await sent()];
      const jobs = Array.from({ length: count }, (_, number) => ({ argv: ['cat'], stdin: `${number}`, files }));
      await timed(label, async () => {
        for await (const { ok } of fleet.runMany(jobs)) if (!ok) throw new Error('a case failed');
      });
      const [into, out] = [(await received()) - before[0], (await sent()) - before[1]];
      console.log(`  ${(into / MB).toFixed(2)} MB into Redis, and ${(out / MB).toFixed(2)} MB out`);
    }
    const binary = randomBytes(2.2 * MB);
    const cases = Array.from({ length: 100 }, (_, number) => [`tests/${number}`, randomBytes(0.23 * MB)]);
    for (const [path, data] of cases) write(path, data);
    await throughRedis('100 cases of one binary, inline', 100, { main: binary });
    await throughRedis('100 cases of one binary, as a blob', 100, { main: await fleet.blobs.put(binary) });
    await throughRedis('20 submissions with one test set, inline', 20, Object.fromEntries(cases));
    const tests = await fleet.blobs.putTree(`${local}/tests`);
    await throughRedis('20 submissions with one test set, as a tree', 20, { tests });
    redis.disconnect();
  },

  async fork() {
    const workspace = fleet.workspace('plain');
    await succeeded({ shell: 'for n in $(seq 200); do head -c 1000000 /dev/urandom > $n; done', workspace: 'plain' });
    const id = await timed('a snapshot of 200 MB in 200 files', () => workspace.snapshot());
    await forkEightWays('eight forks, with nothing cached', id);
    await forkEightWays('eight more', id);
  },

  async packages() {
    mkdirSync(`${local}/packages`);
    let room = 200 * MB;
    for (const line of String(execFileSync('sh', ['-c', 'du -sb node_modules/*']))
      .trim()
      .split('\n')) {
      const [bytes, path] = line.split('\t');
      if (bytes > room) continue;
      room -= bytes;
      execFileSync('cp', ['-a', path, `${local}/packages`]);
    }
    const workspace = fleet.workspace('packages');
    const { files, bytes } = await workspace.upload(`${local}/packages`);
    const id = await timed(`a snapshot of ${Math.round(bytes / MB)} MB in ${files} files`, () => workspace.snapshot());
    await forkEightWays('eight forks, with nothing cached', id);
    await forkEightWays('eight more', id);
  },

  async repository() {
    for (let file = 0; file < 20_000; file++) {
      const text = randomBytes(file % 50 === 0 ? 100_000 : 1700).toString('hex');
      write(`repository/${file % 40}/${file % 1000}/${file}`, text);
      if (file % 500 === 0) symlinkSync(`${file % 40}/${file % 1000}/${file}`, `${local}/repository/link-${file}`);
    }
    const commit =
      'git init -q; git add .; git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm All; git gc -q';
    execFileSync('sh', ['-ec', commit], { cwd: `${local}/repository` });
    const workspace = remote.workspace('repository');
    const { files, bytes } = await timed('upload', () => workspace.upload(`${local}/repository`));
    console.log(`  ${files} files, ${Math.round(bytes / MB)} MB`);
    await timed('list', () => workspace.list('.', { recursive: true }));
    await timed('download', () => workspace.download('.', `${local}/downloaded`));
    const changes = String(execFileSync('git', ['status', '--short'], { cwd: `${local}/downloaded` }));
    if (changes + (await succeeded({ argv: ['git', 'status', '--short'], workspace: 'repository' })).stdout)
      throw new Error('git status is not clean');
    await timed('a snapshot', () => workspace.snapshot());
    await workspace.write('0/0/0', 'changed');
    const { stored } = await timed('another, after one change', () =>
      workspace.run({ operation: { kind: 'snapshot' } }),
    );
    console.log(`  ${Math.round(stored.storedBytes / 1000)} kB were new`);
    await forkEightWays('eight forks, with nothing cached', stored.tree);
    await forkEightWays('eight more', stored.tree);
    await workspace.write('0/0/0', 'changed again');
    await forkEightWays('eight forks of a later snapshot', await workspace.snapshot());
    await compareLatency({
      '`true` in an empty workspace': { argv: ['true'], workspace: 'empty' },
      '`true` in the repository': { argv: ['true'], workspace: 'repository' },
    });
  },

  async entries() {
    for (let file = 0; file < 500_000; file++) write(`entries/${file % 1000}/${file}`, `${file}`);
    const data = await timed('storing a tree of 500,000 files', () => remote.blobs.putTree(`${local}/entries`));
    const job = { shell: 'test "$(find data -type f | wc -l)" = 500000', files: { data } };
    await timed('its first job', () => succeeded(job));
    console.log(`the worker's peak: ${Math.round(memoryOf(worker.pid).peak)} MB`);
  },
};

try {
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(TRIALS)) {
    console.log(`\n# ${name}`);
    await TRIALS[name]();
  }
} finally {
  await Promise.all([remote.close(), gateway.stop(), worker.stop()]);
  await fleet.close();
  rmSync(local, { recursive: true });
}
