import { expect, test } from 'vitest';
import { fleetOnHost } from '../support/fleet/fleet.ts';
import { beacon } from '../support/servers/beacon.ts';
import { cuttingProxy } from '../support/servers/cutting-proxy.ts';
import { panel, textOf, useChromium } from './page.ts';

const open = useChromium();

test("behind a proxy that cuts every response, a job's output stays live and whole", async () => {
  const { fleet, host } = await fleetOnHost({ gateway: {} });
  const [proxy, gate] = [await cuttingProxy(fleet.url), beacon(host.path)];
  const job = await fleet.submit({ shell: `echo one; ${gate.wait}; echo two` });
  const page = await open(fleet.consoleUrl.replace(fleet.url, proxy.url));
  await page.getByRole('link', { name: 'Jobs' }).click();
  await page.getByRole('link', { name: job.id.slice(0, 8) }).click();
  await textOf(page.getByRole('log')).toBe('one\n');

  const shown = new Set<string>();
  async function watchAndCountCuts() {
    shown.add(await panel(page, 'Output').getByRole('status').innerText());
    return proxy.cuts.filter((url) => url.includes('/output')).length;
  }
  await expect.poll(watchAndCountCuts).toBeGreaterThanOrEqual(3);
  expect([...shown]).toEqual(['live']);
  await gate.started.then(gate.release);
  await textOf(page.getByRole('log')).toBe('one\ntwo\n');
});
