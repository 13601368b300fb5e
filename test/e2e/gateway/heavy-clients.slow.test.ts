// The limits that stop one subject from exhausting the memory of a gateway or Redis. test/bench/gateway.mjs has the figures.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createConnection } from 'node:net';
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';
import { bearer, call } from '../../support/servers/servers.ts';

const MIB = 2 ** 20;
const DROPPED = /dropped a client that does not read/;
const lines = { argv: ['seq', '580000'], limits: { outputBytes: '4m' } };
const collecting = (bytes: number) => ({ shell: `head -c ${bytes} /dev/urandom > out`, collect: ['out'] });

async function setUp(...flags: string[]) {
  // With no blob store, which is the worst case for Redis.
  const { fleet, gateway, tokenFor } = await fleetOnHost({ blobStore: 'none' });
  const { url, printed } = await gateway(...flags);
  const [token, quietToken] = [await tokenFor('noisy'), await tokenFor('quiet')];
  const [noisy, quiet] = await Promise.all([token, quietToken].map((each) => connect({ url, token: each })));
  onTestFinished(() => Promise.all([noisy.close(), quiet.close()]).then(() => {}));

  /** Sends a request, and reads nothing until it is resumed. */
  function open(start: string, ...headers: string[]) {
    const socket = createConnection(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
    const own = start.includes('/v1/') ? [`Authorization: Bearer ${token}`] : [];
    const head = [`${start} HTTP/1.1`, 'Host: localhost', ...own, ...headers];
    socket.pause().write(`${head.join('\r\n')}\r\n\r\n`);
    onTestFinished(() => void socket.destroy());
    return socket;
  }
  async function finished(job: object, live = false) {
    const handle = await fleet.submit(job, { token, live });
    return (await handle.result()).id;
  }
  const sentByRedis = async () => Number(/total_net_output_bytes:(\d+)/.exec(await fleet.redis.info('stats'))[1]);
  const filesKey = (id: string) => `execfleet:{default}:files:${id}`;
  return { fleet, url, printed, token, quietToken, noisy, quiet, open, finished, sentByRedis, filesKey };
}

test.each([
  ['live output', (id: string) => `/v1/jobs/${id}/output`, true],
  ['output that comes from a result', (id: string) => `/v1/jobs/${id}/output`, false],
  ['a result', (id: string) => `/v1/jobs/${id}`, false],
])('300 clients that do not read %s have little of it read from Redis', async (_, pathOf, live) => {
  const { open, finished, sentByRedis, quiet, printed } = await setUp('--client-timeout', '1s');
  // Each of these takes six bytes of JSON, so the kernel's buffers cannot take the whole answer.
  const id = await finished({ argv: ['head', '-c', '2M', '/dev/zero'], limits: lines.limits }, live);
  const before = await sentByRedis();
  for (let count = 0; count < 300; count++) open(`GET ${pathOf(id)}`);
  expect(await quiet.run({ argv: ['echo', 'hi'] })).toMatchObject({ stdout: 'hi\n' });
  await printed(DROPPED);
  expect((await sentByRedis()) - before).toBeLessThan(200 * MIB);
});

test("an unread download or result stream is read no further than the kernel's buffers, and is then dropped", async () => {
  const { open, finished, sentByRedis, printed } = await setUp('--client-timeout', '1s');
  for (let count = 0; count < 8; count++) await finished(lines);
  const id = await finished(collecting(40e6));
  for (const [at, path] of [`/v1/jobs/${id}`, '/v1/results'].entries()) {
    const before = await sentByRedis();
    const socket = open(`GET ${path}`);
    await printed(new RegExp(`(${DROPPED.source}.*){${at + 1}}`, 's'));
    expect((await sentByRedis()) - before, path).toBeLessThan(16 * MIB);
    await new Promise((closed) => socket.resume().once('close', closed));
  }
});

test('a client that does not read is dropped early when its own subject needs the room', async () => {
  const { open, finished, noisy, printed } = await setUp('--client-timeout', '1h');
  const id = await finished({ argv: ['head', '-c', '4M', '/dev/zero'], limits: lines.limits });
  for (let count = 0; count < 3; count++) open(`GET /v1/jobs/${id}`);
  await printed(DROPPED);
  expect(await noisy.run({ argv: ['true'] })).toMatchObject({ ok: true });
});

test('the SDK goes on with a stream that was dropped while its reader was busy', async () => {
  const { finished, noisy, printed } = await setUp('--client-timeout', '1s');
  const ids = [];
  for (let count = 0; count < 6; count++) ids.push(await finished(lines));
  const seen = [];
  for await (const { id } of noisy.results()) {
    seen.push(id);
    await printed(DROPPED);
  }
  expect(seen).toEqual(ids);
});

test('a result with files is the same on every route, and has its exact length', async () => {
  const { fleet, url, token, noisy } = await setUp();
  const shell = 'for n in 0 1 9 10 524287 1500001; do head -c $n /dev/urandom > $n; done; yes 😀 | head -n 20000';
  const run = await fetch(`${url}/v1/run`, {
    method: 'POST',
    headers: bearer(token),
    body: JSON.stringify({ shell, collect: ['*'] }),
  });
  const text = await run.text();
  expect(Number(run.headers.get('content-length'))).toBe(Buffer.byteLength(text));
  const direct = await fleet.result(JSON.parse(text).id);
  expect(Object.keys(direct.files)).toHaveLength(6);
  const cancelled = await call(`${url}/v1/jobs/${direct.id}/cancel`, {}, bearer(token));
  for (const result of [
    JSON.parse(text),
    cancelled.body.result,
    await noisy.result(direct.id),
    ...(await all(noisy.results())),
  ])
    expect(result).toEqual(direct);
});

test('a result whose files are changed or dropped on the way never looks whole, and the next answer says why', async () => {
  const { fleet, url, token, noisy, finished, filesKey } = await setUp();
  const lastChunk = String(Math.floor(30e6 / (MIB / 2)));
  async function downloadWhile(corrupt: (key: string) => Promise<unknown>) {
    const id = await finished(collecting(30e6));
    const response = await fetch(`${url}/v1/jobs/${id}`, { headers: bearer(token) });
    await corrupt(filesKey(id));
    await expect(response.text()).rejects.toThrow('terminated');
    return id;
  }
  const changed = await downloadWhile((key) => fleet.redis.hset(key, lastChunk, randomBytes(30e6 % (MIB / 2))));
  await expect(noisy.result(changed)).rejects.toMatchObject({ code: 'not_verified' });
  const dropped = await downloadWhile((key) => fleet.redis.del(key));
  expect(await noisy.result(dropped)).toMatchObject({ ok: false, error: { code: 'evicted' }, files: {} });

  // A call that does not wait through outages also gets the reason, not just a broken connection.
  const unseen = await finished(collecting(2e6));
  await fleet.redis.hdel(filesKey(unseen), '2');
  expect(await noisy.inspect(unseen)).toMatchObject({ result: { ok: false, evicted: true } });
});

test.each(['/v1/jobs', '/execute'])(
  'unfinished bodies at %s are left unread, and others are still served',
  async (path) => {
    const { url, open, quiet, quietToken } = await setUp();
    const body = Buffer.from('{"a":"'.padEnd(8 * MIB - 1, 'a'));
    let taken = 0;
    const sockets = Array.from({ length: 16 }, () => open(`POST ${path}`, `Content-Length: ${8 * MIB}`));
    for (const socket of sockets) socket.write(body, () => taken++);
    await expect.poll(() => taken).toBeGreaterThanOrEqual(8);

    const stdin = randomBytes(20 * MIB);
    expect((await quiet.run({ argv: ['sha256sum'], stdin })).stdout).toContain(
      createHash('sha256').update(stdin).digest('hex'),
    );
    const execute = { action_type: 'shell', command: 'true', capability_token: quietToken };
    expect(await call(`${url}/execute`, execute)).toMatchObject({ status: 200, body: { success: true } });
    const large = { ...execute, action_type: 'python', command: `#${'a'.repeat(500_000)}` };
    // This token may not run Python, and only a worker checks that.
    expect((await call(`${url}/execute`, large, bearer(quietToken))).status).toBe(403);
    expect((await call(`${url}/execute`, large)).status).toBe(403);
    if (path === '/v1/jobs') expect(taken).toBe(8);
    // Stalled bodies with no token are dropped to make room for waiting ones.
    const largest = { ...large, command: '\x01'.repeat(500_000) };
    expect((await call(`${url}/execute`, largest)).status).toBe(403);
  },
);

test('a stalled body, a large body with no token and too long a pipeline are each refused', async () => {
  const { url, open } = await setUp('--client-timeout', '1s');
  const stalled = open('POST /v1/jobs', 'Content-Length: 100');
  stalled.write('{');
  expect(String((await once(stalled.resume(), 'data'))[0])).toMatch(
    /^HTTP\/1.1 400.*connection: close.*came too slowly/s,
  );

  expect(await call(`${url}/execute`, '['.repeat(8e6))).toMatchObject({
    status: 400,
    body: { error: expect.stringContaining('nested') },
  });
  // Parsing it would have given a 400.
  expect((await call(`${url}/execute`, `{"command": "${'a'.repeat(1e6)}", not JSON`)).status).toBe(401);

  const pipeline = open('GET /v1/audit?follow=true');
  pipeline.write('GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(40));
  await new Promise((closed) => pipeline.resume().once('close', closed));
});

test("a client that does not read the console's files is dropped", async () => {
  const { open } = await setUp('--client-timeout', '1s', '--keep-alive', '1h');
  const socket = open('GET /console/console.js');
  socket.write('GET /console/console.js HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(30));
  // Empty lines are allowed between requests, and writing fails once the gateway has closed its end.
  await expect.poll(() => socket.write('\r\n'), { interval: 3000 }).toBe(false);
});
