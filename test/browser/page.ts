import { readFileSync } from 'node:fs';
import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from './chromium.mjs';

const WIDE = { width: 1360, height: 800 };
const NARROW = { width: 390, height: 800 };
const FINGER_PX = 44;
const AXE = readFileSync('node_modules/axe-core/axe.min.js', 'utf8');

type Options = BrowserContextOptions & { mayBreakPolicy?: boolean };

/** Opens a page in a browser profile of its own. The test fails if a script throws, or anything is asked of another origin. */
export function useChromium() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser.close());

  return async (url: string, { mayBreakPolicy = false, ...options }: Options = {}): Promise<Page> => {
    const context = await browser.newContext({ viewport: WIDE, timezoneId: 'UTC', ...options });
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

export const link = (within: Page | Locator, name: string | RegExp) => within.getByRole('link', { name, exact: true });
export const button = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole('button', { name, exact: true });

/** Presses a button, and resolves to the file that the browser then saves. */
export async function download(page: Page, name: string): Promise<Buffer> {
  const [file] = await Promise.all([page.waitForEvent('download'), button(page, name).click()]);
  return readFileSync(await file.path());
}

/** In both themes and at both widths: checks the page, and leaves a picture of it in .cache/screenshots. */
export async function inspect(page: Page, name: string): Promise<void> {
  await page.evaluate(AXE);
  for (const colorScheme of ['dark', 'light'] as const) {
    const photograph = (suffix = '') =>
      page.screenshot({
        path: `.cache/screenshots/${name}-${colorScheme}${suffix}.png`,
        fullPage: true,
        caret: 'initial',
      });
    await page.emulateMedia({ colorScheme });
    await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
    await photograph();
    const { violations } = await page.evaluate('axe.run({ preload: false })');
    expect(
      violations.flatMap(({ id, nodes }) =>
        nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`),
      ),
    ).toEqual([]);

    await page.setViewportSize(NARROW);
    await expect
      .poll(() => page.evaluate('document.documentElement.scrollWidth'), { message: name })
      .toBe(NARROW.width);
    await photograph('-narrow');
    expect(await misfits(page), name).toEqual([]);
    await page.setViewportSize(WIDE);
  }
}

/** Controls that are too small for a finger, and cells that reach past the screen. */
function misfits(page: Page): Promise<string[]> {
  return page.locator('button:not(.skip), input, select, .top nav a, td').evaluateAll(
    (elements, least) =>
      elements.flatMap((element) => {
        const { width, height, right } = element.getBoundingClientRect();
        const isSmall = element.tagName !== 'TD' && width > 0 && Math.round(height) < least;
        return isSmall || right > innerWidth ? element.outerHTML : [];
      }),
    FINGER_PX,
  );
}
