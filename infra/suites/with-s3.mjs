// `npm run test:s3` and `npm run test:faults`: as `npm test`, with SeaweedFS for the tests to start as an S3 server.
import { condaProgram } from '../bootstrap/conda.mjs';

process.env.SEAWEEDFS = condaProgram('seaweedfs', '4.18', 'weed');
await import('./vitest.mjs');
