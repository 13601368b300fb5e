// `npm test`: sets up, then runs vitest with any arguments.
import { setUp } from './set-up.mjs';
import { runVitest } from './shell.mjs';
import { IMAGE_TOOLS, MATPLOTLIB, program } from './system-packages.mjs';

setUp({
  needs: [
    ...['python3', 'git', 'curl', 'wget', 'openssl', 'make'].map((name) => program(name)),
    MATPLOTLIB,
    ...IMAGE_TOOLS,
  ],
  tasks: ['bundle:conformance'],
});

runVitest();
