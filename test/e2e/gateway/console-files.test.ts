import { once } from 'node:events';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { createConnection } from 'node:net';
import { expect, test } from 'vitest';
import { localFleet } from '../../support/fleet/fleet.ts';

const FILES = [
  ['/', 'index.html', /^text\/html; charset=utf-8$/, 'gzip'],
  ['/console/console.js', 'console.js', /^(text|application)\/javascript; charset=utf-8$/, 'gzip'],
  ['/console/base.css', 'base.css', /^text\/css; charset=utf-8$/, 'gzip'],
  ['/console/icon.svg', 'icon.svg', /^image\/svg\+xml/, 'gzip'],
  ['/console/inter-latin-wght-normal.woff2', 'inter-latin-wght-normal.woff2', /^font\/woff2$/, undefined],
] as const;

const SECURITY_HEADERS = {
  'content-security-policy': expect.stringMatching(/^default-src 'none';.*require-trusted-types-for 'script'$/),
  'cross-origin-resource-policy': 'same-origin',
  'cross-origin-opener-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-cache',
  vary: 'accept-encoding',
};

test("the console's files have their types and security headers, are compressed, and can be revalidated", async () => {
  const { url } = await localFleet({ gateway: {}, concurrency: 0 });
  async function get(path: string, headers: Record<string, string>) {
    const response = await fetch(url + path, { headers });
    const body = Buffer.from(await response.arrayBuffer());
    return { status: response.status, headers: Object.fromEntries(response.headers), body };
  }
  for (const [path, name, type, compression] of FILES) {
    for (const accepted of ['br, gzip, deflate', 'identity']) {
      const { status, headers, body } = await get(path, { 'accept-encoding': accepted });
      expect([status, body.equals(readFileSync(`dist/console/${name}`))], path).toEqual([200, true]);
      expect(headers, path).toMatchObject({ ...SECURITY_HEADERS, 'content-type': expect.stringMatching(type) });
      expect(headers['content-encoding'], path).toBe(accepted === 'identity' ? undefined : compression);
      // Without a Cache-Control of its own, fetch adds "no-cache" to a conditional request, which asks for the whole file.
      const conditional = { 'accept-encoding': accepted, 'if-none-match': headers.etag, 'cache-control': 'max-age=0' };
      expect(await get(path, conditional), path).toMatchObject({ status: 304, headers: SECURITY_HEADERS });
    }
  }
  for (const path of ['/console/', '/console/index.html', '/console/console.js.gz', '/console/absent.js'])
    expect((await get(path, {})).status, path).toBe(404);
});

test.runIf(process.platform === 'linux')('files that were asked for on a lost connection are closed', async () => {
  const { url } = await localFleet({ gateway: {}, concurrency: 0 });
  const socket = createConnection(Number(new URL(url).port), '127.0.0.1');
  await once(socket.pause(), 'connect');
  // More than the kernel's buffers hold, so the last responses stay queued.
  socket.write('GET /console/console.js HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(30));
  await expect.poll(openCopies).toBeGreaterThan(1);
  socket.destroy();
  await expect.poll(openCopies).toBe(0);
});

/** The gateway runs in this process. */
function openCopies(): number {
  return readdirSync('/proc/self/fd').filter((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`).endsWith('/console.js');
    } catch {
      return false;
    }
  }).length;
}
