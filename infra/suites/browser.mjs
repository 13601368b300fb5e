// `npm run test:browser`: drives the console in headless Chromium.
import { setUp } from '../bootstrap/set-up.mjs';
import { attempt, runVitest } from '../bootstrap/shell.mjs';
import { program } from '../bootstrap/system-packages.mjs';
import { unpackNginx } from '../bootstrap/unpack.mjs';

const isMet = () => attempt([process.env.CHROMIUM ?? 'chromium', '--version']).ok;
const chromium = { what: 'Chromium', packages: ['chromium'], isMet, otherwise: 'Name its program in CHROMIUM.' };
setUp({ needs: [chromium, program('openssl'), program('python3')] });
unpackNginx();

runVitest('.browser.test.ts');
