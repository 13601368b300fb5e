// `npm test`: sets up, then runs vitest with any arguments.
import { setUp } from './set-up.mjs';
import { runVitest } from './shell.mjs';
import { TEST_NEEDS } from './system-packages.mjs';

setUp({ needs: TEST_NEEDS, tasks: ['bundle:conformance'] });
runVitest();
