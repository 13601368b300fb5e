import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { sha256 } from '@execfleet/protocol';
import { execa } from 'execa';
import { connect } from 'execfleet';
import { describe, expect, test } from 'vitest';
import { sharedHost } from '../../support/fleet/cli.ts';
import { fleetOnHost, fleetOver, HOST_CAPABILITIES, localFleet } from '../../support/fleet/fleet.ts';
import { serving, watching } from '../../support/fleet/sessions.ts';

const OPEN = { open: true } as const;

describe.each(['Redis', 'HTTP'] as const)('over %s', (way) => {
  test('input arrives in order, also before the start and beyond what may wait, and is audited by digest', async () => {
    const { fleet, client } = await fleetOver(way);
    const job = await client.submit({ shell: 'sleep 0.2; sha256sum', stdin: OPEN });
    const pieces = [...Array.from({ length: 200 }, (_, at) => Buffer.from(`${at}\n`)), randomBytes(3_000_000)];
    await Promise.all([...pieces.map(job.write), job.endStdin()]);
    const whole = Buffer.concat(pieces);
    expect(await job.result()).toMatchObject({
      stdout: `${sha256(whole)}  -\n`,
      stdinBytes: whole.length,
      provenance: { sha256: { stdin: sha256(whole) } },
    });
    expect((await fleet.eventsOf(job.id)).at(-1).payload.input).toEqual({ bytes: whole.length, sha256: sha256(whole) });
    await expect(client.job(job.id).write('late')).rejects.toMatchObject({ code: 'input_closed' });
    await job.kill();
    expect(await fleet.redis.keys('*:live:*:*')).toEqual([]);
  });

  test('a REPL in a terminal is driven by one client and then by another, and a narrower token cannot type', async () => {
    const { fleet, clientFor } = await fleetOver(way);
    const clientWith = async (capabilities: readonly string[], subject = 's') =>
      clientFor(await fleet.issueToken({ subject, capabilities }));
    const session = await (await clientWith(HOST_CAPABILITIES)).openSession();
    const repl = await session.spawn({ argv: ['python3', '-q'], pty: { cols: 80, rows: 24 } });
    const sees = watching(repl);
    await sees(/>>> /);
    await repl.write('import os; x = 6\n');
    // Before its prompt, readline could undo a change of size.
    await sees(/>>> /);
    await repl.resize({ cols: 120, rows: 40 });

    await expect((await clientWith(['FilesystemRead'])).job(repl.id).write('1')).rejects.toThrow('lacks ShellExecute');
    await expect((await clientWith(HOST_CAPABILITIES, 't')).job(repl.id).write('1')).rejects.toThrow('no job');
    const other = (await clientWith(HOST_CAPABILITIES)).job(repl.id);
    await other.write('print(x * 7, os.get_terminal_size().columns)\n');
    await sees(/42 120/);
    await other.kill('SIGKILL');
    expect(await repl.result()).toMatchObject({ outcome: 'signaled', signal: 'SIGKILL' });
    expect((await fleet.kindsOf(repl.id)).slice(-3)).toEqual(['job.attached', 'job.signalled', 'job.finished']);
  });

  test('a job without live input takes a signal and nothing else', async () => {
    const { client } = await fleetOver(way);
    const job = await client.submit({ shell: 'trap "exit 9" INT; echo up; sleep 900' });
    await watching(job)(/up/);
    await expect(job.write('x')).rejects.toThrow('neither a pty nor');
    await expect(job.kill('SIGNOPE')).rejects.toMatchObject({ code: 'invalid_args' });
    await job.kill('SIGINT');
    expect((await job.result()).exitCode).toBe(9);
  });

  test('a server in a session answers fetch and a forwarded port, whatever the size', async () => {
    const { client } = await fleetOver(way);
    await using session = await client.openSession();
    await expect(session.fetch(8000, '/')).rejects.toThrow('nothing in the session listens there');
    const large = randomBytes(6_000_000);
    await Promise.all([
      session.write('site/index.html', 'héllo'),
      session.write('large', large),
      session.run(serving(8000)),
    ]);

    const page = await session.fetch(8000, '/site');
    expect([page.status, page.headers.get('content-type'), await page.text()]).toEqual([200, 'text/html', 'héllo']);
    expect((await session.fetch(8000, '/site', { redirect: 'manual' })).status).toBe(301);
    expect((await session.fetch(8000, '/', { method: 'POST', body: 'x' })).status).toBe(501);

    await using forwarding = await session.forward(8000);
    const got = await fetch(`http://127.0.0.1:${forwarding.port}/large`);
    expect(sha256(Buffer.from(await got.arrayBuffer()))).toBe(sha256(large));
  });

  test('a connection carries bytes both ways at once, as a WebSocket needs', async () => {
    const { client } = await fleetOver(way);
    await using session = await client.openSession();
    const echo = "require('net').createServer((s) => s.pipe(s)).listen(9000, 'localhost', () => console.log('up'))";
    await watching(await session.spawn({ argv: ['node', '-e', echo] }))(/up/);
    await using forwarding = await session.forward(9000);
    const socket = connectTcp(forwarding.port, forwarding.host);
    // The first byte of a character must not wait for the rest.
    socket.write(Buffer.from([0xf0]));
    expect([...(await once(socket, 'data'))[0]]).toEqual([0xf0]);
    const data = randomBytes(4_000_000);
    socket.end(data);
    expect(sha256(Buffer.concat(await socket.toArray()))).toBe(sha256(data));
  });
});

test('a message that is sent twice is taken once, and one after a gap is refused', async () => {
  const fleet = await localFleet({ gateway: {} });
  const job = await fleet.submit({ argv: ['cat'], stdin: OPEN });
  const headers = { authorization: `Bearer ${fleet.token}` };
  const send = async (body: object) =>
    (await fetch(`${fleet.url}/v1/jobs/${job.id}/input`, { method: 'POST', headers, body: JSON.stringify(body) }))
      .status;
  const statuses = [];
  for (const [seq, text] of [
    [1, 'a'],
    [1, 'a'],
    [3, 'c'],
    [2, 'b'],
    [1, 'a'],
    [3, 'c'],
  ])
    statuses.push(await send({ writer: 'w', seq, text }));
  expect([...statuses, await send({}), await send({ end: true })]).toEqual([200, 200, 400, 200, 200, 200, 400, 200]);
  expect((await job.result()).stdout).toBe('abc');
  expect(await send({ text: 'd' })).toBe(409);
});

test('input arrives once and in order while every connection to Redis is cut again and again', async () => {
  const fleet = await localFleet();
  await using session = await fleet.openSession();
  const job = await session.spawn({ argv: ['cat'] });
  const lines = Array.from({ length: 60 }, (_, at) => `${at}\n`);
  for (const [at, line] of lines.entries()) {
    const cuts = at % 20 === 10 ? ['normal', 'pubsub'].map((type) => fleet.redis.client('KILL', 'TYPE', type)) : [];
    await Promise.all([job.write(line), ...cuts]);
  }
  await job.endStdin();
  expect((await job.result()).stdout).toBe(lines.join(''));
});

test('the policy can have all live input recorded', async () => {
  const fleet = await localFleet({ policy: sharedHost({ record_input: true }).policy });
  const job = await fleet.submit({ shell: 'read -r a; read -r b', pty: {} });
  await job.write('first\n');
  await job.write('second\n');
  await job.result();
  const recorded = (await fleet.eventsOf(job.id)).filter(({ kind }) => kind === 'job.input');
  expect(recorded.map(({ payload }) => [payload.offset, atob(payload.base64)])).toEqual([
    [0, 'first\n'],
    [6, 'second\n'],
  ]);
});

test("a token with a lower ceiling cannot type into a job, and a terminal's input ends in the middle of a line", async () => {
  const { fleet, tokenFor } = await fleetOnHost();
  const job = await fleet.submit({ argv: ['cat'], pty: {} }, { token: await tokenFor('agent') });
  await using narrow = await connect({
    dir: fleet.dir,
    token: await tokenFor('agent', { limits: { memoryBytes: '16m' } }),
  });
  await expect(narrow.job(job.id).write('a')).rejects.toThrow('as high a ceiling on memoryBytes');
  await job.write('ab');
  await job.endStdin();
  expect(await job.result()).toMatchObject({ ok: true, stdout: 'abab' });
});

test('a connection that the server resets fails, as does a write after its end, and fetch unpacks a body', async () => {
  const { fleet } = await fleetOnHost();
  const session = await fleet.openSession();
  const source = `const net = require('net');
    net.createServer((s) => s.once('data', () => s.resetAndDestroy())).listen(9001);
    net.createServer((s) => s.end('bye')).listen(9002);
    require('http').createServer((_, r) => r.setHeader('content-encoding', 'gzip').end(require('zlib').gzipSync('packed')))
      .listen(9003, () => console.log('up'))`;
  await watching(await session.spawn({ argv: ['node', '-e', source] }))(/up/);
  const reset = session.connect(9001);
  reset.write('a');
  await expect(reset.toArray()).rejects.toMatchObject({ details: { errno: 'ECONNRESET' } });
  const ended = session.connect(9002);
  await once(ended.resume(), 'end');
  ended.write('a');
  expect(await once(ended, 'error')).toMatchObject([{ code: 'input_closed' }]);
  expect(await (await session.fetch(9003)).text()).toBe('packed');
});

test('a signal ends the reading of a quiet job over HTTP, even after a garbage collection', async () => {
  const { fleet } = await fleetOnHost({ gateway: {} });
  const { id } = await fleet.submit({ shell: 'echo a; sleep 900' });
  const source = `import { setImmediate as turn } from 'node:timers/promises';
    import { connect } from 'execfleet';
    const [client, stop] = [await connect(), new AbortController()];
    const chunks = client.output('${id}', { signal: stop.signal });
    await chunks.next();
    const next = chunks.next();
    for (const _ of [1, 2, 3]) await turn().then(gc);
    stop.abort();
    console.log((await next).done);`;
  const env = { EXECFLEET_URL: fleet.url, EXECFLEET_TOKEN: fleet.token };
  const args = ['--expose-gc', '--input-type=module', '-e', source];
  expect((await execa(process.execPath, args, { env, timeout: 10_000 })).stdout).toBe('true');
  await fleet.cancel(id);
});

test('giving up on a quiet response ends its connection', async () => {
  const { fleet } = await fleetOnHost();
  const session = await fleet.openSession();
  const source = `require('http').createServer((_, r) => r.on('close', () => console.log('gone')).write('a')).listen(9000, () => console.log('up'))`;
  const sees = watching(await session.spawn({ argv: ['node', '-e', source] }));
  await sees(/up/);
  for await (const piece of (await session.fetch(9000)).body) if (piece.length > 0) break;
  expect((await sees(/gone/))[0]).toBe('gone');
});
