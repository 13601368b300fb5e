import { once } from 'node:events';
import { createConnection } from 'node:net';
import { Validator } from '@seriousme/openapi-schema-validator';
import { connect } from 'execfleet';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { all, rawClient } from '../../support/redis/redis.ts';
import { bearer, call, certificateIn, mockSite } from '../../support/servers/servers.ts';

const job = { argv: ['echo', 'hi'] };

test('a job can be submitted, waited for and read with plain HTTP', async () => {
  const { url, token, dir } = await localFleet({ gateway: {}, concurrency: 0 });
  const submitted = await call(`${url}/v1/jobs`, job, bearer(token));
  expect(submitted).toMatchObject({ status: 202, headers: { location: `/v1/jobs/${submitted.body.id}` } });
  const read = (query = '') => call(`${url}${submitted.headers.location}${query}`, undefined, bearer(token));
  expect([(await read()).body.state, (await read('?wait=1')).body.state]).toEqual(['waiting', 'waiting']);

  await commandLine(dir).worker();
  expect((await read('?wait=60')).body).toMatchObject({ state: 'finished', result: { stdout: 'hi\n' } });
  const form = { ...bearer(token), 'content-type': 'form' };
  expect(await call(`${url}/v1/run`, `\ufeff${JSON.stringify(job)}\r\n`, form)).toMatchObject({
    status: 200,
    body: { stdout: 'hi\n' },
  });
});

test('a body may be UTF-8, or UTF-16 with a byte order mark, and invalid bytes are refused', async () => {
  const { url, token } = await localFleet({ gateway: {} });
  // Several blocks long, so that some characters are split between two.
  const stdin = 'é😀\r\n'.repeat(20_000);
  const json = JSON.stringify({ argv: ['cat'], stdin }, null, 1).replaceAll('\n', '\r\n');
  const utf16 = () => Buffer.from(`\ufeff${json}`, 'utf16le');
  const post = (body: Buffer) => call(`${url}/v1/run`, body, bearer(token));
  for (const body of [Buffer.from(json), Buffer.from(`\ufeff${json}`), utf16(), utf16().swap16()])
    expect((await post(body)).body.stdout === stdin).toBe(true);
  for (const body of [Buffer.from('{"argv": ["é"]}', 'latin1'), utf16().subarray(0, -1)])
    expect(await post(body)).toMatchObject({ status: 400, body: { error: { message: 'the body is not UTF-8' } } });
});

test('a subject sees only its own jobs, events and results, and an auditor sees all', async () => {
  const fleet = await localFleet({ gateway: {} });
  const as = async (subject: string, roles: 'auditor'[] = []) => {
    const client = await connect({ url: fleet.url, token: await fleet.issueToken({ subject, roles }) });
    onTestFinished(client.close);
    return client;
  };
  const [first, second, auditor] = [await as('first'), await as('second'), await as('auditor', ['auditor'])];
  const own = await first.run(job);
  const denied = await second.run({ argv: ['/root/x'] });

  const refusals = await Promise.all(
    [second.result(own.id), second.inspect(own.id), second.result(own.id.replace(/.$/, 'x'))].map((each) =>
      each.catch((error) => error),
    ),
  );
  expect(new Set(refusals.map(({ code, message }) => `${code} ${message.replace(/".*"/, '')}`)).size).toBe(1);
  expect(refusals[0].code).toBe('not_found');
  expect([await all(first.results()), await all(second.results())]).toEqual([[own], [denied]]);
  expect((await all(second.audit())).map(({ seq }) => seq)).toEqual([5, 6, 7]);
  expect([await auditor.result(own.id), (await all(auditor.audit())).length]).toEqual([own, 7]);
});

test('each refusal has its status', async () => {
  const fleet = await localFleet({ gateway: {}, concurrency: 0, policy: { queue: { max_waiting: 1 } } });
  const post = (body: unknown, token = fleet.token) => call(`${fleet.url}/v1/jobs`, body, bearer(token));
  const refused = (status: number, code: string, headers = {}) => ({ status, headers, body: { error: { code } } });

  expect(await call(`${fleet.url}/v1/jobs`, job)).toMatchObject(
    refused(401, 'unauthenticated', { 'www-authenticate': 'Bearer' }),
  );
  expect(await post(job, `${fleet.token.slice(0, -4)}AAAA`)).toMatchObject(refused(401, 'unauthenticated'));
  expect(await post({ shell: 'ls' }, await fleet.issueToken({ subject: 'a' }))).toMatchObject(
    refused(403, 'permission_denied'),
  );
  expect(await post({ shell: 'x'.repeat(1_100_000) })).toMatchObject(refused(413, 'invalid_args'));
  for (const bytes of [8_400_000, 9_000_000, 30_000_000])
    expect(await post(' '.repeat(bytes))).toMatchObject(refused(413, 'invalid_args'));
  expect(await call(`${fleet.url}/v1/jobs/${'a'.repeat(150)}`, undefined, bearer(fleet.token))).toMatchObject(
    refused(404, 'not_found'),
  );
  expect(await call(`${fleet.url}/absent`)).toMatchObject(refused(404, 'not_found'));
  expect(await call(`${fleet.url}/v1/jobs/%ff`)).toMatchObject(refused(400, 'invalid_args'));
  expect(await call(`${fleet.url}/v1/jobs/a?wait=soon`, undefined, bearer(fleet.token))).toMatchObject(
    refused(400, 'invalid_args'),
  );
  await post(job);
  expect(await post(job)).toMatchObject(refused(429, 'queue_full', { 'retry-after': '1' }));
  const execute = { action_type: 'shell', command: 'echo', capability_token: fleet.token };
  expect(await call(`${fleet.url}/execute`, execute)).toMatchObject({
    status: 429,
    headers: { 'retry-after': '1' },
    body: { success: false },
  });
});

test('with Redis away it is healthy but not ready, and submissions get 503', async () => {
  const fleet = await localFleet({ gateway: {}, concurrency: 0 });
  expect(await call(`${fleet.url}/ready`)).toMatchObject({ status: 200, body: { status: 'ready', workers: 0 } });
  const redis = rawClient(fleet.redisUrl);
  await redis.ping();
  void redis.shutdown('NOSAVE').catch(() => {});
  await new Promise((resolve) => redis.once('close', resolve));
  redis.disconnect();

  expect((await call(`${fleet.url}/health`)).status).toBe(200);
  expect((await call(`${fleet.url}/ready`)).status).toBe(503);
  expect(await call(`${fleet.url}/v1/run`, job, bearer(fleet.token))).toMatchObject({
    status: 503,
    body: { error: { code: 'unavailable', message: 'Redis does not answer' } },
  });
});

test("streams that were pipelined on one connection stop counting toward their subject's limit when it closes", async () => {
  const fleet = await localFleet({ gateway: {} });
  // A token that has been verified before is accepted at once, so all twenty are taken up before any is answered.
  await call(`${fleet.url}/v1/status`, undefined, bearer(fleet.token));
  const socket = createConnection(Number(new URL(fleet.url).port), '127.0.0.1');
  socket.write(
    `GET /v1/audit?follow=true HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${fleet.token}\r\n\r\n`.repeat(20),
  );
  const open = () =>
    fetch(`${fleet.url}/v1/audit`, { headers: bearer(fleet.token) }).then((response) =>
      response.text().then(() => response.status),
    );
  await once(socket, 'data');
  expect(await open()).toBe(429);
  socket.destroy();
  await expect.poll(() => Promise.all(Array.from({ length: 8 }, open))).toEqual(Array(8).fill(200));
});

test('a stream ends when its token does', async () => {
  const fleet = await localFleet({ gateway: {} });
  const client = await connect({ url: fleet.url, token: await fleet.issueToken({ subject: 'a', ttl: 2 }) });
  onTestFinished(client.close);
  await expect(all(client.audit({ follow: true }))).rejects.toMatchObject({ code: 'unauthenticated' });
});

test('the OpenAPI document is valid, comes from the schemas, and names only routes that exist', async () => {
  const { url } = await localFleet({ gateway: { tools: ['Exec'] }, policy: 'docs/examples/executor-policy.yaml' });
  const { body: document } = await call(`${url}/openapi.json`);
  expect(await new Validator().validate(document)).toEqual({ valid: true });
  expect(document.components.schemas.Job).toMatchObject({
    additionalProperties: false,
    properties: { argv: { maxItems: 4096 } },
  });
  for (const [path, item] of Object.entries(document.paths)) {
    const [method] = Object.keys(item);
    expect(
      (await fetch(url + path, { method: method.toUpperCase(), body: method === 'post' ? '{}' : undefined })).status,
      path,
    ).not.toBe(404);
  }
  expect((await call(`${url}/capabilities`)).body).toMatchObject({
    tools: ['Exec'],
    allowed_commands: expect.arrayContaining(['git']),
    ceilings: { processes: 10 },
  });
});

test('it serves TLS from a certificate and key, and plain HTTP beyond loopback only if told to', async () => {
  const fleet = await localFleet();
  const tls = certificateIn(temporaryDirectory());
  const { cli, gateway } = commandLine(fleet.dir);
  expect(await cli(['gateway', '--host', '0.0.0.0'])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('--allow-plain-http'),
  });
  expect((await cli(['gateway', '--tls-cert', tls.cert])).stderr).toContain('both --tls-cert and --tls-key');
  expect((await cli(['gateway', '--tls-cert', tls.key, '--tls-key', tls.cert])).stderr).toContain(
    'are not a PEM certificate and its key',
  );
  // A port that is taken shows that the flag lifts the refusal, with nothing exposed.
  const taken = String((await mockSite()).port);
  expect((await cli(['gateway', '--host', '0.0.0.0', '--port', taken, '--allow-plain-http'])).stderr).toContain(
    'it is in use',
  );

  const { url, subprocess } = await gateway('--tls-cert', tls.cert, '--tls-key', tls.key);
  expect(url).toMatch(/^https:\/\/127\.0\.0\.1:/);
  expect(await cli(['run', '--url', url, 'echo', 'hi'], { env: { NODE_EXTRA_CA_CERTS: tls.cert } })).toMatchObject({
    stdout: 'hi\n',
  });
  expect(await cli(['run', '--url', url, 'echo', 'hi'])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('self-signed'),
  });
  subprocess.kill('SIGTERM');
  expect(await subprocess).toMatchObject({ exitCode: 0, stderr: expect.not.stringContaining(fleet.token.slice(-20)) });
});

test('a malformed body gets a 4xx that names the cause, and never a 500', async () => {
  const fleet = await localFleet({ gateway: { tools: ['Exec', 'exec'] }, concurrency: 0 });
  const sound = [
    ['/v1/jobs', { argv: ['/bin/true'], cwd: '/', env: { A: 'b' }, limits: { timeoutMs: 9 } }],
    ['/v1/run', { http: { method: 'POST', url: 'http://a.test', headers: { a: 'b' }, body: 'c' } }],
    [
      '/execute',
      { action_type: 'shell', command: 'true', args: ['a'], timeout_seconds: 9, capability_token: fleet.token },
    ],
    [
      '/tools/call',
      {
        op: 'tool_call',
        tool: 'Exec',
        args: { argv: ['/bin/true'], cwd: '/', env: { A: 'b' }, timeout_s: 9 },
        tool_call_id: 'a',
      },
    ],
    ['/tools/call', { tool: 'exec', parameters: { command: 'true', working_dir: '/' } }],
  ] as const;
  const leavesOf = (value: unknown): string[][] =>
    typeof value === 'object' && value
      ? Object.entries(value).flatMap(([key, child]) => [[key], ...leavesOf(child).map((path) => [key, ...path])])
      : [];
  // Values that are invalid in every field.
  const wrong = fc.constantFrom(
    'true',
    '[[null]]',
    '{"__proto__":{}}',
    '{"\\ud800":[]}',
    '1e999',
    `${'['.repeat(99)}${']'.repeat(99)}`,
  );

  const corrupted = fc.constantFrom(...sound).chain(([route, body]) => {
    const json = JSON.stringify(body);
    const replaced = fc.tuple(fc.constantFrom(...leavesOf(body)), wrong).map(([path, value]) => {
      const copy = JSON.parse(json);
      path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)] = '<here>';
      return {
        body: JSON.stringify(copy).replace('"<here>"', value),
        names: new RegExp(`${path.findLast((key) => !/^\d/.test(key))}|nested|__proto__|surrogate`),
      };
    });
    const cut = fc.nat(json.length - 1).map((length) => ({ body: json.slice(0, length), names: /JSON/ }));
    const extra = fc.constant({ body: json.replace('{', '{"surplus":1,'), names: /surplus/ });
    const other = fc
      .oneof(fc.json({ maxDepth: 2 }), fc.uint8Array())
      .map((bytes) => ({ body: bytes, names: /JSON|UTF-8|must|required|known|exactly/ }));
    return fc.oneof({ arbitrary: replaced, weight: 4 }, cut, extra, other).map((each) => ({ route, ...each }));
  });

  const property = fc.asyncProperty(corrupted, async ({ route, body, names }) => {
    const answer = await call(fleet.url + route, body, bearer(fleet.token));
    expect(answer.status).toBe(400);
    expect(JSON.stringify(answer.body)).toMatch(names);
  });
  await fc.assert(property, { seed: 1, numRuns: 600 });
  expect(new Set((await all(fleet.audit())).map(({ kind }) => kind))).toEqual(new Set(['job.refused']));
});

test('a caller that has gone while it waited does not keep the gateway from stopping', async () => {
  const fleet = await localFleet({ concurrency: 0 });
  const { url, subprocess, printed } = await commandLine(fleet.dir).gateway();
  const leaving = new AbortController();
  const request = { method: 'POST', body: JSON.stringify(job), headers: bearer(fleet.token), signal: leaving.signal };
  const gone = fetch(`${url}/v1/run`, request).catch(() => {});
  await printed(/job accepted/);
  leaving.abort();
  await gone;
  subprocess.kill('SIGTERM');
  expect(await subprocess).toMatchObject({ exitCode: 0 });
});
