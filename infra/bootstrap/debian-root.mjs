import { existsSync, readFileSync } from 'node:fs';
import { giveUp, insist } from './shell.mjs';

/**
 * Makes a small Debian system as a tar file, from this host's own package sources.
 * @param {string} tar
 * @param {string[]} packages
 */
export function makeDebianRoot(tar, packages) {
  const sources = ['/etc/apt/sources.list.d/debian.sources', '/etc/apt/sources.list'].find(existsSync);
  const suite = /^VERSION_CODENAME=(.+)$/m.exec(readFileSync('/etc/os-release', 'utf8'))?.[1];
  if (!sources || !suite) giveUp('the image is made from the package sources of a Debian host');
  insist(['mmdebstrap', '--variant=apt', ...packages.map((name) => `--include=${name}`), suite, tar, sources]);
}
