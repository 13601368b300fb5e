import { expect, test } from 'vitest';
import { egressFleet, hostsFor, OTHER_SITE, SITE, sitesCertificate } from '../../support/fleet/egress.ts';
import { mockSite } from '../../support/servers/servers.ts';
import { mockUpstreamProxy } from '../../support/servers/upstream-proxy.ts';

const DIRECT = "curl -sSk --noproxy '*'";

test('a program that ignores the proxy reaches allowed hosts, and no other name is looked up', async () => {
  const tls = sitesCertificate();
  const [secure, plain] = [await mockSite(undefined, tls), await mockSite()];
  const fleet = await egressFleet(tls, {
    hosts: hostsFor(secure, plain).filter((host) => !host.startsWith(OTHER_SITE)),
  });
  const shell = `${DIRECT} https://${SITE}:${secure.port}/a; ${DIRECT} http://${SITE}:${plain.port}/b; echo
    ${DIRECT} -d a http://${SITE}:${plain.port}
    ${DIRECT} http://secret.${OTHER_SITE}; ${DIRECT} http://secret.${OTHER_SITE}; echo $?
    address=$(getent hosts ${SITE} | cut -d' ' -f1)
    ${DIRECT} --resolve ${OTHER_SITE}:${secure.port}:$address https://${OTHER_SITE}:${secure.port}; echo $?
    ${DIRECT} -H 'Host: ${OTHER_SITE}' http://$address:${plain.port}`;
  const result = await fleet.run({ shell }, fleet.getOnly);
  expect(result.stdout).toMatch(/^GET \/aGET \/b\n.*needs the HttpPost.*\n6\n35\n.*not among the policy's hosts\n$/);
  expect(fleet.lookups()).toEqual([SITE]);
  expect((await fleet.egressOf(result)).map(({ kind, host }) => `${kind} ${host}`)).toEqual([
    ...[`egress.allowed ${SITE}`, `egress.allowed ${SITE}`, `egress.denied ${SITE}`],
    ...[`egress.denied secret.${OTHER_SITE}`, `egress.denied ${OTHER_SITE}`, `egress.denied ${OTHER_SITE}`],
  ]);
});

test("behind an upstream proxy, the worker resolves no name, and still checks the policy's hosts", async () => {
  const tls = sitesCertificate();
  const [secure, plain] = [await mockSite(undefined, tls), await mockSite()];
  const proxy = await mockUpstreamProxy({ 443: secure.port, 80: plain.port }, 'p@ss: é', tls);
  const near = [`near.test:${plain.port}`, plain.entry];
  const policy = { hosts: [SITE, OTHER_SITE, 'own.test:8080', 'silent.test', ...near], inspect_tls: [SITE] };
  const flags = ['--upstream-proxy', proxy.url, '--upstream-bypass', 'near.test'];
  const fleet = await egressFleet(tls, policy, { flags });
  const urls = [`https://${SITE}`, `https://${OTHER_SITE}`, `http://${SITE}`, ...near.map((host) => `http://${host}`)];
  const shell = `python3 -c 'import socket; socket.socket().bind(("", 8080))' || exit
    for url in ${urls.join(' ')}; do curl -sS $url/a; ${DIRECT} $url/b; done; curl -sS http://unlisted.test; curl -sS -X TRACE http://${SITE}`;
  const result = await fleet.run({ shell });

  expect(result.stdout, result.stderr).toMatch(
    /^(GET \/aGET \/b){5}execfleet: .*not among.*\n.*TRACE is not passed.*\n$/,
  );
  const waiting = await fleet.submit({ http: { url: 'https://silent.test' } });
  await expect.poll(() => proxy.asked.at(-1)).toBe('CONNECT silent.test:443');
  expect((await waiting.cancel()).outcome).toBe('cancelled');
  expect((await fleet.run({ http: { url: `https://${SITE}/c` } })).stdout).toBe('GET /c');
  const delivered = await fleet.run({ argv: ['true'], callback: { url: `http://${OTHER_SITE}/done` } });
  await expect.poll(() => plain.seen.at(-1)?.headers['webhook-id']).toBe(delivered.id);
  expect([...new Set(proxy.asked)]).toEqual([
    ...[`CONNECT ${SITE}:443`, `CONNECT ${OTHER_SITE}:443`, `GET http://${SITE}:80/a`, `GET http://${SITE}:80/b`],
    'CONNECT silent.test:443',
    `POST http://${OTHER_SITE}:80/done`,
  ]);
  expect(fleet.lookups()).toEqual(['near.test']);
  const events = await fleet.egressOf(result);
  expect(events[0]).toMatchObject({ host: SITE, addresses: [], proxy: `127.0.0.1:${proxy.port}` });
  expect(JSON.stringify(events)).not.toContain('p%40ss');
});

test('an upstream proxy that refuses the worker is named as the cause', async () => {
  const proxy = await mockUpstreamProxy({}, 'right');
  const env = { EXECFLEET_UPSTREAM_PROXY: proxy.url.replace('right', 'wrong') };
  const fleet = await egressFleet(sitesCertificate(), { hosts: [SITE, OTHER_SITE], inspect_tls: [SITE] }, { env });
  const result = await fleet.run({ shell: `curl -sS http://${SITE} https://${SITE} https://${OTHER_SITE}` });
  expect((await fleet.egressOf(result)).at(-1).reason).toMatch(/other.test.*the status 407/);
  expect(result.stdout).toBe('execfleet: the upstream proxy answered with the status 407\n'.repeat(2));
});
