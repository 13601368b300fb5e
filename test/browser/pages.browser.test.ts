import { expect, test } from 'vitest';
import { commandLine } from '../support/fleet/cli.ts';
import { localFleet } from '../support/fleet/fleet.ts';
import { all } from '../support/redis/redis.ts';
import { mockSite } from '../support/servers/servers.ts';
import { inspect, panel, textOf, useChromium } from './page.ts';

const open = useChromium();

test('the fleet page follows the queue, a worker that joins, and the jobs that it runs', async () => {
  const fleet = await localFleet({ gateway: {}, concurrency: 0 });
  const page = await open(fleet.consoleUrl);
  await page.getByText('No job has ended in this period').waitFor();
  await textOf(panel(page, 'Workers')).toContain('There is no worker');
  await inspect(page, 'fleet-empty');
  const canvas = () =>
    panel(page, 'Latency')
      .locator('canvas')
      .evaluate((element) => element.toDataURL());

  const jobs = await Promise.all(['true', 'true', 'true', 'false'].map((program) => fleet.submit({ argv: [program] })));
  await textOf(page.locator('.figures')).toContain('Waiting4');
  await commandLine(fleet.dir).worker('--concurrency', '3');
  const [{ provenance }] = await Promise.all(jobs.map((job) => job.result()));
  await textOf(panel(page, 'Workers')).toMatch(
    new RegExp(`${provenance.worker}ready0 of 3.*native.*seccomp.*uid ${provenance.isolation.uid}`),
  );
  await textOf(panel(page, 'Outcomes')).toBe('Outcomesok375.0%exit error125.0%');

  // The arrow keys walk back through the chart, to the step in which those jobs ended.
  const latency = page.getByRole('slider', { name: 'Latency' });
  const readings = [await latency.getAttribute('aria-valuetext')];
  for (let step = 0; step < 12; step++) {
    await latency.press('ArrowLeft');
    readings.push(await latency.getAttribute('aria-valuetext'));
  }
  expect(readings).toEqual(expect.arrayContaining(['p50 –, p95 –', expect.stringMatching(/^p50 [\d.]+ m?s, p95/)]));
  await inspect(page, 'fleet');

  const light = await canvas();
  await page.getByRole('button', { name: 'Dark theme' }).click();
  await expect.poll(canvas).not.toBe(light);
  await page.reload();
  await page.getByRole('button', { name: 'Light theme' }).waitFor();
  await page.setViewportSize({ width: 380, height: 800 });
  await expect.poll(() => page.evaluate('document.documentElement.scrollWidth')).toBe(380);
});

test('the list is filtered by subject, outcome and time, paged, and walked by keyboard', async () => {
  const fleet = await localFleet({ gateway: {} });
  await all(fleet.runMany(Array.from({ length: 55 }, (_, at) => ({ argv: ['echo', `job-${at}`] }))));
  const other = await fleet.run({ argv: ['false'] }, { token: await fleet.issueToken({ subject: 'other' }) });
  const page = await open(fleet.consoleUrl);
  await page.getByRole('link', { name: 'Jobs' }).click();
  const rows = () => expect.poll(() => page.locator('.jobs tbody tr').count());
  await rows().toBe(50);
  await page.getByText('56 jobs').waitFor();
  await page.getByRole('link', { name: 'Older' }).click();
  await rows().toBe(6);
  await inspect(page, 'jobs');

  await page.keyboard.press('/');
  await page.keyboard.type('other');
  await textOf(page.locator('.jobs code')).toBe('false');
  await page.getByLabel('Outcome').selectOption('ok');
  await page.getByText('No job matches').waitFor();
  await page.getByLabel('Subject').clear();
  await page.getByText('55 jobs').waitFor();
  await page.getByLabel('Submitted').selectOption('between');
  await page.getByLabel('To', { exact: true }).fill('2020-01-01T00:00');
  await page.getByText('No job matches').waitFor();
  await inspect(page, 'jobs-none');
  await page.getByRole('link', { name: 'Clear' }).click();
  await page.getByText('56 jobs').waitFor();

  await page.getByLabel('Find a job').fill(other.id.slice(0, 8));
  await page.keyboard.press('Enter');
  await rows().toBe(1);
  await page.goBack();
  await rows().toBe(50);
  await page.setViewportSize({ width: 700, height: 800 });
  expect((await page.getByRole('columnheader', { name: 'Command' }).boundingBox()).width).toBeGreaterThan(200);

  await page.locator('.jobs a').first().focus();
  for (const key of ['ArrowDown', 'j', 'ArrowUp', 'k', 'Enter']) await page.keyboard.press(key);
  await textOf(page.getByRole('heading', { level: 1 })).toBe(`Job ${other.id}`);
});

test('the audit page tails the trail, and says when the log stops verifying', async () => {
  const fleet = await localFleet({ gateway: {} });
  const page = await open(fleet.consoleUrl);
  await page.getByRole('link', { name: 'Audit' }).click();
  await textOf(panel(page, 'Live tail')).toContain('worker.joined');
  await fleet.run({ argv: ['echo', 'hi'] });
  const [, , root] = (await fleet.checkpoint()).split('\n');
  await textOf(page.locator('.events tbody')).toMatch(/^4.*job\.finished.*exit 0.*3.*echo hi.*job\.submitted/);
  await textOf(panel(page, 'Latest checkpoint')).toContain(`4 eventsRoot${root}`);
  await textOf(panel(page, 'Verification')).toContain('The log verifiesThe first 4 events');
  await page.getByRole('button', { name: '3', exact: true }).press('Enter');
  await textOf(page.getByLabel('Event 3 as JSON')).toContain('"policySha256"');
  await inspect(page, 'audit');
  await page.getByLabel('Kinds of event').selectOption({ label: 'Refusals' });
  await page.getByText('Nothing yet').waitFor();

  await fleet.redis.xdel('execfleet:{default}:audit', '3-0');
  await textOf(panel(page, 'Verification')).toContain('The log does not verify');
  await inspect(page, 'audit-broken');
});

test('an ordinary token is shown its own jobs, through an outage, until it is revoked', async () => {
  const fleet = await localFleet();
  const { gateway } = commandLine(fleet.dir);
  const { url, subprocess } = await gateway();
  const token = await fleet.issueToken({ subject: 'grader' });
  const [, foreign] = [
    await fleet.run({ argv: ['echo', 'mine'] }, { token }),
    await fleet.run({ argv: ['echo', 'theirs'] }),
  ];
  const page = await open(url);
  await page.getByLabel('Token').fill(`${token.slice(0, -4)}AAAA`);
  await page.keyboard.press('Enter');
  await textOf(page.getByRole('alert')).toContain('not signed by a trusted key');
  await inspect(page, 'sign-in');
  await page.getByLabel('Token').fill(`Bearer ${token} `);
  await page.getByRole('button', { name: 'Sign in' }).click();
  await textOf(page.locator('.jobs code')).toBe('echo mine');
  await textOf(page.getByRole('navigation', { name: 'Pages' })).toBe('JobsAudit');

  const tab = await page.context().newPage();
  await tab.goto(`${url}/#/jobs/${foreign.id}`);
  await tab.getByText('There is no such job').waitFor();
  await tab.goto(`${url}/#/fleet`);
  await tab.getByText('It takes a token with the operator role').waitFor();
  await tab.goto(`${url}/#/audit`);
  await textOf(tab.locator('.events td:nth-child(5)')).toBe('grader\ngrader\ngrader');
  await tab.close();

  subprocess.kill();
  await subprocess;
  await textOf(page.getByRole('alert')).toContain('The gateway cannot be reached. What is shown is from');
  await inspect(page, 'jobs-outage');
  await fleet.run({ argv: ['echo', 'later'] }, { token });
  await gateway('--port', new URL(url).port);
  await textOf(page.locator('.jobs code')).toBe('echo later\necho mine');
  expect(await page.getByRole('alert').count()).toBe(0);

  await fleet.revoke({ token });
  await textOf(page.getByRole('alert')).toContain('The token has been revoked');
  expect(await page.evaluate('sessionStorage.length')).toBe(0);
});

test('with the archive away the pages say what is missing and stay live, and signing out is for every tab', async () => {
  const fleet = await localFleet({ auditTail: 0 });
  await fleet.run({ argv: ['echo', 'early'] });
  await expect.poll(() => fleet.redis.xlen('execfleet:{default}:audit')).toBe(1);
  const away = await mockSite((_, response) => response.writeHead(503).end());
  const { url } = await commandLine(fleet.dir).gateway('--notary-url', away.url);
  const page = await open(`${url}/#token=${await fleet.issueToken({ subject: 'ops', roles: ['operator'] })}`);
  await page.getByRole('link', { name: 'Jobs' }).click();
  await textOf(page.locator('main')).toMatch(/are not counted.*none among the events that can be read/);
  await page.getByRole('link', { name: 'Audit' }).click();
  await textOf(panel(page, 'Verification')).toContain('The log could not be checked');
  await textOf(panel(page, 'Live tail')).toMatch(/live.*Earlier events cannot be read/);
  await fleet.revoke({ tokenId: 'any' });
  await textOf(page.locator('.events')).toContain('token.revoked');

  const tab = await page.context().newPage();
  await tab.goto(url);
  await tab.getByRole('button', { name: 'Sign out' }).click();
  await page.getByRole('heading', { name: 'Sign in' }).waitFor();
});
