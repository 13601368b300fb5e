import { decodeJwt } from 'jose';
import { expect, test } from 'vitest';
import { commandLine } from '../support/fleet/cli.ts';
import { localFleet } from '../support/fleet/fleet.ts';
import { remoteFleet } from '../support/fleet/remote-fleet.ts';
import { redisProcess } from '../support/redis/redis-process.ts';
import { mockSite } from '../support/servers/servers.ts';
import { button, inspect, link, panel, textOf, useChromium } from './page.ts';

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
    new RegExp(`${provenance.worker}ready.*0 of 3.*native.*seccomp.*uid ${provenance.isolation.uid}`),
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
});

test('pools show the jobs that no worker can run, and usage shows each subject', async () => {
  const fleet = await localFleet({ gateway: {} });
  const token = await fleet.issueToken({ subject: 'trainer' });
  await fleet.run({ argv: ['true'] });
  const stuck = await fleet.submit({ argv: ['train'], requires: { gpu: 'a100' } }, { token });
  const page = await open(fleet.consoleUrl);
  await page.getByText('No worker can run 1 waiting job').waitFor();
  await textOf(panel(page, 'Pools').locator('tbody tr')).toMatch(/gpu=a1001none/);
  await inspect(page, 'fleet-pools');
  await link(panel(page, 'Pools'), /gpu/).click();
  await textOf(page.locator('.jobs code')).toBe('train');
  await link(page, stuck.id.slice(0, 8)).click();
  await textOf(page.locator('.notice')).toMatch(/^No worker can run this job.*gpu=a100/);

  await link(page, 'Usage').click();
  const cells = (subject: string) => page.getByRole('row', { name: subject }).locator('td');
  await textOf(cells('dev')).toMatch(/^dev\n0[^\n]*\n0[^\n]*\n1\n/);
  await textOf(cells('trainer')).toMatch(/^trainer\n0[^\n]*\n1[^\n]*\n0\n/);
  await inspect(page, 'usage');
  await link(page, 'trainer').click();
  await textOf(page.locator('.jobs code')).toBe('train');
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
  const verifying = page.waitForResponse((response) => response.request().method() === 'POST');
  await button(page, 'Verify again').press('Enter');
  await verifying;
  await page.locator('button[aria-disabled=false]', { hasText: 'Verify again' }).waitFor();
  await textOf(page.locator(':focus-visible')).toBe('Verify again');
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
  await textOf(page.getByRole('navigation', { name: 'Pages' })).toBe('JobsWorkspacesSessionsUsageAudit');

  const tab = await page.context().newPage();
  await tab.goto(`${url}/#/jobs/${foreign.id}`);
  await tab.getByText('There is no such job').waitFor();
  await tab.goto(`${url}/#/fleet`);
  await tab.getByText('It takes a token with the auditor or operator role').waitFor();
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

test('whoever signs in next starts on a page of their own, and a bad token is refused in plain words', async () => {
  const fleet = await localFleet({ gateway: {} });
  await fleet.run({ argv: ['echo', 'mine'] });
  const expired = await fleet.issueToken({ subject: 'late', ttl: '1s' });
  const page = await open(fleet.consoleUrl, { timezoneId: 'Asia/Tokyo', locale: 'en-GB' });
  await link(page, 'Fleet').click();
  await button(page, 'Sign out').click();
  async function signIn(token: string) {
    await page.getByLabel('Token').fill(token);
    await page.keyboard.press('Enter');
  }
  await signIn(fleet.token.slice(0, 30));
  await textOf(page.getByRole('alert')).toContain('The token is incomplete, or is not an execfleet token');

  await page.goto(`${fleet.url}/#token=${'0'.repeat(32)}`);
  await textOf(page.getByRole('alert')).toContain('That link was of an earlier “execfleet dev”');

  const { exp } = decodeJwt(expired);
  await expect.poll(Date.now).toBeGreaterThan(exp * 1000);
  await signIn(expired);
  const inTokyo = new Date(exp * 1000).toLocaleTimeString('en-GB', { timeZone: 'Asia/Tokyo' });
  await textOf(page.getByRole('alert')).toMatch(new RegExp(`^The token expired at \\d+ \\w+,? ${inTokyo};`));

  await signIn(fleet.token);
  await page.getByRole('heading', { name: 'Your jobs' }).waitFor();
  await textOf(page.locator('.jobs code')).toBe('echo mine');
});

test("an outage's messages do not say where Redis is, and go when it is over", async () => {
  const redis = await redisProcess();
  const fleet = await remoteFleet(redis.url);
  const { url, subprocess, printed } = await fleet.gateway();
  const job = await fleet.client.submit({ argv: ['true'] });
  const page = await open(`${url}/#token=${fleet.token}`);
  await link(page, job.id.slice(0, 8)).click();
  await button(page, 'Cancel job').waitFor();
  redis.freeze();
  await textOf(page.getByRole('alert')).toMatch(/^Redis does not answer\. What is shown is from [^\n]*$/);
  await printed(new RegExp(`Redis at redis://127.0.0.1:${redis.port}`));
  redis.thaw();

  subprocess.kill();
  await subprocess;
  await button(page, 'Cancel job').click();
  await button(page, 'Yes, cancel it').click();
  await textOf(page.locator('.row.end').getByRole('alert')).toBe('The gateway cannot be reached.');
  await fleet.gateway('--port', new URL(url).port);
  await textOf(page.getByRole('alert')).toBe('');
  await button(page, 'Cancel job').click();
  await button(page, 'Yes, cancel it').click();
  expect((await job.result()).outcome).toBe('cancelled');
});
