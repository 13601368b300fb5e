import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { localFleet } from '../support/fleet/fleet.ts';
import { all } from '../support/redis/redis.ts';
import { button, inspect, link, panel, textOf, useChromium } from './page.ts';

const open = useChromium();

const NEVER = { requires: { gpu: 'none' } };
const rowsOf = (page: Page) => expect.poll(() => page.locator('.jobs tbody tr').count());
const commandsOf = (page: Page) => textOf(page.locator('.jobs code'));

async function openJobs(consoleUrl: string, options = {}) {
  const page = await open(consoleUrl, options);
  await link(page, 'Jobs').click();
  return page;
}

test('graded jobs are told apart by their metadata, and found by it, by command, by place and by id', async () => {
  const fleet = await localFleet({ gateway: {} });
  const graded = await all(
    fleet.runMany(
      Array.from({ length: 20 }, (_, at) => ({
        argv: ['test', String(at), '-ne', '17'],
        metadata: { student: `s${at}` },
        tags: { homework: '3' },
      })),
    ),
  );
  const { id } = graded.find(({ ok }) => !ok);
  await fleet.run({ shell: 'echo Built > out', workspace: 'build' });
  const session = await fleet.openSession();
  await session.run({ argv: ['uname'] });
  await fleet.submit({ argv: ['train'], image: 'cuda', ...NEVER });
  const page = await openJobs(fleet.consoleUrl);
  await rowsOf(page).toBe(24);
  await inspect(page, 'jobs');

  await link(page, 'student: s1').click();
  await commandsOf(page).toBe('test 1 -ne 17');
  expect(await page.getByLabel('Metadata').inputValue()).toBe('student:s1');
  await inspect(page, 'jobs-filtered');
  for (const [label, value, commands] of [
    ['Workspace', 'build', /^echo Built > out$/],
    ['Session', session.id.toUpperCase().slice(0, 8), /^uname\nopen session$/],
    ['Metadata', 'student: s2', /^test 2 -ne 17$/],
    ['Image', 'cuda', /^train$/],
    ['Tag', 'homework:3', /^(test \d+ -ne 17\n?){20}$/],
  ]) {
    await link(page, 'Clear').click();
    if (label === 'Workspace') await button(page, 'More filters').click();
    await page.getByLabel(label, { exact: true }).fill(value);
    await commandsOf(page).toMatch(commands);
  }
  await link(page, 'Clear').click();

  await page.keyboard.press('/');
  await page.keyboard.type('"student": "s17"');
  await commandsOf(page).toBe('test 17 -ne 17');
  for (const typed of [id.toUpperCase().slice(0, 8), `"${id}",`, `'${id.toUpperCase()}'`]) {
    await page.getByLabel('Find a job').fill('built');
    await commandsOf(page).toBe('echo Built > out');
    await page.getByLabel('Find a job').fill(typed);
    await commandsOf(page).toBe('test 17 -ne 17');
  }
  await page.getByLabel('Find a job').fill(`Иванов ${id}`);
  await page.getByText('No job matches').waitFor();
  await page.getByLabel('Find a job').fill(`“${id}”`);
  await page.keyboard.press('Enter');
  await textOf(page.getByRole('heading', { level: 1 })).toBe(`Job ${id}`);
});

test('"not ok" has every bad ending, each with its command, and an empty list names the filter to blame', async () => {
  const fleet = await localFleet({ gateway: {} });
  await fleet.run({ argv: ['true'] }, { token: await fleet.issueToken({ subject: 'other' }) });
  for (const argv of [['true'], ['false'], ['/root/x']]) await fleet.run({ argv });
  await fleet.run({ argv: ['echo', 'late'], expiresInMs: 1, ...NEVER });
  const unwanted = await fleet.submit({ argv: ['echo', 'unwanted'], ...NEVER });
  await unwanted.cancel();
  const page = await openJobs(fleet.consoleUrl);
  await page.getByLabel('Subject').fill('dev');
  await page.getByLabel('Outcome').selectOption('not_ok');
  await commandsOf(page).toBe('echo unwanted\necho late\n/root/x\nfalse');

  await page.getByLabel('Outcome').selectOption('timed_out');
  await textOf(page.locator('.empty')).toBe('No job matchesIgnore the outcome, and see 5 jobs');
  await inspect(page, 'jobs-none');
  await link(page, 'Ignore the outcome, and see 5 jobs').click();
  await link(page, unwanted.id.slice(0, 8)).click();
  await textOf(panel(page, 'Command')).toContain('echo unwanted');
});

test("an outcome's link keeps its period, and an address with times means the same in every zone", async () => {
  const fleet = await localFleet({ gateway: {} });
  const [old, recent] = [await fleet.run({ shell: 'exit 1' }), await fleet.run({ shell: 'exit 2' })];
  const page = await open(fleet.consoleUrl, { timezoneId: 'America/New_York' });
  // The gateway's clock cannot be moved, so its answer is given a period that began between the two jobs.
  await page.route('**/v1/activity*', async (route) => {
    const json = { ...(await (await route.fetch()).json()), from: recent.provenance.submittedAt };
    await route.fulfill({ json });
  });
  await page.reload();
  await page.locator(`a[href$="${encodeURIComponent(recent.provenance.submittedAt)}"]`).waitFor();
  await link(panel(page, 'Outcomes'), 'exit error').click();
  await commandsOf(page).toBe('exit 2');
  await page.unrouteAll({ behavior: 'ignoreErrors' });
  await link(page, /^ended since/).click();
  await commandsOf(page).toBe('exit 2\nexit 1');

  const minuteIn = (timeZone: string) =>
    new Date(old.provenance.submittedAt).toLocaleString('sv', { timeZone }).replace(' ', 'T').slice(0, 16);
  await page.getByLabel('Submitted').selectOption('between');
  await page.getByLabel('To', { exact: true }).fill('2020-01-01T00:00');
  await page.getByLabel('From').fill(minuteIn('America/New_York'));
  await page.getByText('The end is before the start').waitFor();
  await page.getByText('No job matches').waitFor();
  await page.getByLabel('To', { exact: true }).fill(minuteIn('America/New_York'));
  await commandsOf(page).toContain('exit 1');

  const abroad = await open(fleet.consoleUrl, { timezoneId: 'Asia/Kolkata' });
  await abroad.goto(page.url());
  await commandsOf(abroad).toContain('exit 1');
  expect(await abroad.getByLabel('From').inputValue()).toBe(minuteIn('Asia/Kolkata'));
});

test('the focus stays in sight and in its place, through the keys, Back and Older', async () => {
  const fleet = await localFleet({ gateway: {}, concurrency: 0, policy: { queue: { max_waiting_per_subject: 105 } } });
  for (let at = 0; at < 105; at++) await fleet.submit({ argv: ['echo', String(at)] });
  const page = await openJobs(fleet.consoleUrl);
  await rowsOf(page).toBe(50);
  const focused = page.locator(':focus-visible');
  const isInSight = () =>
    focused.evaluate((element) => {
      const { x, y, height } = element.getBoundingClientRect();
      return [y + 1, y + height - 1].every((at) => element.contains(document.elementFromPoint(x + 2, at)));
    });
  const focusedCommand = () => textOf(page.locator('tr:focus-within code'));

  await page.locator('.jobs a').first().focus();
  for (const key of [...'j'.repeat(45), ...'k'.repeat(30), 'ArrowUp', 'ArrowDown']) {
    await page.keyboard.press(key);
    expect(await isInSight()).toBe(true);
  }
  await focusedCommand().toBe('echo 89');
  const top = await page.evaluate('scrollY');
  await page.keyboard.press('Enter');
  await textOf(panel(page, 'Command')).toContain('echo 89');
  await page.goBack();
  await focusedCommand().toBe('echo 89');
  expect([await isInSight(), await page.evaluate('scrollY')]).toEqual([true, top]);

  await link(page, 'Older').focus();
  for (const first of ['echo 54', 'echo 4']) {
    await page.keyboard.press('Enter');
    await textOf(page.locator('.jobs code').first()).toBe(first);
    await textOf(focused).toBe('Older');
    expect(await isInSight()).toBe(true);
  }
});

test("a tag's page shows a batch's progress and cancels it, and an auditor can only watch", async () => {
  const fleet = await localFleet({ gateway: {} });
  const [token, auditor] = await Promise.all([
    fleet.issueToken({ subject: 'grader' }),
    fleet.issueToken({ subject: 'a', roles: ['auditor'] }),
  ]);
  const tags = { batch: 'week/3' };
  for (const program of ['true', 'true', 'false']) await fleet.run({ argv: [program], tags }, { token });
  const unfinished = await Promise.all(
    [{}, NEVER].map((more) => fleet.submit({ argv: ['sleep', '100'], tags, ...more }, { token })),
  );
  const sameTag = await fleet.submit({ argv: ['other'], tags, ...NEVER });
  const page = await openJobs(fleet.consoleUrl);
  await page.getByRole('row', { name: 'false' }).getByRole('link', { name: 'batch:week/3' }).click();
  await textOf(panel(page, 'Progress')).toBe('Progress60.0% 3 of 5 jobs have ended1 waiting1 running2 ok1 exit error');
  await rowsOf(page).toBe(5);
  await inspect(page, 'tag');

  const watching = await open(`${fleet.url}/#token=${auditor}`);
  await watching.goto(page.url());
  await textOf(panel(watching, 'Progress')).toContain('3 of 5');
  expect(await button(watching, 'Cancel the batch').count()).toBe(0);

  await link(page, '1 exit error').click();
  await commandsOf(page).toBe('false');
  await button(page, 'Cancel the batch').click();
  await button(page, 'Yes, cancel them').click();
  for (const job of unfinished) expect((await job.result()).outcome).toBe('cancelled');
  await textOf(panel(page, 'Progress')).toMatch(/5 of 5 jobs.*2 cancelled/);
  expect(await fleet.kindsOf(sameTag.id)).toEqual(['job.submitted']);
});
