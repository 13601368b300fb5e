// xterm.js, made to work under the console's content security policy.
import { FitAddon } from '@xterm/addon-fit';
import { Terminal } from '@xterm/xterm';

const FONT = { fontFamily: '"JetBrains Mono", ui-monospace, monospace', fontSize: 13 };
const THEME = { background: '#0e1116', foreground: '#e2e6ec' };

/** The screen lasts until the signal aborts. `leave` is called for the keys that take the focus out of it. */
export async function openScreen(element: HTMLElement, signal: AbortSignal, leave: () => void): Promise<Terminal> {
  // The cells are measured once, and must have their font by then.
  await document.fonts.load(`${FONT.fontSize}px ${FONT.fontFamily}`).catch(() => {});
  signal.throwIfAborted();
  const restore = styleThroughScripts();
  const screen = new Terminal({
    ...FONT,
    theme: THEME,
    minimumContrastRatio: 4.5,
    scrollback: 5000,
  });
  const fit = new FitAddon();
  screen.loadAddon(fit);
  // A program's links stay text.
  screen.parser.registerOscHandler(8, () => true);
  screen.attachCustomKeyEventHandler((event) => {
    if (event.key !== 'Tab' || !event.shiftKey) return true;
    event.preventDefault();
    leave();
    return false;
  });
  screen.open(element);
  fit.fit();
  const observer = new ResizeObserver(() => fit.fit());
  observer.observe(element);
  signal.addEventListener('abort', () => {
    observer.disconnect();
    screen.dispose();
    restore();
  });
  return screen;
}

/**
 * xterm.js makes style elements and style attributes, which the policy forbids. The policy does let a script set styles
 * through the object model, so the elements that xterm.js gets do that instead. Its own `documentOverride` option does
 * not reach all of them. Returns the function that undoes this.
 */
function styleThroughScripts(): () => void {
  const create = Document.prototype.createElement.bind(document);
  function createElement(name: string, options?: ElementCreationOptions): HTMLElement {
    if (name === 'span') return Object.assign(create(name), { setAttribute });
    if (name !== 'style') return create(name, options);
    const sheet = new CSSStyleSheet();
    document.adoptedStyleSheets.push(sheet);
    return Object.defineProperty(create('template'), 'textContent', {
      set: (rules: string) => sheet.replaceSync(rules),
    });
  }
  Object.assign(document, { createElement });
  return () => {
    Reflect.deleteProperty(document, 'createElement');
    document.adoptedStyleSheets = [];
  };
}

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === 'style') this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}
