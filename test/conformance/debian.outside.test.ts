// The suite again, with every job in the Debian image that `npm run test:images` has made.
import { chmodSync, cpSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../support/host/temporary.ts';
import { conformAsNobody, SUBORDINATE_IDS, skipLoudly } from './as-nobody.ts';
import { testLauncher } from './in-vitest.ts';

const LAYOUT = resolve('.cache/images/debian');

testLauncher('execfleet-launcher', { source: `oci:${LAYOUT}:latest` });

test.for([
  ['with', SUBORDINATE_IDS],
  ['without', ''],
])(
  "an ordinary user's jobs install packages %s subordinate ids",
  { timeout: 300_000 },
  async ([, subordinateIds], context) => {
    skipLoudly(context, process.getuid?.() !== 0, 'needs root, to become another user');
    const copy = temporaryDirectory();
    cpSync(LAYOUT, copy, { recursive: true });
    chmodSync(copy, 0o755);
    const env = { DEBIAN_IMAGE: `oci:${copy}:latest` };
    const report = await conformAsNobody('none', [], 'execfleet-launcher', {
      subordinateIds,
      pattern: 'installs',
      env,
    });
    expect(report).toContain('conformance: 2 passed');
  },
);
