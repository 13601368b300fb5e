// Behind a proxy that cuts every response after a set time. test/deploy has the tests behind nginx.
import { once } from 'node:events';
import { createConnection } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { DEFAULTS } from '@execfleet/protocol';
import { connect } from '@execfleet/sdk';
import { expect, onTestFinished, test } from 'vitest';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { cuttingProxy } from '../../support/servers/cutting-proxy.ts';
import { bearer, call } from '../../support/servers/servers.ts';

async function setUp(...flags: string[]) {
  const fleet = await fleetOnHost();
  const gateway = await fleet.gateway(...flags);
  return { ...fleet, gateway, proxy: await cuttingProxy(gateway.url), token: await fleet.tokenFor('proxied') };
}

test('a connection that the proxy cuts does not count as an outage, but a real outage still ends the wait', async () => {
  const { outagePatienceMs } = DEFAULTS;
  DEFAULTS.outagePatienceMs = 2500;
  onTestFinished(() => void Object.assign(DEFAULTS, { outagePatienceMs }));
  const { host, proxy, token, started } = await setUp();
  const client = await connect({ url: proxy.url, token });
  onTestFinished(client.close);
  const [gate, commandGate] = [beacon(host.path), beacon(host.path)];
  const handle = await client.submit({ shell: `echo first; ${gate.wait}; echo second` });
  const results = client.results({ follow: true, jobId: handle.id });
  const audit = client.audit({ follow: true, kind: 'job.finished', jobId: handle.id });
  const waits = Promise.all([all(handle.output()), handle.result(), results.next(), audit.next()]);
  const shell = `echo first; ${commandGate.wait}; echo second`;
  const command = await started(['run', '--url', proxy.url, '--shell', shell], /first/, 'stdout', {
    EXECFLEET_TOKEN: token,
  });

  const cutsOf = (path: string) => proxy.cuts.filter((url) => url.includes(path)).length;
  const paths = [`${handle.id}/output`, `${handle.id}?wait`, '/v1/results', '/v1/audit'];
  await Promise.race([waits, expect.poll(() => Math.min(...paths.map(cutsOf))).toBeGreaterThanOrEqual(4)]);
  for (const each of [gate, commandGate]) await each.started.then(each.release);
  expect(await waits).toMatchObject([
    [{ text: 'first\n' }, { text: 'second\n' }],
    { ok: true },
    { value: { id: handle.id } },
    { value: { jobId: handle.id } },
  ]);
  expect(await command.subprocess).toMatchObject({ exitCode: 0, stdout: 'first\nsecond\n', stderr: '' });

  proxy.isDown = true;
  for (const wait of [audit.next(), client.result(handle.id)].map((each) => each.catch((error) => error)))
    expect(await wait).toMatchObject({ code: 'unavailable', message: expect.stringContaining('502') });
  await results.return();
});

test("every route that waits gives the job's id before the proxy gives up", async () => {
  const { host, proxy, token } = await setUp('--proxy-timeout', '1s', '--tools');
  proxy.cutMs = 3000;
  const waitFor = (gate: ReturnType<typeof beacon>) => `${gate.wait}; echo done`;
  const routes = {
    '/v1/run': (shell: string) => ({ shell }),
    '/execute': (shell: string) => ({
      action_type: 'shell',
      command: 'sh',
      args: ['-c', shell],
      capability_token: token,
    }),
    '/tools/call': (shell: string) => ({ tool: 'exec', parameters: { command: shell } }),
  };
  const tries = Object.entries(routes).map(async ([path, bodyFor]) => {
    const gate = beacon(host.path);
    const body = JSON.stringify(bodyFor(waitFor(gate)));
    const response = await fetch(proxy.url + path, { method: 'POST', headers: bearer(token), body });
    await expect(response.text(), path).rejects.toThrow('terminated');
    const read = () =>
      call(`${proxy.url}/v1/jobs/${response.headers.get('x-job-id')}?wait=60`, undefined, bearer(token));
    await gate.started;
    expect(await read()).toMatchObject({ status: 200, body: { state: 'running' } });
    gate.release();
    await expect.poll(read).toMatchObject({ body: { result: { stdout: 'done\n' } } });
  });
  await Promise.all(tries);
});

test('when the gateway stops, a direct caller gets 503, and one that already has its 200 is cut off', async () => {
  const { host, gateway, token } = await setUp('--drain', '0');
  const gates = [beacon(host.path), beacon(host.path)];
  const [direct, proxied] = [{}, { 'x-forwarded-for': '192.0.2.1' }].map((more, at) =>
    fetch(`${gateway.url}/v1/run`, {
      method: 'POST',
      headers: { ...bearer(token), ...more },
      body: JSON.stringify({ shell: gates[at].wait }),
    }),
  );
  const [early] = await Promise.all([proxied, ...gates.map(({ started }) => started)]);
  gateway.subprocess.kill('SIGTERM');
  await expect(early.text()).rejects.toThrow('terminated');
  expect([early, await direct].map(({ status, headers }) => [status, headers.has('x-job-id')])).toEqual([
    [200, true],
    [503, true],
  ]);
  for (const gate of gates) gate.release();
});

test('an idle connection is closed after the keep-alive time', async () => {
  const { gateway } = await setUp('--keep-alive', '1s');
  const socket = createConnection(Number(new URL(gateway.url).port), '127.0.0.1');
  socket.write('GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n');
  expect(String((await once(socket, 'data'))[0])).toContain('Keep-Alive: timeout=1\r');
  expect(await Promise.race([once(socket, 'close'), delay(30_000, 'open', { ref: false })])).not.toBe('open');
});
