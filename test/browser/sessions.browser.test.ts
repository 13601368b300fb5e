import type { Page, Route } from 'playwright-core';
import { expect, test } from 'vitest';
import { commandLine } from '../support/fleet/cli.ts';
import { fleetOnHost, localFleet } from '../support/fleet/fleet.ts';
import { watching } from '../support/fleet/sessions.ts';
import { beacon } from '../support/servers/beacon.ts';
import { startDocumentedNginx } from '../support/servers/nginx.ts';
import { bearer, call } from '../support/servers/servers.ts';
import { button, download, inspect, link, panel, textOf, useChromium } from './page.ts';

const open = useChromium();

const screenOf = (page: Page) =>
  expect.poll(async () =>
    (await page.locator('.xterm-rows > div').allTextContents()).join('\n').replaceAll('\u00a0', ' '),
  );

async function type(page: Page, line: string) {
  await page.locator('.xterm-helper-textarea:focus').waitFor({ state: 'attached' });
  await page.keyboard.type(`${line}\n`);
}

test("an operator lists sessions and closes one, but needs its subject's token for a terminal", async () => {
  const fleet = await localFleet({ gateway: {} });
  const session = await fleet.openSession({ workspace: 'task', metadata: { agent: 'coder' } });
  const page = await open(fleet.consoleUrl);
  await link(page, 'Sessions').click();
  await textOf(page.locator('tbody td')).toMatch(new RegExp(`^${session.id.slice(0, 8)}\nopen\ndev\n.+\n–\ntask\n0\n`));
  await inspect(page, 'sessions');
  await link(page, session.id.slice(0, 8)).click();
  await textOf(panel(page, 'Terminal')).toContain('It takes a token of the subject dev');
  const linkToken = fleet.consoleUrl.split('=')[1];
  const refused = await call(`${fleet.url}/v1/jobs`, { session: session.id, argv: ['sh'] }, bearer(linkToken));
  expect(refused.status).toBe(403);

  const [, ...command] = (await page.getByLabel('The command that makes the token').innerText()).split(' ');
  const { stdout: token } = await commandLine(fleet.dir).cli(command);
  await page.getByLabel('The subject’s token').fill(token);
  await page.keyboard.press('Enter');
  await button(page, 'New terminal').click();
  const markup = '<img id=planted src=x onerror=alert(1)>';
  await type(page, String.raw`echo $((6 * 7)) é > a; cat a; printf '\033[31m%s\033[0m\n' FA''IL '${markup}'`);
  await screenOf(page).toContain(`\n42 é\nFAIL\n${markup}\n`);
  expect(String(await session.read('a'))).toBe('42 é\n');
  const colourOf = (text: RegExp) =>
    page
      .locator('.xterm-rows span', { hasText: text })
      .first()
      .evaluate((element) => getComputedStyle(element).color.match(/\d+/g).map(Number));
  const [red, green] = await colourOf(/^FAIL$/);
  expect(red).toBeGreaterThan(green + 100);
  await type(page, String.raw`printf '\033]8;;http://x.test\007go\033]8;;\007\033]0;title\007\n'; stty size`);
  await screenOf(page).toMatch(/\ngo\n\d\d 1\d\d\n/);
  expect([await page.locator('main img, .xterm a').count(), await page.title()]).toEqual([
    0,
    expect.stringMatching(/^Session/),
  ]);
  await inspect(page, 'session');

  await type(page, 'echo sleep$((1)); sleep 100');
  await screenOf(page).toContain('\nsleep1\n');
  await page.keyboard.press('Control+c');
  await screenOf(page).toContain('^C');
  await page.keyboard.press('Shift+Tab');
  await textOf(page.locator(':focus')).toBe('Its job');
  await page.locator('.xterm-screen').click();
  await type(page, 'exit 3');
  await page.getByText('exit 3 The terminal has ended').waitFor();

  await button(page, 'Close session').click();
  await button(page, 'Yes, close it').click();
  await page.getByText('This session has ended').waitFor();
  await expect(session.read('a')).rejects.toMatchObject({ code: 'session_lost' });
  await inspect(page, 'session-ended');
});

test('on attaching again, the program keeps its modes, and gets all that is typed but no answer to an old question', async () => {
  const fleet = await localFleet({ gateway: {} });
  const session = await fleet.openSession();
  // It tracks the mouse until a reset, changes the arrow keys, prints a lot, and asks about the focus and the cursor.
  const shell = String.raw`mkfifo gate; stty raw -echo; printf '\033[?1003h\033c\033[?1h'; seq 100000; printf '\033[?1004h\033[?1004l\033[6n\r\nready'; (cat gate; printf '\033[6n later') & cat > typed`;
  const job = await session.spawn({ shell, pty: {} });
  await watching(job)(/ready/);
  const typed = () => expect.poll(async () => String(await session.read('typed').catch(() => '')));
  const page = await open(`${fleet.url}/#token=${fleet.token}`);
  await page.goto(`${fleet.url}/#/sessions/${session.id}`);

  const request = new Promise<Route>((resolve) => page.route('**/output?*', resolve, { times: 1 }));
  await button(page, /^Attach to/).click();
  const route = await request;
  await page.keyboard.type('key ');
  await page.keyboard.insertText('日本 ');
  await route.abort();
  await screenOf(page).toContain('ready');
  await panel(page, 'Terminal').getByText('live', { exact: true }).waitFor();
  await page.locator('.xterm-screen').click();
  await page.keyboard.press('ArrowDown');
  await typed().toBe('key 日本 \x1bOB');

  const setHidden = (value: boolean) =>
    page.evaluate((value) => {
      Object.defineProperty(document, 'hidden', { value, configurable: true });
      document.dispatchEvent(new Event('visibilitychange'));
    }, value);
  await Promise.all([
    page.waitForEvent('requestfailed', (failed) => failed.url().includes('/output')),
    setHidden(true),
  ]);
  await session.run({ shell: ': > gate' });
  await watching(job)(/later/);
  await setHidden(false);
  await screenOf(page).toContain('ready later');
  await page.keyboard.type('.');
  await typed().toBe('key 日本 \x1bOB.');
});

test('behind the documented nginx with TLS, output is live, a file is saved and a terminal works', async () => {
  const { fleet, host } = await fleetOnHost();
  const { url } = await commandLine(fleet.dir).gateway('--allowed-hosts', 'fleet.example.com');
  const { port } = await startDocumentedNginx(url);
  const gate = beacon(host.path);
  const job = await fleet.submit({ shell: `echo one; ${gate.wait}; echo two | tee out`, collect: ['out'] });
  const session = await fleet.openSession();
  const page = await open(`https://127.0.0.1:${port}/#token=${fleet.token}`, { ignoreHTTPSErrors: true });
  await link(page, job.id.slice(0, 8)).click();
  await textOf(page.getByRole('log')).toBe('one\n');
  await gate.started.then(gate.release);
  await textOf(page.getByRole('log')).toBe('one\ntwo\n');
  expect(String(await download(page, 'Save out'))).toBe('two\n');

  await link(page, 'Sessions').click();
  await link(page, session.id.slice(0, 8)).click();
  await button(page, 'New terminal').click();
  await type(page, 'echo $((6 * 7))');
  await screenOf(page).toContain('\n42\n');
});
