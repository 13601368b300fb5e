// `npm test`: sets up, then runs vitest with any arguments.
import { setUp } from '../bootstrap/set-up.mjs';
import { runVitest } from '../bootstrap/shell.mjs';
import { TEST_NEEDS } from '../bootstrap/system-packages.mjs';

setUp({ needs: TEST_NEEDS, tasks: ['bundle:conformance'] });
runVitest();
