import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { e2b, e2bFleet, pointAt, SDKS, transcript } from '../../support/fleet/e2b.ts';
import { egressFleet, hostsFor, OTHER_SITE, SITE, sitesCertificate } from '../../support/fleet/egress.ts';
import { mockSite } from '../../support/servers/servers.ts';

const SERVER = String.raw`
import http.server, json
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get('content-length', 0)))
        answer = json.dumps({'path': self.path, 'filler': 'x' * 300000 * ('upgrade' in self.headers), 'bytes': len(body), 'headers': dict(self.headers)}).encode()
        self.send_response(201)
        for name, value in [('content-length', len(answer)), ('set-cookie', 'a=1'), ('set-cookie', 'b=2'), ('content-disposition', '中'.encode().decode('latin1'))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)
    def do_PUT(self):
        self.rfile.read()
    def do_GET(self):
        self.wfile.write(b'HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: shout\r\n\r\nhello ')
        self.wfile.write(self.rfile.readline().upper())
        self.close_connection = True
server = http.server.ThreadingHTTPServer(('127.0.0.1', 3000), Handler)
print('listening', flush=True)
server.serve_forever()`;

async function serving(Sandbox: typeof e2b.Sandbox, options = {}) {
  const sandbox = await Sandbox.create(options);
  const out = transcript();
  await sandbox.files.write('server.py', SERVER);
  await sandbox.commands.run('python3 server.py', { background: true, onStdout: out.add });
  await out.until('listening');
  return sandbox;
}

const open = (host: string, { headers = {}, port = host.split(':')[1], ...more } = {}) =>
  request({ host: '127.0.0.1', port, method: 'POST', path: '/a?b', headers: { host, ...headers }, ...more });

async function visit(host: string, options = {}, body = '') {
  const [response] = await once(open(host, options).end(body), 'response');
  return { status: response.statusCode, headers: response.headers, body: JSON.parse(await text(response)) };
}

test.each(SDKS)(
  "e2b %s: a sandbox's port is served by its host name, and never on the gateway's origin",
  async (_, { Sandbox }) => {
    const fleet = await e2bFleet({ gateway: { e2bDomain: 'localhost' } });
    const sandbox = await serving(Sandbox);
    const host = sandbox.getHost(3000);
    expect(await visit(host, {}, 'x'.repeat(3_000_000))).toMatchObject({
      ...{ status: 201, headers: { 'set-cookie': ['a=1', 'b=2'] } },
      body: { path: '/a?b', bytes: 3_000_000, headers: { host } },
    });
    const many = await Promise.all(Array.from({ length: 80 }, () => visit(host)));
    expect(new Set(many.map(({ status }) => status))).toEqual(new Set([201]));

    expect((await visit(host, { path: '/100%' })).body.path).toBe('/100%');
    const offering = { headers: { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c' } };
    expect(await visit(host, offering, 'some body')).toMatchObject({ status: 201, body: { bytes: 9 } });
    const get = `GET / HTTP/1.1\r\nhost: x\r\n`;
    const pipelining = connect(Number(host.split(':')[1]), '127.0.0.1').on('error', () => {});
    pipelining.resume().write(`${get}\r\n${get}connection: upgrade\r\nupgrade: websocket\r\n\r\n`);
    await new Promise((resolve) => pipelining.once('close', resolve));
    expect((await visit(host, { method: 'GET' })).status).toBe(502);

    const upgrading = open(host, { method: 'GET', headers: { connection: 'upgrade', upgrade: 'shout' } }).end();
    const [, socket, head] = await once(upgrading, 'upgrade');
    socket.write('there\n');
    expect(head + (await text(socket))).toBe('hello THERE\n');

    const asking = { connection: 'upgrade', upgrade: 'websocket' };
    expect((await visit(host, { headers: asking })).body.filler).toHaveLength(300_000);
    const jobCount = async () => (await fleet.sessions())[0]?.jobs?.length;
    await expect.poll(jobCount).toBe(1);
    const abandoned = open(host, { method: 'PUT', headers: asking }).on('error', () => {});
    abandoned.end();
    await expect.poll(jobCount).toBe(2);
    abandoned.destroy();
    await expect.poll(jobCount).toBe(1);

    expect(await visit(sandbox.getHost(3001))).toMatchObject({
      status: 502,
      body: { message: expect.stringContaining('port 3001') },
    });
    expect((await visit(host, { port: new URL(fleet.url ?? '').port })).status).toBe(403);
    expect((await visit(`localhost:${host.split(':')[1]}`, { path: '/v1/run' })).status).toBe(404);
    expect(JSON.stringify(await fleet.jobEvents())).toContain('["connect","3000"]');
    await sandbox.pause();
    expect((await visit(host)).status).toBe(502);
  },
);

test.each(SDKS)(
  "e2b %s: a private port takes its sandbox's traffic token, which the server does not see",
  async (_, { Sandbox }) => {
    await e2bFleet({ gateway: { e2bDomain: 'localhost' } });
    const maskRequestHost = 'localhost:$' + '{PORT}';
    const sandbox = await serving(Sandbox, { network: { allowPublicTraffic: false, maskRequestHost } });
    const other = await Sandbox.create();
    const withToken = (token = '') => visit(sandbox.getHost(3000), { headers: { 'e2b-traffic-access-token': token } });
    const wrong = [
      visit(sandbox.getHost(3000)),
      withToken(other.trafficAccessToken),
      withToken(sandbox.envdAccessToken),
    ];
    expect((await Promise.all(wrong)).map(({ status }) => status)).toEqual([403, 403, 403]);
    const { headers } = (await withToken(sandbox.trafficAccessToken)).body;
    expect(headers.host).toBe('localhost:3000');
    expect(headers).not.toHaveProperty('e2b-traffic-access-token');
  },
);

test('an upgrade that sends bytes before its answer has them passed on, and holds no place once it is abandoned', async () => {
  const fleet = await e2bFleet({ gateway: { e2bDomain: 'localhost' } });
  const host = (await serving(e2b.Sandbox)).getHost(3000);
  function upgrade(method: string, early: string) {
    const socket = connect(Number(host.split(':')[1]), '127.0.0.1').on('error', () => {});
    socket.write(`${method} / HTTP/1.1\r\nhost: ${host}\r\nconnection: upgrade\r\nupgrade: shout\r\n\r\n${early}`);
    return socket;
  }
  expect(await text(upgrade('GET', 'early\n'))).toMatch(/hello EARLY\n$/);

  const jobCount = async () => (await fleet.sessions())[0]?.jobs?.length;
  await expect.poll(jobCount).toBe(1);
  for (const [withHeaders, later] of [
    [1, 0],
    [0, 1],
    [30_000, 30_000],
    [1, 1_000_000],
  ] as const) {
    const socket = upgrade('PUT', 'x'.repeat(withHeaders));
    await expect.poll(jobCount).toBe(2);
    socket.end('x'.repeat(later));
    await expect.poll(jobCount).toBe(1);
    socket.destroy();
  }
});

test('the network options narrow the policy, and never widen it', async () => {
  const [site, unlisted] = [await mockSite(), await mockSite()];
  const gateway = { dialects: ['e2b'] };
  const fleet = await egressFleet(sitesCertificate(), { hosts: hostsFor(site) }, { options: { gateway } });
  pointAt(fleet.e2bUrl, fleet.e2bKey);
  const urls = [`${SITE}:${site.port}`, `${OTHER_SITE}:${site.port}`, `${SITE}:${unlisted.port}`];
  const script = `for url in ${urls.join(' ')}; do curl -sf -m 20 http://$url >/dev/null && printf y || printf n; done`;
  const reach = async ({ commands }: InstanceType<typeof e2b.Sandbox>) => (await commands.run(script)).stdout;

  for (const [, { Sandbox, ALL_TRAFFIC }] of SDKS) {
    expect(await reach(await Sandbox.create())).toBe('yyn');
    expect(await reach(await Sandbox.create({ allowInternetAccess: false }))).toBe('nnn');
    const sandbox = await Sandbox.create({ network: { allowOut: [SITE], denyOut: [ALL_TRAFFIC] } });
    expect(await reach(sandbox)).toBe('ynn');
    await sandbox.updateNetwork({ denyOut: [SITE] });
    expect(await reach(sandbox)).toBe('nyn');
    await sandbox.pause();
    expect(await reach(await sandbox.connect())).toBe('nyn');
    await sandbox.updateNetwork({ denyOut: ['127.0.0.0/8'] });
    expect(await reach(sandbox)).toBe('nnn');
    await sandbox.updateNetwork({});
    expect(await reach(sandbox)).toBe('yyn');
  }
  expect(unlisted.seen).toEqual([]);
});

test.each(SDKS)(
  'e2b %s: any gateway serves any sandbox, also when the one that made it has been killed',
  async (_, { Sandbox }) => {
    const fleet = await e2bFleet();
    const start = () =>
      commandLine(fleet.dir).gateway('--dialect', 'e2b', '--e2b-domain', 'localhost', '--e2b-port', '0');
    const first = await start();
    pointAt(`${first.url}/e2b`, fleet.e2bKey);
    const made = await serving(Sandbox, { metadata: { by: 'first' } });
    const { pid } = await made.commands.run('read line; echo "got $line"', { background: true, stdin: true });
    first.subprocess.kill('SIGKILL');

    pointAt(`${(await start()).url}/e2b`, fleet.e2bKey);
    const sandbox = await Sandbox.connect(made.sandboxId);
    const joined = await sandbox.commands.connect(pid);
    await sandbox.commands.sendStdin(pid, 'it\n');
    expect((await joined.wait()).stdout).toBe('got it\n');
    expect((await visit(sandbox.getHost(3000))).status).toBe(201);
    expect(await Sandbox.list().nextItems()).toMatchObject([{ metadata: { by: 'first' } }]);
    const [fork] = await sandbox.fork();
    expect([await (fork as typeof sandbox).files.exists('server.py'), await sandbox.kill()]).toEqual([true, true]);
  },
);
