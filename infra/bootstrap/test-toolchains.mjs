// `npm run test:toolchains`: the manual's recipes for toolchains, on real ones.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setUp } from './set-up.mjs';
import { attempt, giveUp, insist, ROOT, runVitest, say } from './shell.mjs';
import { program } from './system-packages.mjs';

// This Go is one of those that fail if they cannot note when they last trimmed their cache.
const PACKAGES = ['python=3.12', 'nodejs=22', 'go-nocgo=1.22', 'dotnet-sdk=8', 'dotnet-runtime=8'];

setUp({ needs: [program('strace')] });

const home = join(ROOT, '.cache/tools/toolchains');
if (!existsSync(join(home, 'conda-meta/history'))) {
  if (!attempt(['micromamba', '--version']).ok) giveUp('install micromamba to have the toolchains fetched');
  say(`fetching ${PACKAGES.join(', ')} (micromamba)`);
  insist(['micromamba', 'create', '-y', '-p', home, '-c', 'conda-forge', ...PACKAGES]);
}
runVitest('jobs/toolchains.outside');
