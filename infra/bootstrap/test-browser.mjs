// `npm run test:browser`: drives the console in headless Chromium.
import { spawnSync } from 'node:child_process';
import { setUp } from './set-up.mjs';
import { attempt, ROOT } from './shell.mjs';

const isMet = () => attempt([process.env.CHROMIUM ?? 'chromium', '--version']).ok;
setUp({ needs: [{ what: 'Chromium', packages: ['chromium'], isMet, otherwise: 'Name its program in CHROMIUM.' }] });

const vitest = ['node_modules/vitest/vitest.mjs', 'run', '.browser.test.ts', ...process.argv.slice(2)];
process.exitCode = spawnSync(process.execPath, vitest, { cwd: ROOT, stdio: 'inherit' }).status ?? 1;
