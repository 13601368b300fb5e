import { EventEmitter, once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { verifyResult } from 'execfleet';
import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { commandLine, parseLines, sharedHost, toLines } from '../../support/fleet/cli.ts';
import { fleetOver, localFleet } from '../../support/fleet/fleet.ts';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
import { all } from '../../support/redis/redis.ts';
import { redisProcess } from '../../support/redis/redis-process.ts';
import { bearer, call, mockSite } from '../../support/servers/servers.ts';

const PATIENCE = { timeout: 15_000 };

async function receiver(answer = (response: ServerResponse, _path: string, _nth: number): unknown => response.end()) {
  const [received, arrivals] = [[], new EventEmitter()];
  const of = (id: string) => received.filter(({ headers }) => headers['webhook-id'] === id);
  const site = await mockSite(({ method, url = '', headers }, response, body) => {
    received.push({ method, url, headers, body, at: performance.now() });
    answer(response, url, of(String(headers['webhook-id'])).length);
    arrivals.emit('request');
  });
  async function request(id: string, nth = 1) {
    while (of(id).length < nth) await once(arrivals, 'request');
    return of(id)[nth - 1];
  }
  return { ...site, received, request };
}

const policyWith = (callbacks: object, more = {}) => sharedHost({ callbacks, ...more }).policyFile;

test.each(['Redis', 'HTTP'] as const)(
  "over %s, a result is posted however its job ends, signed with its subject's secret",
  async (way) => {
    const site = await receiver();
    const { fleet, client, clientFor } = await fleetOver(way, { policy: policyWith({ hosts: [site.entry] }) });
    const stranger = await clientFor(await fleet.issueToken({ subject: 'stranger' }));
    const [secret, theirs] = [await client.callbacks.secret(), await stranger.callbacks.secret()];
    const callback = { url: `${site.url}/hook?key=hush` };
    const nowhere = { argv: ['true'], requires: { gpu: 'none' } };
    const jobs = {
      exited: { argv: ['echo', 'hi'], tags: { a: 'b' } },
      timed_out: { argv: ['sleep', '9'], limits: { timeoutMs: 50 } },
      denied: { argv: ['true'], image: 'none' },
      expired: { ...nowhere, expiresInMs: 1 },
      cancelled: nowhere,
    };
    for (const [outcome, job] of Object.entries(jobs)) {
      const handle = await client.submit({ ...job, callback });
      const result = await (outcome === 'cancelled' ? handle.cancel() : handle.result());
      const { method, url, headers, body } = await site.request(handle.id);
      expect([result.outcome, method, url]).toEqual([outcome, 'POST', '/hook?key=hush']);
      const event = new Webhook(secret).verify(body, headers);
      expect(event).toEqual({ type: 'job.finished', timestamp: result.provenance.finishedAt, data: result });
      expect(() => new Webhook(theirs).verify(body, headers)).toThrow('No matching signature');
      if (outcome === 'exited')
        expect(verifyResult(event.data, `${fleet.dir}/workers`)).toBe(result.provenance.signature.key);
      await expect.poll(() => client.callbacks.status(handle.id)).toMatchObject({ state: 'delivered', attempts: 1 });
      if (way === 'HTTP')
        await expect(stranger.callbacks.status(handle.id)).rejects.toMatchObject({ code: 'not_found' });
    }

    const next = await client.callbacks.rotateSecret();
    const large = await client.run({ argv: ['head', '-c', '300000', '/dev/zero'], callback });
    const { body, headers } = await site.request(large.id);
    expect(new Set([secret, next, await client.callbacks.secret()]).size).toBe(2);
    for (const each of [secret, next])
      expect(new Webhook(each).verify(body, headers)).toMatchObject({
        partial: true,
        data: { id: large.id, ok: true },
      });
    await expect(client.callbacks.rotateSecret({ secret: 'whsec_c2hvcnQ=' })).rejects.toThrow('24 to 64 bytes');

    const judged = await client.run({
      steps: [{ name: 'run', argv: ['echo', 'hi'] }],
      callback: { ...callback, format: 'judge0' },
    });
    const put = await site.request(judged.id);
    expect([put.method, new Webhook(next).verify(put.body, put.headers)]).toMatchObject(['PUT', { token: judged.id }]);
    const trail = JSON.stringify(await all(fleet.audit()));
    expect([trail.includes('callback.secret_rotated'), /hush|whsec_/.test(trail)]).toEqual([true, false]);
  },
);

test('a callback goes only where the policy and the token allow, and follows no redirect', async () => {
  const [listed, ordinary] = [
    await receiver((response) => response.writeHead(307, { location: ordinary.url }).end()),
    await receiver(),
  ];
  const fleet = await localFleet({
    policy: policyWith({ hosts: [listed.entry], attempts: 1 }, { hosts: [ordinary.entry] }),
  });
  async function ending(url: string, request: object = {}) {
    const token = await fleet.issueToken({ subject: 'a', capabilities: [], ...request });
    const { id, outcome, error } = await fleet.run({ argv: ['true'], callback: { url } }, { token });
    await expect.poll(async () => (await fleet.callbacks.status(id)).state, PATIENCE).not.toBe('pending');
    return [error?.code ?? outcome, (await fleet.callbacks.status(id)).problem];
  }
  expect(await ending(ordinary.url)).toEqual(['net_denied', expect.stringContaining('callbacks.hosts')]);
  expect(await ending(listed.url, { hosts: [ordinary.entry] })).toEqual([
    'net_denied',
    expect.stringContaining("token's hosts"),
  ]);
  expect(await ending(listed.url)).toEqual(['exited', 'the receiver answered 307']);
  expect([listed.received.length, ordinary.received.length]).toEqual([1, 0]);
  expect(await ending(ordinary.url, { capabilities: ['HttpPost'] })).toEqual(['exited', null]);

  const token = await fleet.issueToken({ subject: 'a', capabilities: ['HttpPost'] });
  const { id } = await fleet.submit({ argv: ['true'], delayMs: '1m', callback: { url: ordinary.url } }, { token });
  await fleet.revoke({ token });
  await expect.poll(() => fleet.callbacks.status(id), PATIENCE).toMatchObject({ state: 'failed', attempts: 1 });
  expect(ordinary.received).toHaveLength(1);
});

test('a failing receiver is tried again, a hanging one holds up no other, and failures can be seen', async () => {
  const hanging = await receiver(() => {});
  const site = await receiver((response, path, nth) => {
    const status = { '/flaky': nth === 1 ? 503 : 204, '/gone': 410, '/broken': 500 }[path];
    response.writeHead(status, path === '/flaky' ? { 'retry-after': '2' } : {}).end();
  });
  const policy = policyWith({ hosts: [site.entry, hanging.entry], attempts: 2, timeout: '60s' });
  const fleet = await localFleet({ policy, gateway: {} });
  const run = (url: string) => fleet.run({ argv: ['true'], callback: { url } });
  await Promise.all(Array.from({ length: 80 }, () => run(hanging.url)));
  const [flaky, gone, broken] = await Promise.all(
    ['flaky', 'gone', 'broken'].map((path) => run(`${site.url}/${path}`)),
  );

  const [first, second] = [await site.request(flaky.id), await site.request(flaky.id, 2)];
  expect(second.at - first.at).toBeGreaterThan(1900);
  expect(second.body).toBe(first.body);
  await expect
    .poll(async () => (await fleet.status()).callbacks, PATIENCE)
    .toEqual({ pending: 80, delivered: 1, failed: 2 });
  expect(hanging.received).toHaveLength(8);
  const kinds = await Promise.all(
    [flaky, gone, broken].map(async ({ id }) => (await fleet.kindsOf(id)).slice(3).join()),
  );
  expect(kinds).toEqual([
    'callback.retrying,callback.delivered',
    'callback.failed',
    'callback.retrying,callback.failed',
  ]);
  const status = await call(`${fleet.url}/v1/jobs/${broken.id}/callback`, undefined, bearer(fleet.token));
  expect(status.body).toMatchObject({
    state: 'failed',
    attempts: 2,
    receiver: site.url,
    problem: 'the receiver answered 500',
  });
  const metrics = await (await fetch(`${fleet.url}/metrics`)).text();
  expect(metrics).toMatch(/execfleet_callbacks_total\{outcome="failed".*\} 2\n/);
  const { cli } = commandLine(fleet.dir);
  const proof = await cli(['audit', 'verify', '--receipt', '-'], {
    input: JSON.stringify(await fleet.receipt(flaky.id)),
  });
  expect(proof.exitCode, proof.stderr).toBe(0);
});

test('when a worker dies, another sends the callback that it had in hand, and that of the job that it lost', async () => {
  const site = await receiver((response, path, nth) => (path === '/held' && nth === 1 ? undefined : response.end()));
  const { client, worker } = await remoteFleet((await redisProcess()).url, {
    callbacks: { hosts: [site.entry], timeout: '2s' },
  });
  const doomed = await worker('--lease', '1s');
  const lost = await client.submit({ argv: ['sh', '-c', 'echo up; exec sleep 60'], callback: { url: site.url } });
  await lost.output().next();
  const held = await client.run({ argv: ['true'], callback: { url: `${site.url}/held` } });
  await site.request(held.id);
  doomed.subprocess.kill('SIGKILL');
  await worker('--lease', '1s');
  expect(JSON.parse((await site.request(lost.id)).body).data.outcome).toBe('worker_lost');
  expect(JSON.parse((await site.request(held.id, 2)).body).data).toEqual(held);
});

test('the command line tags, delays, lists and cancels jobs, and shows callbacks and usage', async () => {
  const site = await receiver();
  const subjects = { '*': { cpu_quota: { time: '1h', per: '1d' } } };
  const fleet = await localFleet({ policy: policyWith({ hosts: [site.entry] }, { subjects }) });
  const { cli } = commandLine(fleet.dir);
  const output = async (line: string, input = '') => {
    const { stdout, stderr } = await cli(line.split(' '), { input });
    return stdout || stderr;
  };
  const secret = `whsec_${Buffer.alloc(24, 7).toString('base64')}`;
  expect(await output('callback secret --set -', secret)).toBe(`${secret}\n`);
  const { id, tags } = JSON.parse(await output(`run --json --tag batch:b1 --tag n=1 --callback ${site.url} -- true`));
  const { body, headers } = await site.request(id);
  expect([tags, new Webhook(secret).verify(body, headers).data.id]).toEqual([{ batch: 'b1', n: '1' }, id]);

  await output(
    'submit --tag batch:b1 --delay 10m -',
    toLines([{ argv: ['true'] }, { argv: ['true'], tags: { own: 'x' } }]),
  );
  expect(await output('jobs --tag batch:b1 --count')).toMatch(/^waiting +2\nrunning +0\nfinished +1, of which 1 ok/);
  expect(await output('cancel --tag batch:b1 --tag own:x')).toContain('one --tag');
  expect(parseLines(await output('cancel --tag batch:b1'))).toEqual([{ tag: 'batch:b1', jobs: 2 }]);
  expect(await output('jobs --tag batch:b1 --failed')).toMatch(
    /^.* cancelled +batch:b1 +own:x\n.* cancelled +batch:b1\n$/,
  );
  expect(JSON.parse(await output(`callback status ${id}`))).toMatchObject({ state: 'delivered' });
  expect(await output('usage')).toMatch(/^subject .*\n\S+ +0 +0 +3 .* of 3600.0 s, until /);
  const { stderr } = await cli(['batch', '-'], {
    input: `${toLines([{ argv: ['true'], image: 'none' }, { argv: [] }])}{\n`,
  });
  expect(stderr).toContain('3 done: 2 not submitted, 1 denied');
});
