// A submission that would rather wait is answered with the job's id at once, and with a short result when that comes.
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { eventually } from '../../support/host/host-traces.ts';
import { cuttingProxy } from '../../support/servers/cutting-proxy.ts';
import { bearer, call } from '../../support/servers/servers.ts';

const job = { argv: ['echo', 'hi'] };

/** A subject's first job has the gateway begin to listen for results. */
async function listeningFleet(options = {}) {
  const fleet = await localFleet({ gateway: {}, ...options });
  const submit = (body: object, prefer = 'wait=60') =>
    fetch(`${fleet.url}/v1/jobs`, {
      method: 'POST',
      headers: { ...bearer(fleet.token), prefer },
      body: JSON.stringify(body),
    });
  const first = await (await submit({ ...job, requires: { absent: 'label' } })).json();
  await call(`${fleet.url}/v1/jobs/${first.id}/cancel?wait=60`, {}, bearer(fleet.token));
  const proxy = await cuttingProxy(fleet.url);
  const client = await connect({ url: proxy.url, token: fleet.token });
  onTestFinished(client.close);
  return { fleet, submit, proxy, client };
}

test('the id comes before the job has run, and the result after', async () => {
  const { fleet, submit, client } = await listeningFleet({ concurrency: 0 });
  const response = await submit(job, 'respond-async, WAIT=99999999999999999999');
  const id = response.headers.get('x-job-id');
  expect([response.status, (await client.inspect(id)).state]).toEqual([202, 'waiting']);
  await commandLine(fleet.dir).worker();
  expect(await response.json()).toEqual({ id, result: await client.result(id) });
});

test('only the id comes for a result that is long, has files, is late or was not asked for', async () => {
  const { submit, client } = await listeningFleet();
  const [long, withFiles] = [{ argv: ['seq', '5000'] }, { ...job, files: { a: 'kept' }, collect: ['a'] }];
  const late = { ...job, requires: { absent: 'label' } };
  for (const [body, prefer] of [[long], [withFiles], [late, 'wait=1'], [job, 'wait=soon'], [job, '']])
    expect(Object.keys(await (await submit(body, prefer)).json())).toEqual(['id']);

  expect((await client.run(long)).stdout).toMatch(/^1\n.*\n5000\n$/s);
  expect(atob((await client.run(withFiles)).files.a.base64)).toBe('kept');
});

test("a quick job takes the SDK one request, and one with an earlier job's key gets that job's result", async () => {
  const { proxy, client } = await listeningFleet();
  // On a busy machine a job can be too slow for that.
  await eventually(async () => {
    proxy.requests.length = 0;
    expect([(await client.run(job)).stdout, proxy.requests]).toEqual(['hi\n', ['POST']]);
  });
  const once = { ...job, idempotencyKey: 'once' };
  expect(await client.run(once)).toEqual(await client.run(once));
});

test('the SDK gets the result of a job whose submission was cut after its headers', async () => {
  const { fleet, proxy, client } = await listeningFleet({ concurrency: 0 });
  Object.assign(proxy, { cutMs: 800, waitsForBody: true });
  const running = client.run(job);
  await eventually(() => expect(proxy.cuts[0]).toMatch(/^\/v1\/jobs\?/));
  await commandLine(fleet.dir).worker();
  expect([(await running).stdout, proxy.requests.filter((method) => method === 'POST')]).toEqual(['hi\n', ['POST']]);
});
