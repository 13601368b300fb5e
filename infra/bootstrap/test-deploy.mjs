// `npm run test:deploy`: checks the deployment files with the tools that read them.
import { setUp } from './set-up.mjs';
import { attempt, giveUp, insist, runVitest, say } from './shell.mjs';
import { program } from './system-packages.mjs';
import { TOOLS, unpack, unpackNginx } from './unpack.mjs';

setUp({ needs: [program('systemd-analyze', 'systemd')] });

const PATH = `${process.env.PATH}:${TOOLS}/conda/bin:${TOOLS}/debian/usr/bin`;
const lacks = (/** @type {string} */ name) => !attempt(['sh', '-c', `command -v ${name}`], { env: { PATH } }).ok;

// Debian has no kustomize, and its docker-compose is the old one.
if (['docker-compose', 'kustomize'].some(lacks)) {
  if (lacks('micromamba'))
    giveUp('install docker-compose 2 or newer and kustomize, or micromamba to have them fetched');
  say('fetching docker-compose and kustomize (micromamba)');
  insist(['micromamba', 'create', '-y', '-p', `${TOOLS}/conda`, '-c', 'conda-forge', 'docker-compose', 'kustomize']);
}
if (lacks('promtool')) unpack('prometheus');
unpackNginx();

process.env.PATH = PATH;
runVitest('test/deploy');
