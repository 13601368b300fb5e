// The whole suite again, with every job in the image that `npm run test:images` has made.
import { resolve } from 'node:path';
import { testLauncher } from './in-vitest.ts';

testLauncher('execfleet-launcher', {
  source: `dir:${resolve('.cache/images/debian')}`,
  directory: resolve('.cache/images/unpacked'),
});
