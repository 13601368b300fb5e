// Seals a backlog of events from a real Redis with `execfleet notary`, verifies them, and fetches receipts.
// Usage: node audit.mjs [EVENTS]
import { createHash, randomInt, randomUUID } from 'node:crypto';
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import canonicalize from 'canonicalize';
import { execa } from 'execa';
import { connect, createKeys, issueToken, verifyReceipt } from 'execfleet';
import { startLocalFleet } from 'execfleet/local';
import { Redis } from 'ioredis';

const EVENTS = Number(process.argv[2] ?? 1_000_000);
const RECEIPTS = 50;
const PREFIX = 'execfleet:{default}:';
const REPORT_PEAK = `--import=data:text/javascript,process.on('exit',()=>console.error('peak',process.resourceUsage().maxRSS))`;

const dir = mkdtempSync(join(tmpdir(), 'execfleet-bench-'));
const redisUrl = `unix://${dir}/redis.sock`;
const cli = (args, options) =>
  execa(process.execPath, [REPORT_PEAK, 'dist/cli.js', ...args], { env: { EXECFLEET_DIR: dir }, ...options });
const peakOf = ({ stderr }) => Math.round((Number(/^peak (\d+)$/m.exec(stderr)[1]) * 1024) / 1e6);
const printed = (stream, pattern) =>
  new Promise((resolve) => stream.on('data', (text) => pattern.test(text) && resolve(pattern.exec(text))));

async function eventsOfOneJob() {
  const fleet = await startLocalFleet();
  const { id } = await fleet.run({ shell: 'cd /tmp && python3 -c "print(6 * 7)" | tail -n 20', env: { CI: '1' } });
  const events = [];
  for await (const event of fleet.audit({ jobId: id })) events.push(canonicalize(event));
  await fleet.close();
  return events;
}

/** Copies of a real job's events, with the ids, digests and times that differ between jobs made to differ. */
async function fill(redis, templates) {
  const [ids, began] = [[], Date.now() - EVENTS];
  let bytes = 0;
  for (let seq = 1; seq <= EVENTS; ) {
    const batch = redis.pipeline();
    for (const end = Math.min(seq + 3000, EVENTS + 1); seq < end; seq++) {
      if (seq % 3 === 1) ids.push(randomUUID());
      const event = templates[(seq - 1) % 3]
        .replace(/(?<="jobId":")[^"]+/, ids.at(-1))
        .replace(/(?<="(job|result)Sha256":")\w+/g, (_, of) =>
          createHash('sha256')
            .update(of + ids.at(-1))
            .digest('hex'),
        )
        .replace(/"seq":\d+,"time":"[^"]+/, `"seq":${seq},"time":"${new Date(began + seq).toISOString()}`);
      bytes += event.length;
      batch.xadd(`${PREFIX}audit`, `${seq}-0`, 'event', event);
    }
    await batch.exec();
  }
  await redis.hset(`${PREFIX}state`, 'auditSeq', EVENTS, 'auditBytes', bytes);
  return { ids, bytes };
}

async function timed(name, work) {
  const began = performance.now();
  const { peak } = await work();
  const seconds = (performance.now() - began) / 1000;
  return { name, seconds: Number(seconds.toFixed(1)), eventsPerSecond: Math.round(EVENTS / seconds), peak };
}

async function verify(...args) {
  const ended = await cli(['audit', 'verify', '--json', ...args]);
  if (JSON.parse(ended.stdout).sealed !== EVENTS) throw new Error(ended.stdout);
  return { peak: peakOf(ended) };
}

const server = execa('redis-server', ['--port', '0', '--unixsocket', `${dir}/redis.sock`, '--save', '', '--dir', dir], {
  reject: false,
});
let notary;
try {
  await printed(server.stdout, /ready to accept/i);
  const redis = new Redis(`${dir}/redis.sock`);
  const { ids, bytes } = await fill(redis, await eventsOfOneJob());
  const token = await issueToken(createKeys(`${dir}/keys`).signingKey, { subject: 'bench', roles: ['auditor'] });

  let notaryUrl;
  const signedAt = new Map();
  const sealing = await timed('seal', async () => {
    notary = cli(['notary', '--redis-url', redisUrl, '--port', '0']);
    [notaryUrl] = await printed(notary.stderr, /http:[/\d.:]+/);
    for (let size = 0; size < EVENTS; await delay(20)) {
      size = Number(await redis.hget(`${PREFIX}notary`, 'size'));
      if (!signedAt.has(size)) signedAt.set(size, performance.now());
    }
    return {};
  });

  const client = await connect({ redisUrl, notaryUrl, token });
  // The first request of a process loads Node's HTTP client, which is no part of a receipt.
  await fetch(`${notaryUrl}/v1/archive/checkpoint`, { headers: { authorization: `Bearer ${token}` } });
  const receiptMs = [];
  let receipt;
  for (let count = 0; count < RECEIPTS; count++) {
    const began = performance.now();
    receipt = await client.receipt(ids[randomInt(ids.length - 1)]);
    verifyReceipt(receipt, `${dir}/notary/notary.pub`);
    receiptMs.push(Math.round(performance.now() - began));
  }
  writeFileSync(`${dir}/checkpoint`, await client.checkpoint());
  await client.close();
  const leftInRedis = await redis.xlen(`${PREFIX}audit`);
  redis.disconnect();
  notary.kill();
  sealing.peak = peakOf(await notary);

  await cli(['audit', 'export'], { stdout: { file: `${dir}/export` }, buffer: { stdout: false } });
  const rows = [
    sealing,
    await timed('verify the archive', () => verify('--archive')),
    await timed('verify an export', () => verify('--checkpoint', `${dir}/checkpoint`, `${dir}/export`)),
  ];
  console.table(Object.fromEntries(rows.map(({ name, peak, ...row }) => [name, { ...row, peakMB: peak }])));

  const files = readdirSync(`${dir}/notary`, { recursive: true }).map((name) => statSync(`${dir}/notary/${name}`).size);
  receiptMs.sort((one, other) => one - other);
  console.log({
    events: EVENTS,
    bytesPerEvent: Math.round(bytes / EVENTS),
    archiveBytesPerEvent: Math.round(files.reduce((sum, size) => sum + size) / EVENTS),
    leftInRedis,
    longestBetweenCheckpointsMs: Math.round(
      Math.max(...[...signedAt.values()].map((at, index, all) => at - (all[index - 1] ?? at))),
    ),
    receipt: { bytes: JSON.stringify(receipt).length, medianMs: receiptMs[RECEIPTS / 2], slowestMs: receiptMs.at(-1) },
  });
} finally {
  notary?.kill();
  server.kill();
  await server;
  rmSync(dir, { recursive: true, force: true });
}
