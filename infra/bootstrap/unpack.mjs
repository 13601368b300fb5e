// Debian's servers for the tests, unpacked beneath the checkout.
import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, insist, ROOT, say } from './shell.mjs';

export const TOOLS = join(ROOT, '.cache/tools');

/** Debian's own, whatever else is on the PATH, since its default settings are what is tested. */
export function unpackNginx() {
  if (!existsSync(join(TOOLS, 'debian/etc/nginx/nginx.conf'))) unpack('nginx', 'nginx-common');
}

/**
 * Installing these would start a server.
 * @param {string[]} packages
 */
export function unpack(...packages) {
  say(`fetching Debian's ${packages.join(' and ')}`);
  const cwd = join(TOOLS, 'download');
  mkdirSync(cwd, { recursive: true });
  const download = ['apt-get', 'download', ...packages];
  if (!attempt(download, { cwd }).ok) {
    attempt(['apt-get', 'update']);
    insist(download, { cwd });
  }
  for (const file of readdirSync(cwd)) insist(['dpkg-deb', '--extract', file, '../debian'], { cwd });
  rmSync(cwd, { recursive: true });
}
