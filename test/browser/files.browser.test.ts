import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { commandLine } from '../support/fleet/cli.ts';
import { HOST_CAPABILITIES, localFleet } from '../support/fleet/fleet.ts';
import { button, download, inspect, link, panel, textOf, useChromium } from './page.ts';

const open = useChromium();

const MARKUP = '<img id=planted src=x onerror=alert(1)>';

test("a job's files are viewed as text and saved whole, and its colours are the only escapes that act", async () => {
  const fleet = await localFleet({ gateway: {} });
  const files = {
    [`${MARKUP}.html`]: `<script>alert(2)</script>${MARKUP}`,
    'notepad.txt': Buffer.from('\ufeffcafé\r\n', 'utf16le'),
    'out/data.bin': Buffer.concat([Buffer.alloc(1), randomBytes(300_000)]),
  };
  const shell = String.raw`printf '\033[31mFAIL\033[0m test_a\n\033[2J\033]8;;http://x\007link\n'`;
  const { id } = await fleet.run({ shell, files, collect: ['**'], tags: { note: MARKUP } });
  const page = await open(fleet.consoleUrl);
  await link(page, 'Jobs').click();
  await link(page, `note:${MARKUP}`).click();
  await textOf(page.getByRole('heading', { level: 1 })).toBe(`Tag note:${MARKUP}`);
  await link(page, id.slice(0, 8)).click();

  await textOf(page.getByRole('log')).toBe('FAIL test_a\n\\u001b[2J\\u001b]8;;http://x\\u0007link\n');
  const colourOf = (text: string) =>
    page
      .getByRole('log')
      .getByText(text)
      .evaluate((element) => getComputedStyle(element).color);
  expect([await colourOf('FAIL'), await colourOf('test_a')]).toEqual(['rgb(183, 42, 53)', 'rgb(27, 32, 41)']);

  for (const [name, shown] of [
    ['out/data.bin', 'It is not text. Save it to open it.'],
    ['notepad.txt', 'café\n'],
    [`${MARKUP}.html`, files[`${MARKUP}.html`]],
  ]) {
    await button(page, name).click();
    await textOf(page.locator('.files .opened')).toBe(shown);
    expect((await download(page, `Save ${name}`)).equals(Buffer.from(files[name]))).toBe(true);
  }
  expect(await page.locator('main :is(img, script), [role=log] a').count()).toBe(0);
  await inspect(page, 'job-files');
});

test('each step has its verdict, its output and its first difference', async () => {
  const fleet = await localFleet({ gateway: {} });
  const test = (name: string, shell: string, more = {}) => ({ name, shell, expect: { stdout: '4' }, ...more });
  const { id } = await fleet.run({
    steps: [
      { name: 'compile', shell: 'echo "warning: unused" >&2' },
      test('small', 'echo 4'),
      test('large', 'echo 5', { onFailure: 'continue' }),
      test('endless', 'sleep 100', { limits: { timeoutMs: 100 } }),
      test('last', 'echo 4'),
    ],
  });
  const page = await open(fleet.consoleUrl);
  await page.goto(`${fleet.url}/#/jobs/${id.toUpperCase()}`);
  await textOf(page.locator('.steps .badge')).toBe('ok\naccepted\nwrong answer\ntimed out\nskipped');
  await textOf(panel(page, 'Timeline')).toContain('2 of 5 steps ok');
  await textOf(panel(page, 'Usage')).toMatch(/CPU time\d+ ms with no overall limit/);
  await button(page, 'compile').click();
  await textOf(page.locator('.steps .opened')).toContain('warning: unused');
  await button(page, 'large').click();
  await textOf(page.locator('.steps .opened')).toMatch(/echo 5.*line 1, column 1Expected"4"Got"5"/);
  await inspect(page, 'job-steps');
});

test("an operator lists every workspace, and browses one with its subject's token, which the audit trail records", async () => {
  const fleet = await localFleet({ gateway: {} });
  const tokenFor = (subject: string, capabilities = HOST_CAPABILITIES) => fleet.issueToken({ subject, capabilities });
  const [token, large] = [await tokenFor('agent'), randomBytes(5e6)];
  const files = { 'README.md': '# Task\n', [`src/${MARKUP}`]: MARKUP, 'src/model.bin': large };
  await fleet.run({ shell: 'ln -s /etc/passwd link', files, workspace: 'task-17' }, { token });
  const snapshot = await fleet.workspace('task-17').snapshot({ token });
  await fleet.workspace('scratch').write('a', 'b');
  const page = await open(fleet.consoleUrl);
  await link(page, 'Workspaces').click();
  await textOf(page.getByRole('row', { name: 'task-17' }).locator('td')).toMatch(
    /^task-17\nagent\n.+\n4\.\d+ MiB\n1\n0\n/,
  );
  await page.getByRole('row', { name: 'scratch' }).waitFor();
  await inspect(page, 'workspaces');

  await link(page, 'task-17').click();
  await textOf(panel(page, 'Snapshots')).toContain(snapshot);
  await textOf(panel(page, 'Latest jobs')).toContain('ln -s /etc/passwd link');
  async function use(given: string) {
    await page.getByLabel('The subject’s token').fill(given);
    await page.keyboard.press('Enter');
  }
  await use(fleet.token);
  await textOf(page.getByRole('alert')).toContain('subject is “dev”, not “agent”');
  await use(await tokenFor('agent', ['ShellExecute']));
  await textOf(page.getByRole('alert')).toContain('does not have FilesystemRead');
  await inspect(page, 'workspace-locked');

  await use(await tokenFor('agent', ['FilesystemRead']));
  await textOf(page.locator('.files code')).toBe('src/\nREADME.md\nlink');
  await link(page, 'src/').click();
  await button(page, MARKUP).click();
  await textOf(page.locator('.files .opened')).toBe(MARKUP);
  expect((await download(page, 'Save model.bin')).equals(large)).toBe(true);
  await inspect(page, 'workspace');
  const operations = (await fleet.jobEvents()).filter(({ kind }) => kind === 'tool.call.dispatched').slice(-4);
  expect(operations.map(({ payload }) => [payload.subject, ...payload.args.argv])).toEqual([
    ['agent', 'list', '.'],
    ['agent', 'list', 'src'],
    ['agent', 'read', `src/${MARKUP}`],
    ['agent', 'read', 'src/model.bin'],
  ]);
  expect(await page.evaluate('sessionStorage.length + localStorage.length')).toBe(1);
  await button(page, 'Forget the token').click();
  await page.getByLabel('The subject’s token').waitFor();

  await page.goto(`${fleet.url}/#/jobs/${operations[0].jobId}`);
  await textOf(panel(page, 'Entries').locator('code')).toBe('README.md\nlink\nsrc/');
  expect(await page.getByText('It wrote nothing').count()).toBe(0);
  await inspect(page, 'job-list');
});

test("a workspace's page says when its token has been refused, and when its node has no worker", async () => {
  const fleet = await localFleet({ gateway: {}, concurrency: 0 });
  const { subprocess } = await commandLine(fleet.dir).worker();
  await fleet.workspace('task').write('a', 'b');
  const token = await fleet.issueToken({ subject: 'dev', capabilities: ['FilesystemRead'] });
  const page = await open(fleet.consoleUrl);
  await page.goto(`${fleet.url}/#/workspaces/task?subject=dev`);
  await page.getByLabel('The subject’s token').fill(token);
  await page.keyboard.press('Enter');
  await button(page, 'a').waitFor();
  await fleet.revoke({ token });
  await button(page, 'Refresh').click();
  await textOf(panel(page, 'Files').getByRole('alert')).toContain('The token has been revoked');

  subprocess.kill();
  await textOf(panel(page, 'Files')).toContain('They cannot be read while its node has no worker');
  await link(page, 'Workspaces').click();
  await textOf(page.locator('tbody .badge')).toBe('no worker');
});
