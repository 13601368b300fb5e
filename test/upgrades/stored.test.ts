// Every fixture is what some version stored. None is ever changed or removed.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { connect, verifyReceipt, verifyResult } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine } from '../support/fleet/cli.ts';
import { all, useRedis } from '../support/redis/redis.ts';
import { loadSnapshot } from './snapshot.mjs';

const FIXTURES = 'test/upgrades/fixtures';
const PREFIX = 'execfleet:{default}';

const redis = useRedis();

test.each(readdirSync(FIXTURES))('all that %s stored is read whole, and its fleet goes on', async (name) => {
  const fixture = (file: string) => join(FIXTURES, name, file);
  const read = (file: string) => JSON.parse(readFileSync(fixture(file), 'utf8'));
  const { token, revokedId, job, result, denied, waiting } = read('known.json');
  const { dir, cli, worker, notary } = commandLine(undefined, {
    EXECFLEET_REDIS_URL: redis.url,
    EXECFLEET_TOKEN: token,
  });
  cpSync(fixture('state'), dir, { recursive: true });
  // Git does not keep owners.
  if (process.getuid?.() === 0) await execa('chown', ['-R', '65532:65532', join(dir, 'nodes/1/workspaces')]);
  await redis.client.flushall();
  await loadSnapshot(redis.client, read('redis.json'));
  // As if the upgrade had come at once, and not after the node would have been given up.
  for (const node of await redis.client.zrange(`${PREFIX}:nodes`, 0, -1))
    await redis.client.zadd(`${PREFIX}:nodes`, Date.now(), node);

  const client = await connect({ dir, redisUrl: redis.url, token });
  onTestFinished(client.close);
  expect(await client.result(result.id)).toEqual(result);
  expect(await client.result(denied.id)).toEqual(denied);
  expect(await all(client.output(result.id))).toMatchObject([{ text: 'héllo\n' }]);
  expect((await client.submit(job)).id).toBe(result.id);
  expect((await all(client.consumeResults({ group: 'readers', follow: false })))[0].result.id).toBe(denied.id);
  expect(await redis.client.sismember(`${PREFIX}:revoked`, revokedId)).toBe(1);
  expect(verifyResult(result, join(dir, 'workers'))).toBe(result.provenance.signature.key);
  expect(verifyReceipt(read('receipt.json'), join(dir, 'notary/notary.pub'), result).events).toHaveLength(3);
  const exported = readFileSync(fixture('export.jsonl'), 'utf8');
  expect((await cli(['audit', 'export'])).stdout.slice(0, exported.length)).toBe(exported);
  expect(await cli(['audit', 'verify', '--checkpoint', fixture('checkpoint'), fixture('export.jsonl')])).toMatchObject({
    exitCode: 0,
  });

  await Promise.all([worker('--policy', join(dir, 'policy.yaml')), notary()]);
  expect(await Promise.all(waiting.map((id) => client.result(id)))).toMatchObject([
    { stdout: 'still waiting' },
    { stdout: 'héllo\n' },
  ]);
  for (const file of ['batch.jsonl', 'batch.jsonl.journal']) cpSync(fixture(file), join(dir, file));
  const input = '{"argv": ["echo", "once"]}\n{"argv": ["echo", "more"]}';
  expect(await cli(['batch', '--out', join(dir, 'batch.jsonl'), '-'], { input })).toMatchObject({ exitCode: 0 });
  const [once, more] = readFileSync(join(dir, 'batch.jsonl'), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect([once, more.stdout]).toEqual([read('batch.jsonl'), 'more\n']);
  expect(await cli(['audit', 'verify', '--earlier', fixture('checkpoint')])).toMatchObject({ exitCode: 0 });
});
