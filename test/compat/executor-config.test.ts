// A deployment of the executor API, configured by that format's own variables and nothing else but Redis.
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine } from '../support/fleet/cli.ts';
import { temporaryFile } from '../support/host/temporary.ts';
import { all, useRedis } from '../support/redis/redis.ts';
import { call, mockSite } from '../support/servers/servers.ts';

const redis = useRedis();

const recordFor = (token: string) => ({
  token_id: token,
  granted_capabilities: ['ShellRead', 'HttpGet'],
  expires_at: '2999-01-01T00:00:00.123456789+02:00',
  issued_to: 'planner',
  hosts: null,
});

async function deploy(namespace: string, verify: Parameters<typeof mockSite>[0], more: Record<string, string> = {}) {
  const verifier = await mockSite(verify);
  const { worker, gateway, started } = commandLine(undefined, {
    EXECFLEET_REDIS_URL: redis.url,
    EXECFLEET_NAMESPACE: namespace,
    EXECUTOR_ALLOWLIST_PATH: temporaryFile(
      'allowlist.yaml',
      'commands:\n  - name: echo\n    capabilities: [ShellRead]\n',
    ),
    CAPABILITY_TOKEN_VERIFIER_URL: `${verifier.url}/verify`,
    ...more,
  });
  const { url } = await gateway();
  const execute = (fields: object) =>
    call(`${url}/execute`, { action_type: 'shell', command: 'echo', capability_token: 'tok_canary', ...fields });
  const reader = await connect({ redisUrl: redis.url, namespace });
  onTestFinished(reader.close);
  return { worker, started, verifier, url, execute, reader };
}

test('the variables work as aliases, and opaque tokens are exchanged by both the gateway and the worker', async () => {
  const site = await mockSite();
  const { worker, started, verifier, execute, reader } = await deploy(
    'aliases',
    (_, response, body) => response.end(JSON.stringify(recordFor(JSON.parse(body).token))),
    {
      EXECUTOR_TIMEOUT_SECONDS: '12',
      EXECUTOR_MAX_CONCURRENT: '3',
      EXECUTOR_HOST_ALLOWLIST_PATH: temporaryFile('hosts.yaml', `hosts:\n  - ${site.entry}\n`),
      SANDBOX_MEMORY_LIMIT: '128m',
      SANDBOX_CPU_LIMIT: '0.5',
      LOG_LEVEL: 'INFO',
      LOG_FORMAT: 'text',
      SANDBOX_TYPE: 'native',
      // These have no effect here, and must not stop a deployment that sets them.
      SANDBOX_IMAGE: 'tools:latest',
      PROVENANCE_LOG_PATH: '/absent/provenance.jsonl',
    },
  );
  const { printed } = await worker();

  const { status, headers } = await execute({ args: ['hi'] });
  expect(status).toBe(200);
  expect(verifier.seen.map(({ method, url }) => `${method} ${url}`)).toEqual(['POST /verify', 'POST /verify']);
  expect(await reader.result(headers['x-job-id'])).toMatchObject({
    provenance: { subject: 'planner', limits: { timeoutMs: 12_000, memoryBytes: 134_217_728, cpus: 0.5 } },
  });
  expect((await execute({ action_type: 'http', command: site.url })).body.stdout).toBe('GET /');
  expect((await reader.status()).workers).toMatchObject([{ slots: 3 }]);
  expect(JSON.stringify(await all(reader.audit()))).not.toContain('canary');
  await printed(/^\S+Z info job finished .*outcome="exited"/m);

  // A producer that talks to Redis asks the verifier too.
  const producer = commandLine(undefined, {
    EXECFLEET_TOKEN: 'tok_other',
    CAPABILITY_TOKEN_VERIFIER_URL: verifier.url,
  });
  expect(await producer.cli(['run', '--redis-url', redis.url, '--namespace', 'aliases', 'echo', 'hi'])).toMatchObject({
    stdout: 'hi\n',
  });

  // That port is taken, which shows that the variable is read.
  await expect(started(['gateway'], /never/, 'stderr', { EXECUTOR_PORT: String(site.port) })).rejects.toThrow(
    `${site.entry}: it is in use`,
  );
});

test('any failure of the verifier denies', async () => {
  const failures: Record<string, (response: import('node:http').ServerResponse) => void> = {
    unknown: (response) => response.writeHead(401).end(JSON.stringify(recordFor('a'))),
    broken: (response) => response.writeHead(500).end(),
    moved: (response) => response.writeHead(307, { location: '/elsewhere' }).end(),
    cut: (response) => response.destroy(),
    silent: () => {},
    garbled: (response) => response.end('<html>'),
    huge: (response) => response.end(JSON.stringify({ ...recordFor('a'), padding: 'x'.repeat(70_000) })),
    partial: (response) => response.end(JSON.stringify({ ...recordFor('a'), expires_at: undefined })),
    expired: (response) => response.end(JSON.stringify({ ...recordFor('a'), expires_at: '2001-01-01T00:00:00Z' })),
  };
  const { execute, reader } = await deploy('failures', (_, response, body) =>
    failures[JSON.parse(body).token](response),
  );
  const answers = await Promise.all(Object.keys(failures).map((capability_token) => execute({ capability_token })));
  expect(answers.map(({ status }) => status)).toEqual(answers.map(() => 401));
  expect(await all(reader.audit())).toEqual([]);
});

test('a token that the verifier has withdrawn by the time a worker asks is denied', async () => {
  let asked = 0;
  const { worker, execute, reader } = await deploy('withdrawn', (_, response) =>
    response.writeHead(++asked === 1 ? 200 : 401).end(JSON.stringify(recordFor('id-1'))),
  );
  await worker();
  expect((await execute({})).status).toBe(401);
  expect((await all(reader.audit())).map(({ kind }) => kind)).toEqual([
    'worker.joined',
    'job.submitted',
    'tool.call.denied',
    'job.finished',
  ]);
});
