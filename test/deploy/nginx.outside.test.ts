// QUIET_SECONDS=360 makes the quiet job outlast the SDK's patience with an outage, as well as nginx's with a quiet response.
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { fleetOnHost } from '../support/fleet/fleet.ts';
import { temporaryDirectory } from '../support/host/temporary.ts';
import { beacon } from '../support/servers/beacon.ts';
import { startDocumentedNginx, startNginx } from '../support/servers/nginx.ts';
import { bearer, call } from '../support/servers/servers.ts';

const QUIET_S = Number(process.env.QUIET_SECONDS ?? 65);

async function behindDefaults() {
  const setUp = await fleetOnHost({ gateway: { tools: ['exec'] } });
  const port = await startNginx(
    (listen) => `server { listen ${listen}; location / { proxy_pass ${setUp.fleet.url}; } }`,
  );
  const [url, token] = [`http://127.0.0.1:${port}`, await setUp.tokenFor('proxied')];
  const client = await connect({ url, token });
  onTestFinished(client.close);
  return { ...setUp, url, token, client };
}

test('behind nginx with its default settings, output arrives while the job runs', async () => {
  const { host, client } = await behindDefaults();
  const gate = beacon(host.path);
  const handle = await client.submit({ shell: `echo first; ${gate.wait}; echo second` });
  const output = handle.output();
  const began = performance.now();
  expect((await output.next()).value).toMatchObject({ text: 'first\n' });
  // Sooner than any heartbeat or reconnection could have pushed it through.
  expect(performance.now() - began).toBeLessThan(14_000);
  await gate.started.then(gate.release);
  expect((await output.next()).value).toMatchObject({ text: 'second\n' });
  expect((await output.next()).done).toBe(true);
});

test("nginx's 413 is a lasting error that names the proxy, in the SDK and on the command line", async () => {
  const { client, cli, url, token } = await behindDefaults();
  for (const bytes of [1e6, 30e6]) {
    await expect(client.run({ argv: ['cat'], stdin: randomBytes(bytes) })).rejects.toMatchObject({
      code: 'too_large',
      message: expect.stringMatching(/a proxy .* too large .* client_max_body_size/),
      details: { tooLarge: true, lasting: true },
    });
  }
  expect(
    await cli(['run', '--url', url, 'cat'], { input: randomBytes(2e6), env: { EXECFLEET_TOKEN: token } }),
  ).toMatchObject({
    failed: true,
    stderr: expect.stringContaining('client_max_body_size'),
  });
});

test('a job that is quiet for longer than nginx waits ends well on every route', {
  timeout: (QUIET_S + 60) * 1000,
}, async () => {
  const { fleet, client, cli, url, token } = await behindDefaults();
  const [shell, timeoutMs] = [`sleep ${QUIET_S}; echo done`, (QUIET_S + 30) * 1000];
  // Its subject has no events until the end.
  const idleToken = await fleet.issueToken({ subject: 'idle' });
  const idle = await connect({ url, token: idleToken });
  onTestFinished(idle.close);
  const events = idle.audit({ follow: true });
  const followed = events.next();
  const handle = await client.submit({ shell, limits: { timeoutMs } });
  const execute = {
    action_type: 'shell',
    command: 'sleep',
    args: ['65'],
    timeout_seconds: 90,
    capability_token: token,
  };

  const [command, result, waited, run, executed] = await Promise.all([
    cli(['run', '--url', url, '--timeout', `${timeoutMs}ms`, '--shell', shell], { env: { EXECFLEET_TOKEN: token } }),
    handle.result(),
    call(`${url}/v1/jobs/${handle.id}?wait=60`, undefined, bearer(token)),
    call(`${url}/v1/run`, { shell, limits: { timeoutMs } }, bearer(token)),
    call(`${url}/execute`, execute),
  ]);
  expect(command).toMatchObject({ exitCode: 0, stdout: 'done\n', stderr: '' });
  expect(result.stdout).toBe('done\n');
  expect(waited).toMatchObject({ status: 200, body: { state: 'running' } });
  expect(run).toMatchObject({ status: 200, headers: { 'x-job-id': run.body.id }, body: { stdout: 'done\n' } });
  expect(executed).toMatchObject({ status: 200, headers: { 'x-job-id': expect.any(String) }, body: { success: true } });
  await idle.run({ argv: ['true'] });
  expect((await followed).value).toMatchObject({ kind: 'job.submitted' });
  await events.return();
});

test('the set-up in the docs carries large files, live output and the console over TLS', async () => {
  const { host, gateway, started, cli, tokenFor } = await fleetOnHost();
  const { url: direct } = await gateway('--allowed-hosts', 'fleet.example.com');
  const directory = temporaryDirectory();
  const { port, cert } = await startDocumentedNginx(direct);
  const env = {
    NODE_EXTRA_CA_CERTS: cert,
    EXECFLEET_URL: `https://127.0.0.1:${port}`,
    EXECFLEET_TOKEN: await tokenFor('a'),
  };

  const data = randomBytes(50e6);
  writeFileSync(`${directory}/in`, data);
  const files = ['--file', `in=${directory}/in`, '--collect', 'out', '--collect-to', directory];
  expect(await cli(['run', ...files, '--', 'mv', 'in', 'out'], { env })).toMatchObject({ exitCode: 0 });
  expect(readFileSync(`${directory}/out`).equals(data)).toBe(true);

  const gate = beacon(host.path);
  const { subprocess } = await started(['run', '--shell', `echo first; ${gate.wait}`], /first/, 'stdout', env);
  await gate.started.then(gate.release);
  expect(await subprocess).toMatchObject({ exitCode: 0 });

  // As the console's page would ask, under the proxy's name.
  const origin = `https://fleet.example.com:${port}`;
  const curl = [
    '--silent',
    '--fail',
    '--noproxy',
    '*',
    '--cacert',
    cert,
    '--resolve',
    `fleet.example.com:${port}:127.0.0.1`,
  ];
  const headers = [`Origin: ${origin}`, `Authorization: Bearer ${env.EXECFLEET_TOKEN}`].flatMap((line) => ['-H', line]);
  expect((await execa('curl', [...curl, origin])).stdout).toContain('<html');
  expect(JSON.parse((await execa('curl', [...curl, ...headers, `${origin}/v1/jobs`])).stdout).total).toBe(2);
});
