import { verifyReceipt } from 'execfleet';
import { expect, test } from 'vitest';
import { fleetOnHost, localFleet } from '../support/fleet/fleet.ts';
import { beacon } from '../support/servers/beacon.ts';
import { mockSite } from '../support/servers/servers.ts';
import { download, inspect, panel, textOf, useChromium } from './page.ts';

const open = useChromium();

test('a job is watched as it streams, cancelled by keyboard, and leaves a receipt that verifies', async () => {
  const { fleet, host } = await fleetOnHost({ gateway: {} });
  const [first, second] = [beacon(host.path), beacon(host.path)];
  const page = await open(fleet.consoleUrl);
  await page.getByRole('link', { name: 'Jobs' }).click();
  expect(page.url()).toBe(`${fleet.url}/#/jobs`);
  await page.getByText('There are no jobs yet').waitFor();

  const job = await fleet.submit({
    shell: `echo one; ${first.wait}; echo two >&2; ${second.wait}`,
    limits: { memoryBytes: '64m' },
  });
  await page.getByRole('link', { name: job.id.slice(0, 8) }).press('Enter');
  await textOf(page.getByRole('log')).toBe('one\n');
  await first.started;
  first.release();
  await textOf(page.getByRole('log')).toBe('one\ntwo\n');
  await second.started;
  await textOf(panel(page, 'Usage')).toContain('Peak memoryup to 64 MiB');
  await inspect(page, 'job-running');

  await page.getByRole('button', { name: 'Cancel job' }).press('Enter');
  await inspect(page, 'job-cancelling');
  await textOf(page.locator(':focus')).toBe('Keep it');
  for (const key of ['Enter', 'Enter', 'Tab', 'Enter']) await page.keyboard.press(key);
  await second.ended;
  const result = await job.result();
  expect(result.outcome).toBe('cancelled');
  await textOf(panel(page, 'Timeline')).toMatch(/Submitted.*Started.*Cancel requestedby console.*Finishedcancelled/);
  await textOf(panel(page, 'Usage')).toMatch(/Peak memory[\d.,]+ [KM]iB of 64 MiB/);
  await textOf(panel(page, 'Provenance')).toContain(result.provenance.sha256.stdout);
  expect(await page.getByRole('button', { name: /Cancel/ }).count()).toBe(0);

  const saved = async (name: string) => JSON.parse(String(await download(page, name)));
  const proven = verifyReceipt(
    await saved('Download receipt'),
    `${fleet.dir}/notary/notary.pub`,
    await saved('Download result'),
  );
  expect(proven.events).toHaveLength(4);
  await inspect(page, 'job-finished');
});

test('a denial is found through the outcomes, and gives its reason even after its result has gone', async () => {
  const fleet = await localFleet({ gateway: {}, policy: { commands: [{ name: 'echo', capabilities: [] }] } });
  const denied = await fleet.run({ argv: ['id', '-u'] });
  await fleet.run({ argv: ['echo'] });
  const page = await open(fleet.consoleUrl);
  await panel(page, 'Outcomes').getByRole('link', { name: 'denied' }).click();
  await textOf(page.locator('.jobs tbody tr')).toMatch(/^\w{8}deniedid -udev[^\n]*$/);
  await page.locator('.jobs tbody tr').click();
  const reason = `Denied, and nothing ran (permission_denied). ${denied.error.message}.`;
  await textOf(page.locator('.notice')).toBe(reason);
  await textOf(panel(page, 'Usage')).toContain('It never ran');
  await inspect(page, 'job-denied');

  await fleet.redis.del(`execfleet:{default}:job:${denied.id}`);
  await page.reload();
  await textOf(page.locator('.notice')).toContain(`${reason}\nThe fleet no longer keeps`);
  await page.goto(`${fleet.url}/#/jobs/absent`);
  await page.getByText('There is no such job').waitFor();
});

test('markup in a command, its output, its metadata and its subject stays text on every page', async () => {
  const fleet = await localFleet({ gateway: {} });
  const markup = '<img id=planted src=x onerror=alert(1)><script>alert(2)</script><b>&amp;';
  const token = await fleet.issueToken({ subject: markup });
  const { id } = await fleet.run(
    { argv: ['echo', markup, '\u001b[2J\u202e'], env: { '<b>': '' }, metadata: { [markup]: markup } },
    { token },
  );
  const denied = await fleet.run({ argv: [`/${markup}`] }, { token });
  const page = await open(fleet.consoleUrl);
  await page.goto(`${fleet.url}/#/jobs/${id}`);
  await textOf(page.getByRole('log')).toBe(`${markup} \\u001b[2J\\u202e\n`);
  for (const name of ['Command', 'Metadata', 'Provenance']) await textOf(panel(page, name)).toContain(markup);

  const planted = () => page.locator('main :is(img, script, b), #planted').count();
  expect(await planted()).toBe(0);
  for (const [place, where] of [
    ['jobs', '.jobs code'],
    ['audit', '.events .mono'],
    [`jobs/${denied.id}`, '.notice'],
  ]) {
    await page.goto(`${fleet.url}/#/${place}`);
    await textOf(page.locator(where)).toContain(markup);
    expect(await planted()).toBe(0);
  }
});

test('the policy would stop markup that got in, and another origin gets nothing from the gateway', async () => {
  const fleet = await localFleet({ gateway: {} });
  const site = await mockSite((_, response) => response.setHeader('content-type', 'text/html').end('<p>hi'));
  const page = await open(fleet.consoleUrl, { mayBreakPolicy: true });
  await expect(page.evaluate("document.body.innerHTML = '<b>'")).rejects.toThrow('TrustedHTML');
  await expect(page.evaluate(`fetch('${site.url}', { mode: 'no-cors' })`)).rejects.toThrow('Failed to fetch');
  expect(site.seen).toEqual([]);

  await page.goto(site.url);
  // The browser sends this one without asking first, and it has a good token.
  const body = JSON.stringify({ action_type: 'shell', command: 'true', capability_token: fleet.token });
  await page.evaluate(
    ([url, body]) => fetch(url, { method: 'POST', mode: 'no-cors', body }).catch(() => {}),
    [`${fleet.url}/execute`, body],
  );
  expect(await fleet.jobEvents()).toEqual([]);
  expect((await fetch(`${fleet.url}/execute`, { method: 'POST', body })).status).toBe(200);
});
