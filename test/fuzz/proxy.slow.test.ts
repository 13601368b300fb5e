// A job and its server both send rubbish. FUZZ_SEED and FUZZ_ROUNDS make another or a longer run.
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:tls';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { egressFleet, hostsFor, SITE, sitesCertificate } from '../support/fleet/egress.ts';
import { listening } from '../support/servers/servers.ts';

const [seed, rounds] = [Number(process.env.FUZZ_SEED ?? 1), Number(process.env.FUZZ_ROUNDS ?? 600)];

const ANSWERS = [
  'HTTP/1.1 200 OK\r\nContent-Length: 2\r\nSet-Cookie: a\r\n\r\nok',
  'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: A\r\n\r\n2\r\nok\r\n0\r\nA: b\r\n\r\n',
  'HTTP/1.1 103 Early\r\nLink: a\r\n\r\nHTTP/1.1 204 None\r\n\r\n',
  'HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x7f\xff\xff\xff\xff\xff\xff\xff\xffa',
  'HTTP/1.0 304 Same\r\nContent-Encoding: gzip\r\n\r\nmore',
];

const answerSchema = fc.record({
  text: fc.constantFrom(...ANSWERS),
  at: fc.nat(120),
  cut: fc.constantFrom(0, 0, 1, 1000),
  added: fc.constantFrom('', '', '\r\n', '\0', '\xff', '9', ' '),
  ending: fc.constantFrom('write', 'write', 'end', 'destroy'),
});

test('damaged requests, handshakes, queries and answers take no worker down', {
  timeout: 60_000 + rounds * 100,
}, async () => {
  const tls = sitesCertificate();
  const answers = fc.sample(answerSchema, { seed, numRuns: 1000 });
  let asked = 0;
  const server = createServer({ cert: readFileSync(tls.cert), key: readFileSync(tls.key) }, (socket) =>
    socket
      .on('error', () => {})
      .on('data', (request) => {
        if (request.includes('GET /well')) return void socket.end('HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nwell');
        const { text, at, cut, added, ending } = answers[asked++ % answers.length];
        socket.write(text.slice(0, at) + added + text.slice(at + cut), 'latin1');
        if (ending !== 'write') socket[ending]();
      }),
  );
  const port = await listening(server);
  const secrets = { api: { env: 'API', inject: { host: `${SITE}:${port}`, header: 'X-Key' } } };
  const policy = { hosts: hostsFor({ port }), inspect_tls: true, secrets };
  const fleet = await egressFleet(tls, policy, { env: { API: 'canary' } });
  let log = '';
  fleet.worker.subprocess.stderr.on('data', (text) => {
    log += text;
  });
  const python = readFileSync('test/fuzz/proxy.py', 'utf8');
  const fuzz = (count: number, own = seed, more = {}) =>
    fleet.run({ python, args: [SITE, port, own, count].map(String), limits: { timeoutMs: 'max' }, ...more });
  const openFiles = () => readdirSync(`/proc/${fleet.worker.subprocess.pid}/fd`).length;

  await Promise.all([fuzz(0), fuzz(0)]);
  const before = openFiles();
  const results = await Promise.all([fuzz(rounds), fuzz(rounds, seed + 1, { secrets: { KEY: 'api' } })]);
  expect(
    results.map(({ stdout, stderr }) => stdout + stderr),
    log,
  ).toEqual(['well\n', 'well\n']);
  expect(asked).toBeGreaterThan(rounds / 20);
  expect(log).not.toMatch(/Warning|"level":"?(error|fatal|50|60)/);
  await expect.poll(openFiles).toBeLessThanOrEqual(before + 4);
});
