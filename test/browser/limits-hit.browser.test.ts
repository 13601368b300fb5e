import { test } from 'vitest';
import { localFleet } from '../support/fleet/fleet.ts';
import { inspect, textOf, useChromium } from './page.ts';

const open = useChromium();

test("a job's page explains the limits that it reached, and what it left running", async () => {
  const fleet = await localFleet({ gateway: {} });
  const { id } = await fleet.run({ shell: 'head -c 1M /dev/zero > f; sleep 100 &', limits: { scratchBytes: '64k' } });
  const page = await open(fleet.consoleUrl);
  await page.getByRole('link', { name: 'Jobs' }).click();
  await page.getByRole('link', { name: id.slice(0, 8) }).click();
  await textOf(page.locator('.notice.warn')).toMatch(/reached its limit of 64 KiB.*raise limits\.scratchBytes/);
  await textOf(page.locator('.notice.quiet')).toContain('1 background process was still running');
  await inspect(page, 'job-limits-hit');
});
