// A fleet as docs/operate/deployment.md sets it up on one host, with a load that tells whether anything was lost.
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { issueToken } from 'execfleet';
import { expect, onTestFinished } from 'vitest';
import { persistently } from '../../faults/jobs.mjs';
import { temporaryDirectory } from '../host/temporary.ts';
import { freePort } from '../redis/redis-process.ts';
import { BIN, commandLine, sharedHost } from './cli.ts';
import { HOST_CAPABILITIES } from './fleet.ts';

export async function deployFleet(bin = BIN, policy: object = {}) {
  const [home, host] = [temporaryDirectory(), sharedHost(policy)];
  const dir = join(home, 'fleet');
  const [redisPort, notaryPort, gatewayPort] = [await freePort(), await freePort(), await freePort()];
  const init = (version = BIN) =>
    commandLine(dir, {}, version).cli(['init', '--redis-url', `redis://127.0.0.1:${redisPort}`], { reject: true });
  await init(bin);
  writeFileSync(`${dir}/worker/policy.yaml`, JSON.stringify(host.policy));
  await init(bin);
  const role = (name: string, version: string) => commandLine(`${dir}/${name}`, {}, version);

  return {
    ...{ home, dir, host, init },
    url: `http://127.0.0.1:${gatewayPort}`,
    token: await issueToken(`${dir}/keys/issuer.key`, {
      subject: 'load',
      capabilities: HOST_CAPABILITIES,
      fs: host.grants,
    }),
    cli: commandLine(dir).cli,
    async redis() {
      const flags = `--bind 127.0.0.1 --port ${redisPort} --appendonly yes --appendfsync always`.split(' ');
      const args = ['--aclfile', `${dir}/redis/users.acl`, '--dir', dir, ...flags];
      const subprocess = execa(process.env.PLAIN_REDIS_SERVER, args, { reject: false });
      onTestFinished(() => subprocess.kill('SIGKILL') && subprocess.then(() => {}));
      await new Promise((ready) => subprocess.stdout.on('data', (text) => /Ready to accept/.test(text) && ready(true)));
      return { subprocess };
    },
    notary: (version = BIN, ...flags: string[]) =>
      role('notary', version).notary('--port', String(notaryPort), ...flags),
    gateway: (version = BIN) =>
      role('gateway', version).gateway('--port', String(gatewayPort), '--notary-url', `http://127.0.0.1:${notaryPort}`),
    worker: (version = BIN) => role('worker', version).worker('--concurrency', '2'),
  };
}

/** Keeps a few plain jobs and one job of a workspace in the fleet. Each job notes on the host that it has run. */
export function startLoad(client, directory: string, workspace: string) {
  const results = [];
  let [goesOn, written] = [true, 0];
  onTestFinished(() => {
    goesOn = false;
  });
  async function lane(more: () => object) {
    while (goesOn) {
      const key = randomUUID();
      const job = { env: { KEY: key }, metadata: { key }, idempotencyKey: key, ...more() };
      const { id } = await persistently(() => client.submit(job));
      results.push(await persistently(() => client.result(id)));
    }
  }
  const mark = `echo $KEY >> ${directory}/marks`;
  const plain = () => ({ shell: `${mark}; sleep 0.1` });
  const inWorkspace = () => ({ shell: `${mark}; echo ${++written} >> log`, workspace });
  const lanes = Promise.all([plain, plain, plain, inWorkspace].map(lane));
  lanes.catch(() => {});

  return {
    results,
    /** Resolves once the fleet has run some more of these jobs. */
    async goesOn(count = 10) {
      const wanted = results.length + count;
      await Promise.race([lanes, expect.poll(() => results.length).toBeGreaterThanOrEqual(wanted)]);
    },
    async stop() {
      goesOn = false;
      await lanes;
    },
    /** Every job that was accepted has run once and succeeded, and the fleet still has its result and its file. */
    async expectNothingLost(reader) {
      const marks = readFileSync(`${directory}/marks`, 'utf8');
      for (const { id, ok, outcome, metadata } of results)
        expect([ok, marks.split(metadata.key).length - 1, (await reader.result(id)).ok], `${id} ${outcome}`).toEqual([
          true,
          1,
          true,
        ]);
      const log = String(await reader.workspace(workspace).read('log'));
      expect(log).toBe(Array.from({ length: written }, (_, at) => `${at + 1}\n`).join(''));
    },
  };
}
