// Reads the escapes that colour a terminal's text. Each colour becomes the nearest of the theme's own, and backgrounds
// and concealment are ignored, so that no output can make itself unreadable.

/** With what gcc, grep and tput put around one, which changes nothing on a page. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it is for
const STYLE = /(?:\x1b\(B)?\x1b\[([\d;:]{0,64})m(?:\x1b\[K|\x0f)?/;
// biome-ignore lint/suspicious/noControlCharactersInRegex: the same
const UNFINISHED = /(?:\x1b\(B)?\x1b(?:\[[\d;:]{0,64}|\(B?)?$/;

/** In the order of their codes, in which the bits are red, green and blue. */
const COLOURS = ['grey', 'red', 'green', 'yellow', 'blue', 'magenta', 'cyan', undefined];
const EMPHASES: Record<number, [name: string, isOn: boolean] | undefined> = {
  1: ['bold', true],
  3: ['italic', true],
  4: ['underlined', true],
  22: ['bold', false],
  23: ['italic', false],
  24: ['underlined', false],
};

export interface Run {
  text: string;
  /** Class names, or empty. */
  style: string;
}

/** Follows one stream. Every other escape is left in the text. */
export class ColourReader {
  #colour: string | undefined;
  readonly #emphases = new Set<string>();
  #held = '';

  /** An escape that the chunk ends in the middle of waits for the next, unless this one is the last. */
  read(chunk: string, isLast = false): Run[] {
    const text = this.#held + chunk;
    this.#held = (!isLast && UNFINISHED.exec(text.slice(-80))?.[0]) || '';
    const runs: Run[] = [];
    for (const [at, part] of text
      .slice(0, text.length - this.#held.length)
      .split(STYLE)
      .entries()) {
      if (at % 2 === 1) this.#apply(part);
      else if (part) runs.push({ text: part, style: [this.#colour ?? [], ...this.#emphases].flat().join(' ') });
    }
    return runs;
  }

  #apply(parameters: string): void {
    const rest = parameters.split(';');
    for (let next = rest.shift(); next !== undefined; next = rest.shift()) {
      const [code = 0, ...parts] = next.split(':').map(Number);
      const isExtended = [38, 48, 58].includes(code);
      if (isExtended && parts.length === 0) parts.push(...rest.splice(0, rest[0] === '5' ? 2 : 4).map(Number));
      const [emphasis, isOn] = EMPHASES[code] ?? [];
      if (emphasis) this.#emphases[isOn ? 'add' : 'delete'](emphasis);
      if (code === 0) this.#emphases.clear();
      if (code === 0 || code === 39) this.#colour = undefined;
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) this.#colour = COLOURS[code % 10];
      if (code === 38) this.#colour = parts[0] === 5 ? fromPalette(parts[1] ?? 0) : nearest(parts.slice(-3));
    }
  }
}

/** Of xterm's 256: the sixteen, then a cube with six levels of each channel, then greys. */
function fromPalette(index: number): string | undefined {
  if (index < 16) return COLOURS[index % 8];
  const cube = index - 16;
  return index > 231 ? 'grey' : nearest([cube / 36, (cube / 6) % 6, cube % 6].map(Math.floor));
}

function nearest(channels: number[]): string | undefined {
  const middle = (Math.max(...channels) + Math.min(...channels)) / 2;
  const bits = channels.reduce((sum, level, at) => sum + (level > middle ? 2 ** at : 0), 0);
  return bits === 0 ? undefined : COLOURS[bits];
}
