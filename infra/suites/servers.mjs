// `npm run test:servers`: the tests that lean hardest on Redis, on the newest Redis and on Valkey.
import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { condaProgram } from '../bootstrap/conda.mjs';
import { setUp } from '../bootstrap/set-up.mjs';
import { runVitest, say } from '../bootstrap/shell.mjs';

const SERVERS = { 'redis-server': '8.8', 'valkey-server': '9.1' };
const TESTS = [
  'packages/store',
  'test/e2e/fleet/storage',
  'test/e2e/fleet/topologies',
  'test/upgrades/stored',
  'test/upgrades/newer',
];

setUp();
const { PATH } = process.env;

for (const [name, version] of Object.entries(SERVERS)) {
  const server = condaProgram(name, version);
  const shim = join(server, '../../as-redis');
  if (!existsSync(shim)) {
    mkdirSync(shim);
    symlinkSync(server, join(shim, 'redis-server'));
  }
  say(`testing on ${name} ${version}`);
  process.env.PATH = `${shim}:${PATH}`;
  runVitest(...TESTS);
  if (process.exitCode) break;
}
