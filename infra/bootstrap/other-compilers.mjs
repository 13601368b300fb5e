// Compilers for other C libraries than this host's. Each function returns a command for CC.

import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { condaEnvironment, hasMicromamba } from './conda.mjs';
import { attempt, insist, ROOT } from './shell.mjs';
import { meet, program } from './system-packages.mjs';

const HOME = join(ROOT, '.cache/sysroots');

/** It has none of the kernel's headers. */
export function muslCompiler() {
  meet([program('musl-gcc', 'musl-tools')]);
  return 'musl-gcc';
}

/** glibc 2.31 and Linux 5.10. Undefined if this host's Debian mirror does not have that release. */
export function debian11Compiler() {
  const root = join(HOME, 'debian-11');
  if (!existsSync(root) && !unpackFromDebian('bullseye', ['libc6-dev', 'linux-libc-dev', 'libgcc-10-dev'], root))
    return undefined;
  // The host's libgcc needs a newer glibc.
  return compilerFor(root, [`-B${root}/usr/lib/x86_64-linux-gnu`, `-L${root}/usr/lib/gcc/x86_64-linux-gnu/10`]);
}

/** glibc 2.28 and Linux 4.18, as in RHEL 8. Undefined without micromamba. */
export function glibc228Compiler() {
  if (!hasMicromamba()) return undefined;
  const root = join(condaEnvironment('glibc-2.28', ['sysroot_linux-64=2.28']), 'x86_64-conda-linux-gnu/sysroot');
  return compilerFor(root, [`-B${root}/usr/lib64`]);
}

/**
 * @param {string} root
 * @param {string[]} flags
 */
function compilerFor(root, flags) {
  const file = `${root}.cc`;
  const words = [`--sysroot=${root}`, ...flags].map((word) => `'${word}'`);
  writeFileSync(file, `#!/bin/sh\nexec cc ${words.join(' ')} "$@"\n`, { mode: 0o755 });
  return file;
}

/**
 * With package lists of its own, so that the host's apt is left as it was.
 * @param {string} release
 * @param {string[]} packages
 * @param {string} root
 */
function unpackFromDebian(release, packages, root) {
  const mirrors = attempt(['apt-get', 'indextargets', '--format', '$(REPO_URI)', 'Label: Debian']);
  if (!mirrors.ok || !mirrors.output) return false;
  const cwd = `${root}.download`;
  mkdirSync(join(cwd, 'lists/partial'), { recursive: true });
  writeFileSync(join(cwd, 'sources.list'), `deb ${mirrors.output.split('\n')[0]} ${release} main\n`);
  const apt = [
    'apt-get',
    ...[`-oDir::Etc::SourceList=${cwd}/sources.list`, '-oDir::Etc::SourceParts=-'],
    ...[`-oDir::State::Lists=${cwd}/lists`, `-oDir::Cache=${cwd}/cache`],
  ];
  try {
    if (!attempt([...apt, 'update']).ok) return false;
    insist([...apt, 'download', ...packages.map((name) => `${name}/${release}`)], { cwd });
    for (const file of readdirSync(cwd).filter((name) => name.endsWith('.deb')))
      insist(['dpkg-deb', '--extract', file, 'root'], { cwd });
    renameSync(join(cwd, 'root'), root);
    return true;
  } finally {
    rmSync(cwd, { recursive: true });
  }
}
