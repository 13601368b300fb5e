// `npm run bench`: sets up, then runs the benchmark with any arguments.
import { spawnSync } from 'node:child_process';
import { setUp } from '../bootstrap/set-up.mjs';
import { ROOT } from '../bootstrap/shell.mjs';
import { program } from '../bootstrap/system-packages.mjs';

setUp({
  needs: [program('python3'), program('bwrap', 'bubblewrap'), program('socat'), program('rg', 'ripgrep')],
  tasks: ['bundle:bench'],
});

const args = ['test/bench/run.mjs', ...process.argv.slice(2)];
process.exitCode = spawnSync(process.execPath, args, { cwd: ROOT, stdio: 'inherit' }).status ?? 1;
