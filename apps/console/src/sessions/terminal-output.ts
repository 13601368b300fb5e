// Draws a job's output on a screen, as it comes or after the fact.
import { fromBase64 } from '@exodus/bytes/base64.js';
import type { IDisposable, Terminal } from '@xterm/xterm';
import { readEvents } from '../gateway/event-stream.ts';

const REDRAWN_LENGTH = 128 * 1024;
/** Such as the alternate screen, or what the arrow keys send. A program sets these once, when it starts. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it is for
const MODE = /\x1b(?:\[\?([\d;]{1,32})[hl]|[=>c])/g;
const RESET = '\x1bc';
// biome-ignore lint/suspicious/noControlCharactersInRegex: the same
const UNFINISHED = /\x1b[[?\d;]{0,34}$/;

/** The escapes that ask for the cursor's place, the terminal's kind and version, or a mode. */
const QUESTIONS = [
  ...['', '?'].flatMap((prefix) => [
    { prefix, final: 'n' },
    { prefix, intermediates: '$', final: 'p' },
  ]),
  ...['', '>'].map((prefix) => ({ prefix, final: 'c' })),
  { prefix: '>', final: 'q' },
];
const COLOUR_QUESTIONS = [4, 10, 11, 12];

type Content = string | Uint8Array;

export function contentOf(data = '{}'): Content {
  const { text = '', base64 }: { text?: string; base64?: string } = JSON.parse(data);
  return base64 === undefined ? text : fromBase64(base64);
}

export function draw(screen: Terminal, content: Content): Promise<void> {
  return new Promise((resolve) => screen.write(content, resolve));
}

/** Draws only the end of what came after a seq, since megabytes would take seconds. Resolves to the last chunk's seq. */
export async function drawEarlierOutput(
  screen: Terminal,
  job: string,
  after: number,
  signal: AbortSignal,
): Promise<number> {
  const [kept, modes]: [Content[], Map<string, string>] = [[], new Map()];
  let [last, length, unfinished] = [after, 0, ''];
  function dropFirst(): void {
    const content = kept.shift() ?? '';
    length -= content.length;
    const text = unfinished + (typeof content === 'string' ? content : new TextDecoder().decode(content));
    unfinished = UNFINISHED.exec(text)?.[0] ?? '';
    for (const [sequence, mode = sequence === RESET ? 'all' : 'keypad'] of text.matchAll(MODE)) {
      if (sequence === RESET) modes.clear();
      modes.delete(mode);
      modes.set(mode, sequence);
    }
  }
  function onEvent(seq: number, data: string | undefined): void {
    const content = contentOf(data);
    kept.push(content);
    [last, length] = [seq, length + content.length];
    while (length - (kept[0]?.length ?? 0) >= REDRAWN_LENGTH) dropFirst();
  }
  await readEvents(`jobs/${job}/output?after=${after}&follow=false`, { onEvent, signal });

  const handlers = ignoreQuestions(screen);
  await Promise.all([...modes.values(), unfinished, ...kept].map((content) => draw(screen, content)));
  for (const handler of handlers) handler.dispose();
  return last;
}

/** Whoever asked has given up long ago, and an answer would now be read as typing. */
function ignoreQuestions({ parser }: Terminal): IDisposable[] {
  return [
    ...QUESTIONS.map((question) => parser.registerCsiHandler(question, () => true)),
    ...COLOUR_QUESTIONS.map((code) => parser.registerOscHandler(code, (data) => data.includes('?'))),
    parser.registerDcsHandler({ intermediates: '$', final: 'q' }, () => true),
  ];
}
