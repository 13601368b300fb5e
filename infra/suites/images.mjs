// `npm run test:images`: jobs in a real Debian image, which is made from this host's own package sources.
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { makeDebianRoot } from '../bootstrap/debian-root.mjs';
import { setUp } from '../bootstrap/set-up.mjs';
import { insist, ROOT, runVitest, say } from '../bootstrap/shell.mjs';
import { IMAGE_TOOLS, program } from '../bootstrap/system-packages.mjs';

/** The clients that must get through the egress proxy, on the host and in the image. */
const CLIENTS = {
  '/usr/bin/curl': 'curl',
  '/usr/bin/wget': 'wget',
  '/usr/bin/git': 'git',
  '/usr/bin/npm': 'npm',
  '/usr/bin/java': 'default-jre-headless',
  '/usr/lib/python3/dist-packages/pip': 'python3-pip',
  '/usr/lib/python3/dist-packages/requests': 'python3-requests',
  '/usr/lib/python3/dist-packages/aiohttp': 'python3-aiohttp',
};
const COMPILERS = { '/usr/bin/go': 'golang-go', '/usr/bin/javac': 'default-jdk-headless' };
const PACKAGES = [...Object.values(CLIENTS), 'gcc', 'libc6-dev', 'make'];

const clients = Object.entries({ ...CLIENTS, ...COMPILERS }).map(([path, name]) => ({
  what: name,
  packages: [name],
  isMet: () => existsSync(path),
}));
setUp({ needs: [...IMAGE_TOOLS, program('mmdebstrap'), ...clients], tasks: ['bundle:conformance'] });

const cwd = join(ROOT, '.cache/images');
if (!existsSync(join(cwd, 'debian'))) {
  say('making a Debian image (mmdebstrap)');
  rmSync(cwd, { recursive: true, force: true });
  mkdirSync(cwd, { recursive: true });
  makeDebianRoot(join(cwd, 'debian.tar'), PACKAGES);
  for (const step of ['init --layout draft', 'new --image draft', 'raw add-layer --image draft debian.tar'])
    insist(['umoci', ...step.split(' ')], { cwd });
  insist(['chmod', '-R', 'a+rX', 'draft'], { cwd });
  rmSync(join(cwd, 'debian.tar'));
  renameSync(join(cwd, 'draft'), join(cwd, 'debian'));
}

runVitest('conformance/debian.outside', 'docs/image-example.outside', 'egress/clients.outside');
