// A download through a tunnel, and the same one inspected. The figures are in docs/internals/performance.md.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startLocalFleet } from 'execfleet/local';
import { memoryOf, quantile, startCommand } from './support.mjs';

const MIB = 2 ** 20;
const [ROUNDS, SIZE_MIB, LONG_MIB, SMALL_REQUESTS] = [5, 512, 4096, 500];

const SERVER = `
const piece = require('crypto').randomBytes(${MIB});
const tls = { cert: require('fs').readFileSync('cert.pem'), key: require('fs').readFileSync('key.pem') };
const serve = () => require('https').createServer(tls, async ({ url }, response) => {
  const count = parseInt(url.slice(1));
  response.setHeader('content-length', count * piece.length);
  for (let at = 0; at < count; at++) if (!response.write(piece)) await require('events').once(response, 'drain');
  response.end();
}).listen(0, '127.0.0.1');
const servers = [serve(), serve()];
servers[1].on('listening', () => console.log(servers.map((server) => server.address().port).join()));`;

const cwd = mkdtempSync(join(tmpdir(), 'execfleet-bench-'));
const request =
  'req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem';
execFileSync('openssl', request.split(' '), { cwd, stdio: 'ignore' });
writeFileSync(join(cwd, 'secret'), 'a-secret-of-forty-characters-0123456789a');
const server = spawn(process.execPath, ['--input-type=commonjs', '-e', SERVER], { cwd });
const [tunnelled, inspected] = String(await once(server.stdout, 'data'))
  .trim()
  .split(',')
  .map((port) => `127.0.0.1:${port}`);

const policy = {
  commands: [{ name: '*', capabilities: [] }],
  hosts: [tunnelled, inspected],
  inspect_tls: [inspected],
  secrets: { key: { file: join(cwd, 'secret'), inject: { host: inspected, header: 'X-Key' } } },
};
const fleet = await startLocalFleet({ policy, concurrency: 0, logLevel: 'silent' });
const worker = await startCommand(['worker', '--dir', fleet.dir, '--allow-missing', 'cgroup'], /worker ready/, {
  NODE_EXTRA_CA_CERTS: join(cwd, 'cert.pem'),
});

async function seconds({ host, secrets }, path) {
  const argv = ['curl', '-sSf', '-o', '/dev/null', '-w', '%{time_total}\n', `https://${host}/${path}`];
  const { ok, stdout, stderr } = await fleet.run({ argv, secrets, limits: { timeoutMs: '5m', cpus: 2 } });
  if (!ok) throw new Error(stderr);
  return stdout.trim().split('\n').map(Number);
}

const WAYS = {
  tunnelled: { host: tunnelled },
  inspected: { host: inspected },
  'inspected, with a secret': { host: inspected, secrets: { KEY: 'key' } },
};

try {
  const rates = Object.fromEntries(Object.keys(WAYS).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++)
    for (const [name, way] of Object.entries(WAYS)) rates[name].push(SIZE_MIB / (await seconds(way, SIZE_MIB))[0]);
  for (const [name, way] of Object.entries(WAYS)) {
    const ratio = quantile(
      rates[name].map((rate, round) => rate / rates.tunnelled[round]),
      0.5,
    );
    const small = quantile(await seconds(way, `0?[1-${SMALL_REQUESTS}]`), 0.5);
    console.log(
      `${name}: ${quantile(rates[name], 0.5).toFixed(0)} MiB/s (${ratio.toFixed(2)}), ${(small * 1000).toFixed(2)} ms a small request`,
    );
  }
  const samples = [];
  const sampler = setInterval(() => samples.push(memoryOf(worker.pid).now), 100);
  await seconds(WAYS.inspected, LONG_MIB);
  clearInterval(sampler);
  const quarters = [0, 1, 2, 3].map((at) => samples.slice((at * samples.length) / 4, ((at + 1) * samples.length) / 4));
  console.log(
    `the worker's memory in each quarter of ${LONG_MIB} MiB, at most: ${quarters.map((some) => `${Math.max(...some).toFixed(0)} MB`).join(', ')}`,
  );
} finally {
  await worker.stop();
  server.kill();
  await fleet.close();
  rmSync(cwd, { recursive: true });
}
