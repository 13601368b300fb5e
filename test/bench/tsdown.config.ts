import { defineConfig } from 'tsdown';
import { quickSpreads } from '../../infra/build/quick-spreads.ts';

// The contenders that need the private workspaces.
export default defineConfig({
  cwd: process.cwd(),
  entry: {
    inside: 'test/bench/inside.ts',
    'floor-producer': 'test/bench/floor/producer.ts',
    'floor-worker': 'test/bench/floor/worker.ts',
  },
  outDir: '.cache/bench',
  platform: 'node',
  loader: { '.lua': 'text' },
  plugins: [quickSpreads()],
  minify: false,
  dts: false,
  logLevel: 'error',
});
