// `npm run test:deploy`: checks the deployment files with the tools that read them.
import { condaEnvironment } from '../bootstrap/conda.mjs';
import { setUp } from '../bootstrap/set-up.mjs';
import { attempt, runVitest } from '../bootstrap/shell.mjs';
import { program } from '../bootstrap/system-packages.mjs';
import { TOOLS, unpack, unpackNginx } from '../bootstrap/unpack.mjs';

setUp({ needs: [program('systemd-analyze', 'systemd')] });

const PATH = `${process.env.PATH}:${TOOLS}/conda/bin:${TOOLS}/debian/usr/bin`;
const lacks = (/** @type {string} */ name) => !attempt(['sh', '-c', `command -v ${name}`], { env: { PATH } }).ok;

// Debian has no kustomize, and its docker-compose is the old one.
if (['docker-compose', 'kustomize'].some(lacks)) condaEnvironment('conda', ['docker-compose=2.40', 'kustomize']);
if (lacks('promtool')) unpack('prometheus');
unpackNginx();

process.env.PATH = PATH;
runVitest('test/deploy');
