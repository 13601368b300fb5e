// `npm run test:cosign`: has the real cosign verify an attestation.
import { condaProgram } from '../bootstrap/conda.mjs';
import { setUp } from '../bootstrap/set-up.mjs';
import { runVitest } from '../bootstrap/shell.mjs';

setUp();
process.env.COSIGN = condaProgram('cosign', '3.0.4');
runVitest('cosign.outside.test.ts');
