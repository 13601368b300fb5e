import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { egressFleet, hostsFor, OTHER_SITE, SITE, sitesCertificate } from '../../support/fleet/egress.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { certificateIn, mockSite } from '../../support/servers/servers.ts';
import { echoWebSockets, WEBSOCKET_CLIENT } from '../../support/servers/websocket.ts';

test('inside TLS, HttpGet allows only GET, of the host that was named, from a server that proves its name', async () => {
  const tls = sitesCertificate();
  const [site, impostor] = [
    await mockSite(undefined, tls),
    await mockSite(undefined, certificateIn(temporaryDirectory(), SITE)),
  ];
  echoWebSockets(site.server);
  const policy = { hosts: hostsFor(site, impostor), inspect_tls: true };
  const fleet = await egressFleet(tls, policy, { env: { NODE_TLS_REJECT_UNAUTHORIZED: '0' } });
  const url = `https://${SITE}:${site.port}`;
  const shell = `
    curl -sS -H 'X-HTTP-Method-Override: DELETE' ${url}/canary; echo
    curl -sS ${site.url}/by-address; echo
    curl -sS -d a ${url}; curl -sS -X DELETE ${url}; curl -sS -X GET -d a ${url}
    curl -sS -d a -H 'Content-Type: application/x-git-upload-pack-request' ${url}/r/git-upload-pack
    curl -sS -H 'Connection: upgrade' -H 'Upgrade: websocket' ${url}
    curl -sS -H 'Host: ${OTHER_SITE}' ${url}
    curl -sS -H 'Host: ${SITE}:1' ${url}
    yes 'A: b' | head -3000 > /tmp/many; for scheme in https http; do curl -sS -H @/tmp/many -X GET -d a $scheme://${SITE}:${site.port}; done
    curl -sS https://${SITE}:${impostor.port}
    grep -rl 'PRIVATE KEY' /dev/egress; touch /dev/egress/bundle.pem`;
  const result = await fleet.run({ shell }, fleet.getOnly);

  expect(result.stdout.replace(/execfleet: (\S+ is not allowed: )?/g, '').split('\n')).toEqual([
    'GET /canary',
    'GET /by-address',
    'POST needs the HttpPost capability',
    'DELETE needs the HttpPost capability',
    'a request with a body needs the HttpPost capability',
    'POST needs the HttpPost capability',
    'a WebSocket needs the HttpPost capability',
    ...Array(2).fill('the request does not name that host'),
    ...Array(2).fill('a request with a body needs the HttpPost capability'),
    'DEPTH_ZERO_SELF_SIGNED_CERT',
    '',
  ]);
  expect(result.stderr).toMatch(/^touch: .*(Read-only file system|Permission denied)\n$/);
  expect(site.seen.map(({ headers }) => headers['x-http-method-override'])).toEqual([undefined, undefined]);
  expect([impostor.seen, result.provenance.methodsEnforced]).toEqual([[], true]);
  const events = await fleet.egressOf(result);
  expect(events.slice(0, 3)).toMatchObject([
    { kind: 'egress.allowed', host: SITE, port: site.port, method: 'GET' },
    { kind: 'egress.allowed', host: '127.0.0.1', method: 'GET' },
    { kind: 'egress.denied', method: 'POST' },
  ]);
  expect(JSON.stringify(events)).not.toContain('canary');
});

test('one connection carries many requests, large bodies both ways, and WebSockets', async () => {
  const tls = sitesCertificate();
  const site = await mockSite(({ url, socket }, response, body) => {
    if (url === '/large') return void response.end(Buffer.alloc(20_000_000, 'abc'));
    if (url === '/last') response.setHeader('connection', 'close');
    response.end(`${url} ${body.length} ${socket.remotePort}`);
  }, tls);
  echoWebSockets(site.server);
  const fleet = await egressFleet(tls, { hosts: hostsFor(site), inspect_tls: true });
  const python = `${WEBSOCKET_CLIENT}
import hashlib, http.client, json
client = http.client.HTTPSConnection('${SITE}', ${site.port})
def ask(path, body=None):
    client.request('POST' if body else 'GET', path, body)
    return client.getresponse().read()
first, own = ask('/a').split()[2], client.sock
print(ask('/up', (b'x' * 100_000 for _ in range(100))).split()[1:] == [b'10000000', first])
print(hashlib.sha256(ask('/large')).hexdigest())
print(ask('/last').split()[2] == first, ask('/b').split()[2] != first, client.sock is own)

s = connect('${SITE}', ${site.port})
s.sendall(b''.join(b'GET /%d HTTP/1.1\\r\\nHost: ${SITE}\\r\\n%s\\r\\n' % (n, b'Connection: close\\r\\n' * (n == 9)) for n in range(10)))
print(*re.findall(r'/(\\d) 0', s.makefile().read()))

def statuses(*requests):
    s = connect('${SITE}', ${site.port})
    s.sendall(''.join('%s HTTP/1.1\\r\\nHost: ${SITE}\\r\\n%s\\r\\n\\r\\n' % each for each in requests).encode())
    return re.findall(r'HTTP/1.1 (\\d+)', s.makefile().read())
other = ('GET /', 'Connection: Upgrade\\r\\nUpgrade: h2c')
print(*statuses(('GET /large', 'Expect: x'), ('POST /', 'Transfer-Encoding:\\r\\nContent-Length: 0'), other))

ws = WebSocket('${SITE}', ${site.port})
print(ws.receive(), ws.ask('one'), ws.ask('two'))`;
  const result = await fleet.run({ python });
  const digest = createHash('sha256').update(Buffer.alloc(20_000_000, 'abc')).digest('hex');
  expect(result.stdout, result.stderr).toBe(
    `True\n${digest}\nTrue True True\n0 1 2 3 4 5 6 7 8 9\n200 403 403\nhello one two\n`,
  );
});

test('an entry narrows its host to methods and paths, for every token and kind of job, and other hosts stay tunnels', async () => {
  const tls = sitesCertificate();
  const site = await mockSite(undefined, tls);
  const host = `${SITE}:${site.port}`;
  const narrow = [
    { host, methods: ['GET'], paths: ['/repos/acme'] },
    { host, methods: ['post'], paths: ['/issues/'] },
    { host: '127.0.0.1', methods: ['GET'], paths: ['/repos/acme'] },
  ];
  const fleet = await egressFleet(tls, { hosts: [...hostsFor(site), ...narrow] });
  const token = await fleet.tokenWith('HttpGet', 'HttpPost', 'HttpAllHosts');
  const allowed = ['/repos/acme', '/repos/acme/a%2fb?c=../d', '/issues/1 -d a', '/repos/acme -I'];
  const refused = [
    '/',
    '/repos/acme-evil',
    '/repos/acme/%2e%2e/x',
    '/repos/acme -d a',
    '/issues/1',
    '/issues/1 -X PUT',
  ];
  const status = (each: string) =>
    `curl -s --path-as-is -o /dev/null -w '%{http_code} ' -H 'X-Original-URL: /admin' https://${host}${each}`;
  const issuer = (name: string) => `curl -sv https://${name}:${site.port} 2>&1 | grep -o 'issuer: CN=[a-z.]*'`;
  const shell = [...[...allowed, ...refused].map(status), issuer(SITE), issuer(OTHER_SITE)].join('\n');
  const result = await fleet.run({ shell }, { token });

  expect(result.stdout).toBe(`${'200 '.repeat(4)}${'403 '.repeat(6)}issuer: CN=execfleet\nissuer: CN=${SITE}\n`);
  expect(site.seen.filter(({ headers }) => headers['x-original-url'])).toEqual([]);
  expect(result.provenance.methodsEnforced).toBe(false);
  const only = await fleet.issueToken({ subject: 'a', capabilities: ['ShellExecute', 'HttpGet'], hosts: [host] });
  const printed = await commandLine(fleet.dir).cli(['run', '--json', '--token', only, '--shell', '--', 'true']);
  expect(JSON.parse(printed.stdout).provenance.methodsEnforced).toBe(true);
  for (const url of [`https://${host}/admin`, `${site.url}/admin`])
    expect(await fleet.run({ http: { url } })).toMatchObject({
      outcome: 'denied',
      error: { code: 'net_denied' },
    });
});
