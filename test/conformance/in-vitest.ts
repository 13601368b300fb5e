import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, test } from 'vitest';
import { CASES, openHarness } from './cases.ts';
import type { Harness, HarnessOptions } from './harness.ts';

export function testLauncher(launcher: string, inImage?: HarnessOptions['inImage']): void {
  let harness: Harness;
  beforeAll(async () => {
    const launcherPath = fileURLToPath(new URL(`../../packages/sandbox/dist/${launcher}`, import.meta.url));
    harness = await openHarness({ launcherPath, slowdown: 1, inImage });
  }, 600_000);
  afterAll(() => harness?.close());

  const others = inImage ? ['docker', 'host'] : ['docker', 'debian'];
  for (const { name, needs, body } of CASES.filter((each) => !each.needs.some((need) => others.includes(need)))) {
    test(name, async ({ skip }) => {
      const missing = harness.missing(needs);
      if (missing.length > 0) console.warn(`SKIPPED: this host lacks ${missing.join(', ')}`);
      skip(missing.length > 0);
      await body(harness);
    });
  }
}
