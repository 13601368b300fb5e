import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { conforms } from '../../harness.ts';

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
