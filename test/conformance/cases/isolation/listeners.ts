import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { conforms, type RunOptions } from '../../harness.ts';

conforms(
  'a job reaches an allowed host and the Docker socket through the worker',
  async ({ output, base }) => {
    const [site, engine] = ['site', 'engine'].map((name) => createServer((_, response) => response.end(name)));
    const socket = join(base, 'engine.sock');
    await Promise.all([once(site.listen(0, '127.0.0.1'), 'listening'), once(engine.listen(socket), 'listening')]);
    const entry = `127.0.0.1:${(site.address() as AddressInfo).port}`;
    const shell = `curl -sS ${entry}; curl -sS --noproxy '' ${entry}; curl -sS --noproxy '*' --unix-socket /run/docker.sock http://engine/`;
    try {
      assert.equal(await output(shell, { policy: { hosts: [entry], docker_socket: socket } }), 'sitesiteengine');
    } finally {
      for (const server of [site, engine]) server.close().closeAllConnections();
    }
  },
  'curl',
);

// No name is looked up behind an upstream proxy, and this one answers every plain request itself.
async function withSiteByName(use: (options: RunOptions) => Promise<void>): Promise<void> {
  const proxy = createServer(({ url }, response) => response.end(`${url}\n`));
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const url = new URL(`http://127.0.0.1:${(proxy.address() as AddressInfo).port}`);
  await use({
    policy: { hosts: [{ host: 'site.test', methods: ['GET'] }] },
    hooks: { upstreamProxy: { url, bypass: [] } },
  }).finally(() => proxy.close().closeAllConnections());
}

const REFUSED_INSIDE_TLS = 'execfleet: site.test:443 is not allowed: the policy does not allow POST there\n';

conforms(
  "a job trusts the worker's authority, and its requests are checked inside TLS",
  ({ output }) =>
    withSiteByName(async (options) =>
      assert.equal(await output('curl -sS -d a https://site.test', options), REFUSED_INSIDE_TLS),
    ),
  'curl',
);

conforms(
  'a program that ignores the proxy finds an allowed host by its name, on the ports of the web',
  ({ output }) =>
    withSiteByName(async (options) => {
      const shell = "curl -sS --noproxy '*' http://site.test/a && curl -sS --noproxy '*' -d a https://site.test";
      assert.equal(await output(shell, options), `http://site.test:80/a\n${REFUSED_INSIDE_TLS}`);
    }),
  'curl',
  'native',
);
