// `npm run test:browser`: drives the console in headless Chromium.
import { setUp } from './set-up.mjs';
import { attempt, runVitest } from './shell.mjs';

const isMet = () => attempt([process.env.CHROMIUM ?? 'chromium', '--version']).ok;
setUp({ needs: [{ what: 'Chromium', packages: ['chromium'], isMet, otherwise: 'Name its program in CHROMIUM.' }] });

runVitest('.browser.test.ts');
