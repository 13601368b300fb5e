// Redis servers that a test can kill, freeze and restart, on loopback or in a network of the test's own.
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { execa } from 'execa';
import { Redis, type RedisOptions } from 'ioredis';
import { onTestFinished } from 'vitest';
import { temporaryDirectory } from '../host/temporary.ts';
import { aclFileText, asUser, PASSWORD, type RedisUser } from './acl.ts';

export const DURABLE = ['appendonly yes', 'appendfsync always'];

/** Below the range that the kernel hands out, so that it stays free while its server is down. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(10_000, 32_000);
    const server = createServer().listen(port, '127.0.0.1');
    const taken = await once(server, 'listening').then(() => false, Boolean);
    if (!taken) return once(server.close(), 'close').then(() => port);
  }
}

interface Options {
  tls?: { cert: string; key: string };
  sentinel?: boolean;
  dir?: string;
  /** In place of loopback: a network namespace, and the words that run a command in it. */
  host?: { address: string; enter: string[] };
}

/** Nobody gets in without a password, and each user has the rights of a shipped ACL file. */
export async function redisProcess(settings: string[] = [], more: Options = {}) {
  const {
    tls,
    sentinel,
    dir = temporaryDirectory(),
    host: { address, enter } = { address: '127.0.0.1', enter: [] },
  } = more;
  const port = await freePort();
  const file = join(dir, 'redis.conf');
  writeFileSync(
    join(dir, 'users.acl'),
    aclFileText(sentinel ? [] : undefined) + readFileSync('infra/redis/default.acl', 'utf8'),
  );
  const secure = tls && [`tls-cert-file ${tls.cert}`, `tls-key-file ${tls.key}`, `tls-ca-cert-file ${tls.cert}`];
  const lines = [
    ...[`bind ${address}`, `dir ${dir}`, `aclfile ${dir}/users.acl`],
    ...(secure
      ? ['port 0', `tls-port ${port}`, 'tls-replication yes', 'tls-cluster yes', ...secure]
      : [`port ${port}`]),
    ...(sentinel
      ? []
      : ['save ""', 'masteruser execfleet-admin', `masterauth ${PASSWORD}`, 'repl-diskless-sync-delay 0']),
    ...settings,
  ];
  writeFileSync(file, `${lines.join('\n')}\n`);

  let subprocess: ReturnType<typeof execa>;
  async function start() {
    const [program, ...args] = [...enter, process.env.PLAIN_REDIS_SERVER, file, ...(sentinel ? ['--sentinel'] : [])];
    subprocess = execa(program, args, { reject: false });
    await new Promise((resolve, reject) => {
      subprocess.stdout?.on('data', (text) => /Ready to accept|Sentinel ID is/.test(text) && resolve(undefined));
      void subprocess.then(({ stdout, stderr }) => reject(new Error(`Redis has ended: ${stdout}${stderr}`)));
    });
  }
  async function kill() {
    subprocess.kill('SIGKILL');
    await subprocess;
  }
  /** As if the kill had come while Redis was storing a script's writes, of which `command` is the first. */
  async function killInMidWrite(...command: string[]) {
    await kill();
    const manifest = readFileSync(join(dir, 'appendonlydir/appendonly.aof.manifest'), 'utf8');
    const last = join(dir, 'appendonlydir', manifest.match(/\S+incr\.aof/g).at(-1));
    const encoded = (words: string[]) =>
      `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join('')}`;
    // A kill really can cut a write short, at the end of a page.
    const stored = readFileSync(last);
    if (stored.length % 4096 !== 0 || stored.subarray(-6).toString() === 'EXEC\r\n')
      appendFileSync(last, `${encoded(['MULTI'])}${encoded(command)}*3\r\n$3\r\nSE`);
  }
  onTestFinished(kill);
  await start();

  const options: RedisOptions = {
    ...{ host: address, port, username: 'execfleet-admin', password: PASSWORD, maxRetriesPerRequest: null },
    retryStrategy: () => 50,
    tls: tls && { ca: readFileSync(tls.cert), cert: readFileSync(tls.cert), key: readFileSync(tls.key) },
  };
  const admin = new Redis(options).on('error', () => {});
  onTestFinished(() => admin.disconnect());
  return {
    ...{ address, port, dir, admin, start, kill, killInMidWrite },
    subprocess: () => subprocess,
    url: (user: RedisUser, through = port) => asUser(user, `redis://${address}:${through}`),
    freeze: () => subprocess.kill('SIGSTOP'),
    thaw: () => subprocess.kill('SIGCONT'),
  };
}

export type RedisProcess = Awaited<ReturnType<typeof redisProcess>>;
