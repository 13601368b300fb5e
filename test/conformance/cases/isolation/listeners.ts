import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readdirSync, readlinkSync } from 'node:fs';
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

/** The inodes of the sockets that this process, which is the worker here, has open. */
function ownSockets(): string[] {
  return readdirSync('/proc/self/fd').flatMap((fd) => {
    const link = existsSync(`/proc/self/fd/${fd}`) ? readlinkSync(`/proc/self/fd/${fd}`) : '';
    return /^socket:\[(\d+)]$/.exec(link)?.slice(1) ?? [];
  });
}

conforms(
  "the worker is given a job's listeners only once the job uses one",
  async ({ run }) => {
    // Prints the inode of the proxy's listener, and waits to be stopped.
    const show = `while read -r _ _ _ state _ _ _ _ _ inode _; do [ "$state" != 0A ] || { echo $inode; break; }; done </proc/net/tcp; sleep 60`;
    async function isHeldByWorker(first: string): Promise<boolean | undefined> {
      const stop = new AbortController();
      let isHeld: boolean | undefined;
      function onOutput(_stream: unknown, piece: Buffer): void {
        assert.match(String(piece), /^\d+\n$/);
        isHeld = ownSockets().includes(String(piece).trim());
        stop.abort();
      }
      await run(
        { shell: `${first}; ${show}` },
        {
          policy: { hosts: ['allowed.invalid'] },
          hooks: { onOutput, signal: stop.signal },
        },
      );
      return isHeld;
    }
    assert.equal(await isHeldByWorker('true'), false);
    assert.equal(await isHeldByWorker('curl -s -o /dev/null http://refused.invalid'), true);
  },
  'curl',
  'native',
);

conforms(
  'each of many listeners is served, though the job before ended while its own were on their way',
  async ({ output }) => {
    const sites = Array.from({ length: 12 }, (_, at) => createServer((_request, response) => response.end(`${at} `)));
    await Promise.all(sites.map((site) => once(site.listen(0, '127.0.0.1'), 'listening')));
    const ports = sites.map((site) => (site.address() as AddressInfo).port);
    const policy = { hosts: ports.map((port) => `127.0.0.1:${port}`) };
    // The job connects and ends while the worker is held up.
    const onOutput = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
    const python = `import socket, time\nprint(flush=True); time.sleep(0.05)\nsocket.create_connection(("127.0.0.1", ${ports[0]})); time.sleep(0.05)`;
    try {
      await output({ python }, { policy, hooks: { onOutput } });
      const shell = `curl -sS ${policy.hosts.toReversed().join(' ')}`;
      assert.equal(await output(shell, { policy }), '11 10 9 8 7 6 5 4 3 2 1 0 ');
    } finally {
      for (const site of sites) site.close().closeAllConnections();
    }
  },
  'curl',
  'python3',
  'native',
);
