import { readFileSync, writeFileSync } from 'node:fs';
import { connect, issueToken } from 'execfleet';
import { expect, test } from 'vitest';
import { commandLine, parseLines, sharedHost } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { all, rawClient } from '../../support/redis/redis.ts';
import { bearer, call, mockSite } from '../../support/servers/servers.ts';

test('no secret that a job or a caller handles is in an audit event, the provenance log or a log line', async () => {
  const site = await mockSite((_, response) =>
    response.setHeader('set-cookie', 'canary-cookie').end('canary-response'),
  );
  const verifier = await mockSite((_, response, body) => {
    const record = {
      token_id: JSON.parse(body).token,
      granted_capabilities: [],
      expires_at: '2999-01-01T00:00:00Z',
      issued_to: 'opaque',
    };
    response.end(JSON.stringify(record));
  });
  const host = sharedHost({ hosts: [site.entry], secrets: { own: { env: 'WORKERS_OWN_SECRET' } } });
  writeFileSync(`${host.path}/file`, 'canary-file');
  const { dir, dev, cli, setting } = commandLine(undefined, {
    WORKERS_OWN_SECRET: 'canary-worker',
    PROVENANCE_LOG_PATH: `${host.path}/provenance`,
  });
  const { subprocess } = await dev(
    '--policy',
    host.policyFile,
    '--log-level',
    'trace',
    '--verifier-url',
    verifier.url,
    '--tools',
  );
  const [url, token, weak] = [
    setting('URL'),
    setting('TOKEN'),
    await issueToken(`${dir}/keys/issuer.key`, { subject: 'weak' }),
  ];
  const env = { KEY: 'canary-env' };
  const headers = { authorization: 'Bearer canary-header', 'x-key': 'canary-header' };

  const working = [
    {
      shell: `cat ${host.path}/file; echo "$KEY" | cat - >&2`,
      env,
      metadata: { key: 'canary-metadata' },
      idempotencyKey: 'canary-key',
    },
    { shell: `curl -s -H "x-key: $KEY" -d "$KEY" "${site.url}/?key=$KEY"`, env },
    {
      shell: 'cat - a; curl -s "http://$KEY.example/"; :',
      stdin: 'canary-stdin',
      files: { a: 'canary-files' },
      collect: ['a'],
      secrets: { KEY: 'own' },
      workspace: 'w',
    },
    { http: { method: 'POST', url: `${site.url}/?key=canary-query`, headers, body: 'canary-body' } },
  ];
  const failing = [
    { argv: ['absent'], env },
    { argv: ['/opt/denied'], env },
    { http: { method: 'GET', url: 'http://127.0.0.1:1/?key=canary-query', headers } },
    { http: { method: 'GET', url: `http://user:canary-password@${site.entry}/` } },
    { http: { method: 'GET', url: site.url, headers: { 'x-key': 'canary\nheader' } } },
    { argv: ['true'], env: { KEY: 'canary\0env' } },
    { argv: ['true'], env: 'KEY=canary-env' },
    { argv: ['cat'], stdin: { base64: 'canary-stdin!' } },
    { argv: ['cat'], stdin: 'canary-stdin', files: { 'a.txt': 'canary-files' }, secrets: { KEY: 'canary-secret' } },
  ];
  const post = (body: unknown, as = token) => call(`${url}/v1/run`, body, { ...bearer(as), cookie: 'canary-cookie' });
  for (const job of working) expect(JSON.stringify((await post(job)).body)).toMatch(/"ok":true.*canary/);
  for (const job of failing) expect((await post(job)).body.ok).not.toBe(true);
  await post({ ...working[0], argv: undefined, env: { KEY: 'canary-conflict' } });
  await post({ argv: ['true'], secrets: { KEY: 'canary-secret' } });
  await post('{"argv": ["true"], "env": {"KEY": canary-syntax}}');
  for (const as of ['canary-opaque-token', weak, `${token}x`]) await post({ argv: ['true'], env }, as);
  await call(`${url}/execute`, { action_type: 'shell', command: 'absent', capability_token: weak });
  await call(`${url}/absent?token=canary-query`);

  // A worker must be as careful with what never passed through the SDK.
  await using client = await connect({ dir });
  const redis = rawClient(setting('REDIS_URL'));
  for (const [at, job] of [
    ...failing.map((each) => JSON.stringify(each)),
    '{"env": {"KEY": canary-syntax}}',
  ].entries()) {
    const record = { v: 1, state: 'waiting', subject: 'dev', token, job };
    await redis
      .multi()
      .hset(`execfleet:{default}:job:p${at}`, record)
      .zadd('execfleet:{default}:outbox', 0, `p${at}`)
      .exec();
  }
  redis.disconnect();
  for (let at = 0; at <= failing.length; at++) await client.result(`p${at}`);
  await client.revoke({ token: weak });
  await client.revoke({ token: 'canary-opaque-token' });
  const kinds = new Set((await all(client.audit())).map(({ kind }) => kind));
  expect([...kinds]).toEqual(
    expect.arrayContaining([
      'tool.call.dispatched',
      'tool.call.denied',
      'egress.allowed',
      'egress.denied',
      'token.revoked',
    ]),
  );

  subprocess.kill('SIGTERM');
  const { stderr } = await subprocess;
  const written = {
    log: stderr,
    audit: (await cli(['audit', 'export'])).stdout,
    provenance: readFileSync(`${host.path}/provenance`, 'utf8'),
  };
  for (const [name, text] of Object.entries(written)) {
    const leaks = text
      .split('\n')
      .filter((line) =>
        ['canary', ...[token, weak].flatMap((each) => each.split('.').slice(1))].some((each) => line.includes(each)),
      );
    expect([name, text.includes('"exited"'), leaks]).toEqual([name, true, []]);
  }
});

test('a worker logs JSON lines that hold no env value and no token', async () => {
  const { fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const { subprocess } = await worker('--log-level', 'trace');
  const { id } = await fleet.run({ argv: ['env'], env: { KEY: 'canary' } });
  subprocess.kill('SIGTERM');
  const { stderr } = await subprocess;
  expect(parseLines(stderr)).toContainEqual(
    expect.objectContaining({ level: 'info', msg: 'job finished', jobId: id, outcome: 'exited' }),
  );
  expect(stderr).not.toMatch(new RegExp(`canary|${fleet.token.slice(-20)}`));
});
