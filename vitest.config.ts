import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

export default defineConfig({
  plugins: [
    {
      name: 'lua-as-text',
      transform: (source, file) => (file.endsWith('.lua') ? `export default ${JSON.stringify(source)}` : undefined),
    },
  ],
  test: {
    include: ['{apps,packages,infra,test}/**/*.test.ts'],
    globalSetup: ['test/support/redis/acl.ts', 'test/support/host/leave-nothing.ts'],
    // Much of a test's time is spent waiting, so even two cores can take three files at once.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    // The built package is loaded by Node itself, as a user's program would, and once for each process.
    server: { deps: { external: [/\/dist\//] } },
    isolate: false,
    unstubEnvs: true,
    // Tests wait on events, so these only bound a hang.
    testTimeout: 120_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
  },
});
