// `npm run test:toolchains`: the manual's recipes for toolchains, and the built-in languages, on real ones.

import { existsSync } from 'node:fs';
import { condaEnvironment } from '../bootstrap/conda.mjs';
import { setUp } from '../bootstrap/set-up.mjs';
import { runVitest } from '../bootstrap/shell.mjs';
import { program } from '../bootstrap/system-packages.mjs';

// This Go is one of those that fail if they cannot note when they last trimmed their cache.
const PACKAGES = ['python=3.12', 'nodejs=22', 'go-nocgo=1.22', 'dotnet-sdk=8', 'dotnet-runtime=8'];

/** The built-in languages' programs, and Debian's packages for them. */
const LANGUAGE_TOOLS = {
  'g++': 'g++',
  go: 'golang-go',
  javac: 'default-jdk-headless',
  mcs: 'mono-mcs',
  node: 'nodejs',
  php: 'php-cli',
  python3: 'python3',
  ruby: 'ruby',
  rustc: 'rustc',
};

const MONO_NUMERICS = {
  what: "Mono's System.Numerics",
  packages: ['libmono-system-numerics4.0-cil'],
  isMet: () => existsSync('/usr/lib/mono/4.5/System.Numerics.dll'),
};

setUp({
  needs: [program('strace'), ...Object.entries(LANGUAGE_TOOLS).map((each) => program(...each)), MONO_NUMERICS],
});

condaEnvironment('toolchains', PACKAGES);
runVitest('jobs/toolchains.outside', 'languages/built-in.outside');
