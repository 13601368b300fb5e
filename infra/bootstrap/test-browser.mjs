// `npm run test:browser`: drives the console in headless Chromium.
import { setUp } from './set-up.mjs';
import { attempt, runVitest } from './shell.mjs';
import { program } from './system-packages.mjs';
import { unpackNginx } from './unpack.mjs';

const isMet = () => attempt([process.env.CHROMIUM ?? 'chromium', '--version']).ok;
const chromium = { what: 'Chromium', packages: ['chromium'], isMet, otherwise: 'Name its program in CHROMIUM.' };
setUp({ needs: [chromium, program('openssl'), program('python3')] });
unpackNginx();

runVitest('.browser.test.ts');
