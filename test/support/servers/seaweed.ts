// A real S3 server that a test can kill, freeze and restart, on loopback only.
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AwsClient } from 'aws4fetch';
import { execa } from 'execa';
import { expect, onTestFinished } from 'vitest';
import { temporaryDirectory } from '../host/temporary.ts';
import { freePort } from '../redis/redis-process.ts';

/** `npm run test:s3` and `npm run test:faults` fetch the program, and name it here. */
export const { SEAWEEDFS } = process.env;

export async function seaweed() {
  if (!SEAWEEDFS) throw new Error('SEAWEEDFS must name the program `weed`; `npm run test:s3` does that');
  const dir = temporaryDirectory();
  const [accessKeyId, secretAccessKey] = ['tester', randomBytes(16).toString('hex')];
  const credentials = [{ accessKey: accessKeyId, secretKey: secretAccessKey }];
  const identities = [{ name: 'tester', credentials, actions: ['Admin', 'Read', 'Write', 'List'] }];
  writeFileSync(join(dir, 's3.json'), JSON.stringify({ identities }));
  const ports = new Set<number>();
  while (ports.size < 8) ports.add(await freePort());
  const names = ['s3', 'master', 'volume', 'filer'].flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
  const [port] = ports;
  const args = [
    `-logdir=${dir}`,
    ...['server', `-dir=${dir}`, '-ip=127.0.0.1', '-ip.bind=127.0.0.1', '-master.telemetry=false'],
    ...['-s3', `-s3.config=${dir}/s3.json`, '-s3.ip.bind=127.0.0.1', '-s3.port.iceberg=0', '-s3.iam=false'],
    ...[`-s3.localSocket=${dir}/s3.sock`, `-filer.localSocket=${dir}/filer.sock`],
    ...['-master.volumeSizeLimitMB=1024', '-volume.max=64', '-master.electionTimeout=1s'],
    ...[...ports].map((number, at) => `-${names[at]}=${number}`),
  ];

  const endpoint = `http://127.0.0.1:${port}`;
  const client = new AwsClient({ accessKeyId, secretAccessKey, service: 's3', region: 'us-east-1', retries: 0 });
  const request = (method: string, path: string, body?: string | Buffer) =>
    client.fetch(`${endpoint}/fleet${path}`, { method, body, signal: AbortSignal.timeout(10_000) });
  async function takesWrites() {
    await request('PUT', '');
    return (await request('PUT', '/probe', randomBytes(4096))).ok;
  }

  let subprocess: ReturnType<typeof execa>;
  async function start() {
    subprocess = execa(SEAWEEDFS ?? '', args, { cwd: dir, reject: false, stdio: 'ignore' });
    await expect.poll(() => takesWrites().catch(() => false), { timeout: 90_000, interval: 200 }).toBe(true);
  }
  async function kill() {
    subprocess.kill('SIGKILL');
    await subprocess;
  }
  onTestFinished(kill);
  await start();

  return {
    ...{ start, kill, request },
    location: 's3://fleet/blobs',
    env: { AWS_ENDPOINT_URL: endpoint, AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey },
    freeze: () => subprocess.kill('SIGSTOP'),
    thaw: () => subprocess.kill('SIGCONT'),
    /** The keys of the blobs that it holds. */
    async keys() {
      const listing = await (await request('GET', '?list-type=2&prefix=blobs/')).text();
      return [...listing.matchAll(/<Key>blobs\/(.*?)<\/Key>/g)].map(([, key = '']) => key);
    },
  };
}
