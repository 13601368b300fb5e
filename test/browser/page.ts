import { readFileSync } from 'node:fs';
import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from './chromium.mjs';

const AXE = readFileSync('node_modules/axe-core/axe.min.js', 'utf8');

/** Opens a page in a browser profile of its own. The test fails if a script throws, or anything is asked of another origin. */
export function useChromium() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser.close());

  return async (url: string, { mayBreakPolicy = false } = {}): Promise<Page> => {
    const context = await browser.newContext({ viewport: { width: 1360, height: 800 }, timezoneId: 'UTC' });
    const faults: string[] = [];
    context.on('weberror', (error) => faults.push(String(error.error())));
    context.on('dialog', (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    context.on(
      'request',
      (request) =>
        mayBreakPolicy || new URL(request.url()).origin === new URL(url).origin || faults.push(request.url()),
    );
    context.on('console', (message) => {
      if (!mayBreakPolicy && /Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
    });
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(url);
    return page;
  };
}

export const textOf = (locator: Locator) => expect.poll(async () => (await locator.allTextContents()).join('\n'));
export const panel = (page: Page, name: string) => page.getByRole('region', { name, exact: true });

/** In both themes: checks the page against axe's rules, and leaves a picture of it in .cache/screenshots. */
export async function inspect(page: Page, name: string): Promise<void> {
  await page.evaluate(AXE);
  for (const colorScheme of ['dark', 'light'] as const) {
    await page.emulateMedia({ colorScheme });
    await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
    const { violations } = await page.evaluate('axe.run({ preload: false })');
    expect(
      violations.flatMap(({ id, nodes }) =>
        nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`),
      ),
    ).toEqual([]);
    await page.screenshot({ path: `.cache/screenshots/${name}-${colorScheme}.png`, fullPage: true, caret: 'initial' });
  }
}
