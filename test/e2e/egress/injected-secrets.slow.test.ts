import { writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { egressFleet, hostsFor, OTHER_SITE, SITE, sitesCertificate } from '../../support/fleet/egress.ts';
import { temporaryFile } from '../../support/host/temporary.ts';
import { mockSite } from '../../support/servers/servers.ts';
import { echoWebSockets, WEBSOCKET_CLIENT } from '../../support/servers/websocket.ts';

const VALUE = 'tok_Canary0123456789';
const MASKED = `Bearer ${'*'.repeat(VALUE.length)}`;

test('a job uses a secret at its one host, and never has it', async () => {
  const tls = sitesCertificate();
  const site = await mockSite(({ url, headers: { authorization = 'none', host } }, response) => {
    if (url === '/away') response.writeHead(302, { location: `https://${host?.replace(SITE, OTHER_SITE)}/` }).end();
    else if (url === '/packed') response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(authorization));
    else if (url === '/late')
      response.writeHead(200, { a: Array(3000).fill('b'), 'content-encoding': 'gzip' }).end(gzipSync(authorization));
    else if (url === '/part') response.writeHead(206).end(authorization.slice(0, 12));
    else {
      response.writeHead(200, { 'x-seen': authorization });
      for (const letter of authorization) response.write(letter);
      response.end('\n');
    }
  }, tls);
  echoWebSockets(site.server);
  const plain = await mockSite(({ headers }, response) => response.end(`${headers.authorization}\n`));
  const file = temporaryFile('token', `${VALUE}\r\n`);
  const at = (port: number) => ({
    file,
    inject: { host: `${SITE}:${port}`, header: 'Authorization', prefix: 'Bearer ' },
  });
  const policy = {
    hosts: hostsFor(site, plain),
    secrets: { api: at(site.port), rival: at(site.port), plain: at(plain.port) },
  };
  const fleet = await egressFleet(tls, policy, { options: { gateway: {} } });
  const [url, secrets] = [`https://${SITE}:${site.port}`, { TOKEN: 'api', PLAIN: 'plain' }];

  const shell = `echo $TOKEN; env | grep -c Canary; grep -c Canary ${file}
    curl -sS --compressed -r 0-9 -H "Authorization: token $TOKEN" -w '%header{x-seen}\\n' ${url}
    curl -sSL --location-trusted ${url}/away
    curl -sS http://${SITE}:${plain.port}
    curl -sS --compressed ${url}/packed ${url}/late ${url}/part
    echo tok_'Canary'0123456789`;
  const result = await fleet.run({ shell, secrets });
  expect(result.stdout.split('\n')).toEqual([
    ...['execfleet-placeholder-api', '0', MASKED, MASKED, 'none', 'undefined'],
    ...Array(2).fill('execfleet: the server compressed its answer unasked, so it cannot be searched for the secret'),
    'execfleet: the server sent a part of its answer, which may hold a part of the secret',
    // A right guess must look like any other.
    ...[VALUE, ''],
  ]);
  expect(site.seen[0].headers).toMatchObject({ authorization: `Bearer ${VALUE}`, 'accept-encoding': 'identity' });
  expect((await fleet.egressOf(result)).map(({ secrets }) => secrets)).toEqual([
    ['api'],
    ['api'],
    undefined,
    undefined,
    ['api'],
    ['api'],
    ['api'],
  ]);
  expect(site.seen[0].headers.range).toBeUndefined();
  expect(result.provenance.secrets).toEqual(['api', 'plain']);

  const python = `${WEBSOCKET_CLIENT}\nws = WebSocket('${SITE}', ${site.port})\nprint(ws.receive(), ws.ask('tok_Can'))`;
  const overHttp = await connect({ url: fleet.url, token: fleet.token });
  onTestFinished(overHttp.close);
  const session = await overHttp.openSession({ secrets });
  expect((await session.run({ python })).stdout).toBe(`${MASKED} tok_Can\n`);
  const curl = { argv: ['curl', '-sS', url] };
  expect((await overHttp.run({ steps: [curl], secrets })).steps[0].stdout).toBe(`${MASKED}\n`);
  expect((await fleet.run({ argv: [...curl.argv, '-k'] })).stdout).toBe('none\n');
  expect(await fleet.run({ ...curl, secrets: { A: 'api', B: 'rival' } })).toMatchObject({
    outcome: 'denied',
    error: { message: expect.stringContaining('sets the same header') },
  });

  writeFileSync(file, 'tok_rotated');
  fleet.worker.subprocess.kill('SIGHUP');
  await fleet.worker.printed(/reloaded/);
  await session.run(curl);
  expect(site.seen.at(-1).headers.authorization).toBe('Bearer tok_rotated');
});
