// Usage: node conformance.mjs LAUNCHER v1|v2|none [SLOWDOWN] [NAME_PATTERN] [ENGINE] [RUNTIME]
// With the source of an image in DEBIAN_IMAGE, every job runs in that.
import assert from 'node:assert/strict';
import { withDeadline } from '@execfleet/runtime';
import { holdJob } from './cases/isolation/containers.ts';
import { CASES, openHarness, SETTINGS } from './cases.ts';
import { DOCKER_GAPS } from './docker-gaps.ts';

if (process.argv[2] === '--hold') await holdJob(process.argv[3]);

const [launcherPath = '', cgroup, slowdown = '1', pattern = '', engine, runtime] = process.argv.slice(2);
const backEnd = engine ? { type: 'docker', engine, runtime } : {};
const inImage = process.env.DEBIAN_IMAGE ? { source: process.env.DEBIAN_IMAGE } : undefined;
const harness = await openHarness({ launcherPath, slowdown: Number(slowdown), backEnd, inImage });
const tally = { passed: 0, failed: 0, skipped: 0, unmet: 0 };
// A beacon does not keep the process alive, so a case that waits in vain would otherwise end it quietly.
const keepAlive = setInterval(() => {}, 60_000);

try {
  const { isolation } = harness.sandbox;
  console.log(`uid ${process.getuid?.()}: ${JSON.stringify(isolation)}`);
  assert.deepEqual([isolation.cgroup ?? 'none', isolation.controllers.length], [cgroup, cgroup === 'none' ? 0 : 3]);

  for (const { name, needs, body } of CASES.filter((each) => new RegExp(pattern).test(each.name))) {
    const missing = harness.missing(needs);
    if (SETTINGS.some((need) => missing.includes(need))) continue;
    const gap = engine && Object.entries(DOCKER_GAPS).find(([start]) => name.startsWith(start))?.[1];
    if (gap) {
      tally.unmet++;
      console.log(`UNMET ${name}: ${gap}`);
      continue;
    }
    const began = performance.now();
    try {
      if (missing.length === 0) await withDeadline(body(harness), 90_000 * Number(slowdown));
      tally[missing.length === 0 ? 'passed' : 'skipped']++;
      console.log(
        missing.length === 0
          ? `ok ${name} (${Math.round(performance.now() - began)} ms)`
          : `SKIPPED ${name}: needs ${missing}`,
      );
    } catch (error) {
      tally.failed++;
      console.log(`FAILED ${name}\n${error instanceof Error ? error.stack : error}`);
    }
  }
} finally {
  await harness.close();
  clearInterval(keepAlive);
}
console.log(
  `conformance: ${tally.passed} passed, ${tally.failed} failed, ${tally.skipped} skipped, ${tally.unmet} unmet`,
);
process.exit(tally.failed === 0 && tally.passed > 0 ? 0 : 1);
