import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { sha256 } from '@execfleet/protocol';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { promisedBy } from '../../support/fixtures/examples.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { mockSite } from '../../support/servers/servers.ts';

const CONTROL = 'Package: hello\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: a test\n';

async function repositoryWithHello(directory: string): Promise<string> {
  for (const part of ['DEBIAN', 'usr/bin']) mkdirSync(join(directory, 'hello', part), { recursive: true });
  writeFileSync(join(directory, 'hello/DEBIAN/control'), CONTROL);
  writeFileSync(join(directory, 'hello/usr/bin/hello'), '#!/bin/sh\necho Hello, world!\n', { mode: 0o755 });
  await execa('dpkg-deb', ['--root-owner-group', '--build', 'hello'], { cwd: directory });
  const deb = readFileSync(join(directory, 'hello.deb'));
  const files = {
    'hello.deb': deb,
    Packages: `${CONTROL}Filename: ./hello.deb\nSize: ${deb.length}\nSHA256: ${sha256(deb)}\n`,
  };
  const { url } = await mockSite(({ url }, response) => {
    const body = files[url.split('/').at(-1)];
    response.writeHead(body ? 200 : 404, { 'content-length': body?.length ?? 0 }).end(body);
  });
  return `deb [trusted=yes] ${url} ./`;
}

test('the image example prints what its comments say', { timeout: 600_000 }, async () => {
  const [file, cwd] = [resolve('docs/examples/image.mjs'), temporaryDirectory()];
  const { stdout } = await execa(process.execPath, [file, 'hello', await repositoryWithHello(cwd)], {
    cwd,
    env: { XDG_CACHE_HOME: cwd },
  });
  const promised = promisedBy(readFileSync(file, 'utf8'));
  expect([stdout.split('\n'), promised.length]).toEqual([promised, 3]);
});
