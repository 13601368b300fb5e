import { defineConfig, type UserConfig } from 'tsdown';
import { asciiOnly } from './infra/build/ascii-only.ts';
import { writeCommonJsEntries } from './infra/build/commonjs-entries.ts';
import { lazyExternals } from './infra/build/lazy-externals.ts';
import { notices } from './infra/build/notices.ts';
import { precompress } from './infra/build/precompress.ts';
import { quickSpreads } from './infra/build/quick-spreads.ts';

const common = {
  platform: 'node',
  target: 'node20.19',
  fixedExtension: false,
  loader: { '.lua': 'text' },
  plugins: [quickSpreads()],
  // The minifier would remove the empty spreads that quickSpreads adds.
  minify: false,
  logLevel: 'warn',
} satisfies UserConfig;

const LIBRARIES = {
  index: 'packages/sdk/src/index.ts',
  local: 'packages/local/src/index.ts',
  tools: 'packages/dialects/src/tools.ts',
};

/** Short commands need none of these, so they stay out of the bundle that every command has to read. */
const NOT_BUNDLED =
  /^((execa|fastify|pino|prom-client|re2js|unbash|yaml)($|\/)|@fastify\/|@peculiar\/|@modelcontextprotocol\/|@opentelemetry\/(?!api$))/;

const CONSOLE_LIBRARY_FILES = [
  './node_modules/uplot/dist/uPlot.min.css',
  './node_modules/@xterm/xterm/css/xterm.css',
  './node_modules/@fontsource-variable/inter/files/inter-latin-wght-normal.woff2',
  './node_modules/@fontsource-variable/jetbrains-mono/files/jetbrains-mono-latin-wght-normal.woff2',
];

export default defineConfig([
  // The private workspaces are bundled in. The root package's dependencies stay outside.
  {
    ...common,
    entry: LIBRARIES,
    dts: { eager: true },
    // One small function of it is used, and loading all its modules would add 20 ms to importing the SDK.
    deps: { alwaysBundle: [/^@exodus\/bytes\//], onlyBundle: false },
    plugins: [...common.plugins, notices('libraries.licences.txt')],
    copy: [
      ...(process.platform === 'linux' ? ['packages/sandbox/dist/execfleet-launcher'] : []),
      // For a host of another architecture.
      'packages/sandbox/launcher',
      'packages/sandbox/build-launcher.mjs',
    ],
    hooks: { 'build:done': () => writeCommonJsEntries('dist', Object.keys(LIBRARIES)) },
  },
  { ...common, entry: { cli: 'apps/cli/src/launch.ts' }, dts: false },
  // The process in which the shell guard checks expensive scripts, for the libraries and the command line alike.
  { ...common, entry: { 'guard-process': 'packages/policy/src/guard/process/main.ts' }, dts: false },
  // The guard's thread has its libraries bundled in, because a job waits while they load.
  {
    ...common,
    entry: { 'guard-thread': 'packages/policy/src/guard/process/thread.ts' },
    deps: { alwaysBundle: () => true, onlyBundle: false },
    plugins: [...common.plugins, notices('guard-thread.licences.txt')],
    dts: false,
  },
  // The command line is one file with its libraries in it, so that launch.ts can cache its compiled code.
  {
    ...common,
    entry: { program: 'apps/cli/src/main.ts' },
    format: 'cjs',
    deps: { alwaysBundle: () => true, onlyBundle: false },
    outputOptions: { codeSplitting: false, dynamicImportInCjs: false, comments: false },
    plugins: [...common.plugins, lazyExternals(NOT_BUNDLED), asciiOnly(), notices('program.licences.txt')],
    dts: false,
  },
  // What a gateway serves. Everything that the pages load is in here.
  {
    entry: { console: 'apps/console/src/main.tsx' },
    outDir: 'dist/console',
    tsconfig: 'apps/console/tsconfig.json',
    platform: 'browser',
    target: 'es2023',
    minify: true,
    // No hash in the terminal's file name, so that an open page still finds it after an upgrade.
    hash: false,
    env: { NODE_ENV: 'production' },
    deps: { alwaysBundle: () => true, onlyBundle: false },
    copy: ['apps/console/src/static/*', ...CONSOLE_LIBRARY_FILES],
    plugins: [notices('licences.txt', CONSOLE_LIBRARY_FILES)],
    hooks: { 'build:done': () => precompress('dist/console') },
    logLevel: 'warn',
    dts: false,
  },
]);
