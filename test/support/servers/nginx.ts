// Debian's nginx with Debian's nginx.conf, as infra/bootstrap/unpack.mjs leaves them. Only paths and ports are changed.
import { once } from 'node:events';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { resolve } from 'node:path';
import { execa } from 'execa';
import { expect, onTestFinished } from 'vitest';
import { temporaryDirectory } from '../host/temporary.ts';
import { certificateIn } from './servers.ts';

const ROOT = resolve('.cache/tools/debian');

/** `siteFor` gives what would be in sites-enabled. Resolves to the loopback port. */
export async function startNginx(siteFor: (listen: string) => string): Promise<number> {
  const [directory, port] = [temporaryDirectory(), await freePort()];
  chmodSync(directory, 0o755);
  const temporaryPaths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${directory}/${kind};`,
  );
  const settings = readFileSync(`${ROOT}/etc/nginx/nginx.conf`, 'utf8')
    .replace('include /etc/nginx/sites-enabled/*;', () => [...temporaryPaths, siteFor(`127.0.0.1:${port}`)].join('\n'))
    .replaceAll('/etc/nginx/', `${ROOT}/etc/nginx/`)
    .replace(/\/(var\/log\/nginx|run)\//g, `${directory}/`);
  writeFileSync(`${directory}/nginx.conf`, settings);
  const nginx = execa(`${ROOT}/usr/sbin/nginx`, ['-c', `${directory}/nginx.conf`, '-g', 'daemon off;']);
  onTestFinished(async () => {
    nginx.kill();
    await nginx.catch(() => {});
  });
  await Promise.race([nginx, expect.poll(() => isListening(port)).toBe(true)]);
  return port;
}

/** The set-up in the docs, before a gateway. Resolves to its port, and its certificate for fleet.example.com. */
export async function startDocumentedNginx(gatewayUrl: string): Promise<{ port: number; cert: string }> {
  const directory = temporaryDirectory();
  const { cert } = certificateIn(directory, 'fleet.example.com');
  const documented = /^```nginx\n(.*?)^```$/ms.exec(readFileSync('docs/reference/gateway.md', 'utf8'))[1];
  const port = await startNginx((listen) =>
    documented
      .replace('127.0.0.1:8003', new URL(gatewayUrl).host)
      .replace('listen 443', `listen ${listen}`)
      .replaceAll('/etc/ssl/fleet', directory),
  );
  return { port, cert };
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

async function isListening(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
