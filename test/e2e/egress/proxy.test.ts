import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { describe, expect, test } from 'vitest';
import { commandLine, sharedHost } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { certificateIn, listening, mockSite } from '../../support/servers/servers.ts';

/** Makes a client take loopback through the proxy, as it does any other host. */
const VIA_PROXY = { no_proxy: '', NO_PROXY: '' };

async function fleetFor(hosts: string[], host = sharedHost(), options = {}) {
  const fleet = await localFleet({
    policy: { ...host.policy, hosts, tools: { exec: { enable_deny_patterns: false } } },
    ...options,
  });
  const getOnly = await fleet.issueToken({
    subject: 'reader',
    capabilities: ['ShellExecute', 'PythonExec', 'HttpGet'],
  });
  const egressOf = async ({ id }: { id: string }) =>
    (await fleet.eventsOf(id)).filter(({ kind }) => kind.startsWith('egress.'));
  return { ...fleet, getOnly, egressOf };
}

describe.each([
  ['through the proxy', VIA_PROXY],
  ["at the job's own loopback", {}],
])('%s', (_, env) => {
  test('curl, wget, git, npm and Python work unchanged against an allowed host, with and without TLS', async (context) => {
    const host = sharedHost();
    const tls = certificateIn(host.path);
    const prepare =
      'git init -q repo && git -C repo -c user.name=t -c user.email=t@t commit -q --allow-empty -m served && git -C repo update-server-info';
    execFileSync('sh', ['-ec', prepare], { cwd: host.path });
    const serve: Parameters<typeof mockSite>[0] = ({ url = '' }, response) => {
      const file = `${host.path}/repo/.git${url.replace(/^\/repo|\?.*/g, '')}`;
      if (url === '/pkg')
        response.end(
          JSON.stringify({
            name: 'pkg',
            'dist-tags': { latest: '1.2.3' },
            versions: { '1.2.3': { name: 'pkg', version: '1.2.3' } },
          }),
        );
      else if (!url.startsWith('/repo')) response.end('page\n');
      else if (existsSync(file)) response.end(readFileSync(file));
      else response.writeHead(404).end();
    };
    const [plain, secure] = [await mockSite(serve), await mockSite(serve, tls)];
    const fleet = await fleetFor([plain.entry, `localhost:${secure.port}`], host);
    const hasNpm = (await fleet.run({ shell: 'command -v npm' })).ok;
    if (!hasNpm) await context.annotate('SKIPPED in part: npm is not under /usr', 'warning');

    for (const url of [plain.url, `https://localhost:${secure.port}`]) {
      const shell = `set -e
        curl -sS ${url}/a; wget -qO- --ca-certificate ${tls.cert} ${url}/a
        python3 -c 'import urllib.request as u; print(u.urlopen("${url}/a").read().decode(), end="")'
        git clone -q ${url}/repo && git -C repo log --format=%s
        ${hasNpm ? `npm view pkg version --no-update-notifier --registry ${url} --cafile ${tls.cert}` : 'echo 1.2.3'}`;
      const trusting = { CURL_CA_BUNDLE: tls.cert, SSL_CERT_FILE: tls.cert, GIT_SSL_CAINFO: tls.cert };
      const { stdout, stderr } = await fleet.run({ shell, env: { ...env, ...trusting } });
      expect(stdout, stderr).toBe('page\npage\npage\nserved\n1.2.3\n');
    }
  });

  test('methods are enforced for plain HTTP, and each connection is audited without its path', async () => {
    const site = await mockSite();
    const fleet = await fleetFor([site.entry]);
    const shell = `curl -s -H 'X-HTTP-Method-Override: DELETE' ${site.url}/canary; echo; curl -s -d a ${site.url}; curl -s -X GET -d a ${site.url}`;
    const limited = await fleet.run({ shell, env }, { token: fleet.getOnly });

    expect(limited.stdout).toMatch(
      /^GET \/canary\n.*POST needs the HttpPost capability\n.*with a body needs the HttpPost capability\n$/,
    );
    expect(site.seen.map(({ method, headers }) => [method, headers['x-http-method-override']])).toEqual([
      ['GET', undefined],
    ]);
    const events = await fleet.egressOf(limited);
    expect(events).toMatchObject([
      {
        kind: 'egress.allowed',
        payload: { subject: 'reader', method: 'GET', host: '127.0.0.1', port: site.port, addresses: ['127.0.0.1'] },
      },
      { kind: 'egress.denied', payload: { method: 'POST' } },
      { kind: 'egress.denied', payload: { method: 'GET' } },
    ]);
    expect(JSON.stringify(events)).not.toContain('canary');
    expect((await fleet.run({ shell: `echo b | curl -s -T - ${site.url}/up`, env })).stdout).toBe('PUT /up b');
  });

  test('a host that is not listed is never reached', async () => {
    const [listed, other] = [await mockSite(), await mockSite()];
    const fleet = await fleetFor([listed.entry]);
    const shell = `curl -sf ${other.url} || curl -sf -p ${other.url} || curl -sf -p -H 'Host: other.test' ${listed.url} || echo refused`;
    expect((await fleet.run({ shell, env })).stdout).toBe('refused\n');
    expect([listed.seen, other.seen]).toEqual([[], []]);
  });
});

test("a job's own loopback servers stay reachable", async () => {
  const site = await mockSite();
  const python = `
import http.server, threading, urllib.request
own = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
print([urllib.request.urlopen(f'http://{name}:{own.server_port}').status for name in ('localhost', '127.0.0.1')])`;
  const fleet = await fleetFor([site.entry]);
  const result = await fleet.run({ python });
  expect([result.stdout, await fleet.egressOf(result)]).toEqual(['[200, 200]\n', []]);
});

test('with no host allowed there is no proxy, even right after a job that had one', async () => {
  const site = await mockSite();
  const fleet = await fleetFor([site.entry], sharedHost(), { concurrency: 1 });
  const job = {
    shell: 'env | grep -ci _proxy; tail -n +2 /proc/net/tcp | wc -l; grep -c ^nameserver /etc/resolv.conf',
  };
  const tokens = [
    await fleet.issueToken({ subject: 'a', capabilities: ['ShellExecute'] }),
    await fleet.issueToken({ subject: 'a', capabilities: ['ShellExecute', 'HttpGet'], hosts: [] }),
  ];
  for (const token of [...tokens, ...tokens]) {
    expect((await fleet.run(job, { token })).stdout).toBe('0\n0\n0\n');
    expect((await fleet.run(job, { token: fleet.getOnly })).stdout).toBe('7\n2\n0\n');
  }
});

test('a tunnel carries only TLS to the server that was named, or HTTP whose method is checked', async () => {
  const received: Buffer[] = [];
  const port = await listening(
    createServer((socket) => socket.once('data', (data) => received.push(data) && socket.destroy())),
  );
  const fleet = await fleetFor([`localhost:${port}`]);
  const python = `
import socket, ssl
def tunnel():
    s = socket.create_connection(('127.0.0.1', 61080))
    s.sendall(b'CONNECT localhost:${port} HTTP/1.1\\r\\n\\r\\n')
    assert b' 200 ' in s.recv(99)
    return s
for name in ('fronted.test', 'localhost'):
    try: ssl.create_default_context().wrap_socket(tunnel(), server_hostname=name)
    except OSError: pass
for opening in (b'POST / HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n', b'SSH-2.0-x\\r\\n', bytes.fromhex('160301000601000100aabb')):
    s = tunnel(); s.sendall(opening); s.recv(99)
tunnel()`;
  const result = await fleet.run({ python }, { token: fleet.getOnly });
  expect(result.ok, result.stderr).toBe(true);
  expect(
    (await fleet.egressOf(result)).map(({ kind, payload }) => payload.reason?.replace(/.*: /, '') ?? kind),
  ).toEqual([
    'the TLS handshake names "fronted.test"',
    'egress.allowed',
    'POST needs the HttpPost capability',
    'only TLS and HTTP are carried',
    'the TLS handshake names no server',
    'nothing was sent through the tunnel',
  ]);
  expect(received.map((data) => [data[0], data.includes('localhost')])).toEqual([[0x16, true]]);
});

test('broken and slow servers, and a broken client, harm only their own job', async () => {
  const replies = [
    'nonsense\r\n\r\n',
    'HTTP/1.1 099 Odd\r\n\r\n',
    'HTTP/1.1 101 Switching\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n',
    'HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf',
    '',
  ];
  const ports = await Promise.all(
    replies.map((reply) =>
      listening(
        createServer((socket) => socket.once('data', () => (reply ? socket.end(reply) : socket.resetAndDestroy()))),
      ),
    ),
  );
  const silent = await listening(createServer());
  const endless = await mockSite((_, response) => {
    const pour = () => response.write(Buffer.alloc(65_536), (error) => error || setImmediate(pour));
    pour();
  });
  const fleet = await fleetFor([...ports, silent, endless.port].map((port) => `127.0.0.1:${port}`));
  const jobsFor = (port: number, limits = {}) => [
    { http: { url: `http://127.0.0.1:${port}` }, limits },
    { argv: ['curl', '-sf', '-o', '/dev/null', `http://127.0.0.1:${port}`], env: VIA_PROXY, limits },
  ];
  for (const job of ports.flatMap((port) => jobsFor(port)))
    expect(await fleet.run(job), JSON.stringify(job)).toMatchObject({ outcome: 'exited', ok: false });
  for (const job of [silent, endless.port].flatMap((port) => jobsFor(port, { timeoutMs: 300 })))
    expect(await fleet.run(job)).toMatchObject({ outcome: 'timed_out' });

  const python = `
import socket, struct
held = [socket.create_connection(('127.0.0.1', 61080)) for _ in range(200)]
openings = [b'\\xff' * 99, b'CONNECT :99999 HTTP/1.1\\r\\n\\r\\n', b'GET / HTTP/1.1\\r\\n\\r\\n' * 500, b'GET http://[/ HTTP/1.1\\r\\n\\r\\n', b'CONNECT 127.0.0.1:${silent} HTTP/1.1\\r\\n\\r\\n\\x16\\x03']
for index, s in enumerate(held):
    s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 0))
    try: s.sendall(openings[index % 5])
    except OSError: pass`;
  expect(await fleet.run({ python })).toMatchObject({ ok: true });
  expect(await fleet.run({ argv: ['true'] })).toMatchObject({ ok: true });
});

test('a job holds 128 connections at most, pipelining or not, and none outlives it', async () => {
  const host = sharedHost();
  const site = await mockSite(() => {});
  const fleet = await fleetFor([site.entry], host);
  const python = `
import select, socket
request = b'GET ${site.url}/ HTTP/1.0\\r\\nConnection: keep-alive\\r\\n\\r\\n'
def send(text):
    s = socket.create_connection(('127.0.0.1', 61080))
    s.sendall(text)
    return s
for follower in (request * 200, b'CONNECT ${site.entry} HTTP/1.1\\r\\n\\r\\n'):
    select.select([send(request + follower)], [], [])
held = [send(request) for _ in range(140)]
select.select(held[-1:], [], [])
open('${host.path}/done').read()`;
  execFileSync('mkfifo', ['-m', '666', `${host.path}/done`]);
  const { result } = await fleet.submit({ python });
  const open = () => site.seen.filter(({ socket }) => !socket.destroyed).length;
  await expect.poll(open).toBe(128);
  await writeFile(`${host.path}/done`, '');
  expect(await result()).toMatchObject({ ok: true });
  await expect.poll(open).toBe(0);
  expect(site.seen.length).toBeLessThanOrEqual(130);
});

test('a file name that is not ASCII comes through the proxy as it was sent', async () => {
  const reply = 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Disposition: attachment; filename="é€.txt"\r\n\r\nok';
  const port = await listening(createServer((socket) => socket.once('data', () => socket.end(reply))));
  const { stdout } = await (await fleetFor([`127.0.0.1:${port}`])).run({ argv: ['curl', '-si', `127.0.0.1:${port}`] });
  expect(stdout).toMatch(/^HTTP\/1.1 200 .*filename="é€.txt".*\r\nok$/s);
});

describe('an http job', () => {
  test('gives the body as stdout, and the status beside it, and audits no header value, query or body', async () => {
    const site = await mockSite(({ method, url, headers }, response, body) =>
      response.writeHead(url === '/gone' ? 404 : 201, { 'x-a': 'b' }).end(`${method} ${headers.authorization} ${body}`),
    );
    const fleet = await fleetFor([site.entry]);
    const result = await fleet.run({
      http: {
        method: 'delete',
        url: `${site.url}/a?key=canary`,
        headers: { Authorization: 'canary' },
        body: 'é canary',
      },
    });
    expect(result).toMatchObject({
      ok: true,
      stdout: 'DELETE canary é canary',
      http: { status: 201, headers: { 'x-a': 'b' } },
      provenance: { requiredCapabilities: ['HttpPost'] },
    });
    const events = await fleet.eventsOf(result.id);
    expect(events[1].payload.args).toMatchObject({
      kind: 'http',
      argv: ['DELETE', `${site.url}/a`],
      headers: ['Authorization'],
    });
    expect(JSON.stringify(events)).not.toContain('canary');
    expect(await fleet.run({ http: { url: `${site.url}/gone` } })).toMatchObject({
      ok: false,
      exitCode: 22,
      http: { status: 404 },
    });
  });

  test('obeys the rules at every redirect, and takes no header to another origin', async () => {
    const [allowed, forbidden] = [await mockSite(), await mockSite()];
    const first = await mockSite(({ url = '' }, response) => {
      const [, status, location] = url.split('/').map(decodeURIComponent);
      response.writeHead(Number(status), { location: location ?? url }).end();
    });
    const fleet = await fleetFor([first.entry, allowed.entry]);
    const via = (status: number, to: string, more = {}) => ({
      http: { url: `${first.url}/${status}/${encodeURIComponent(to)}`, ...more },
    });
    const posting = { method: 'POST', body: 'b', headers: { 'X-Key': 'k' } };

    expect((await fleet.run(via(307, allowed.url, posting))).stdout).toBe('POST / b');
    expect((await fleet.run(via(303, allowed.url, posting))).stdout).toBe('GET /');
    expect(allowed.seen.map(({ headers }) => headers['x-key'])).toEqual([undefined, undefined]);
    const postOnly = await fleet.issueToken({ subject: 'a', capabilities: ['HttpPost'] });
    expect(await fleet.run(via(303, allowed.url, posting), { token: postOnly })).toMatchObject({
      outcome: 'failed',
      error: { code: 'net_denied' },
    });
    expect(await fleet.run(via(302, forbidden.url))).toMatchObject({
      outcome: 'failed',
      error: { code: 'net_denied' },
    });
    expect(await fleet.run({ http: { url: forbidden.url } })).toMatchObject({
      outcome: 'denied',
      error: { code: 'net_denied' },
    });
    expect(await fleet.run({ http: { url: `${first.url}/302` } })).toMatchObject({ exitCode: 47 });
    expect(forbidden.seen).toEqual([]);
  });

  test("checks the server's certificate", async () => {
    const host = sharedHost();
    const tls = certificateIn(host.path);
    const site = await mockSite(undefined, tls);
    const job = { http: { url: `https://localhost:${site.port}/a` } };
    expect(await (await fleetFor([`localhost:${site.port}`])).run(job)).toMatchObject({ exitCode: 60 });

    const trusting = await fleetFor([`localhost:${site.port}`], host, { concurrency: 0 });
    await commandLine(trusting.dir, { NODE_EXTRA_CA_CERTS: tls.cert }).worker();
    expect(await trusting.run(job)).toMatchObject({ ok: true, stdout: 'GET /a' });
  });
});

test('a step with `network: false` does not reach a host that the other steps do', async () => {
  const site = await mockSite();
  const fleet = await fleetFor([site.entry]);
  const shell = `curl -sf -o /dev/null ${site.url} && echo reached || echo cut off`;
  const { steps } = await fleet.run({ env: VIA_PROXY, steps: [{ shell }, { shell, network: false }, { shell }] });
  expect(steps.map(({ stdout }) => stdout)).toEqual(['reached\n', 'cut off\n', 'reached\n']);
  expect(site.seen).toHaveLength(2);
});

test("discarded steps run side by side, on the job's CPUs", async () => {
  const waiting = [];
  const site = await mockSite((_, response) => {
    if (waiting.push(response) === 2) for (const each of waiting) each.end('met');
  });
  const fleet = await fleetFor([site.entry]);
  const step = { shell: `curl -sf ${site.url}`, discard: true };
  const { steps } = await fleet.run({ env: VIA_PROXY, limits: { cpus: 2, timeoutMs: 20_000 }, steps: [step, step] });
  expect(steps.map(({ stdout }) => stdout)).toEqual(['met', 'met']);
});
