// A row keeps its tags, and its metadata, as one string of "name:value" lines. That is compact, and quick to search.
import { isPlainObject } from '@execfleet/protocol';

const MOST_CHARACTERS = 4096;
/** No valid job nests deeper, but a forged event may. */
const DEEPEST = 16;
/** Stands between a name and its value, since either may have a colon. */
const SEPARATOR = '\t';

/** Nested names are joined by dots. Where not all fit, the shortest are kept, so a long text cannot hide an id. */
export function packFields(object: unknown): string {
  const lines = isPlainObject(object) ? Object.entries(object).flatMap(([name, value]) => linesOf(name, value)) : [];
  return packLines(lines, MOST_CHARACTERS);
}

export function shortenFields(packed: string, length: number): string {
  return packed.length > length ? packLines(packed.split('\n').filter(Boolean), length) : packed;
}

function packLines(lines: string[], length: number): string {
  if (lines.length === 0) return '';
  if (lines.reduce((sum, line) => sum + line.length + 1, 1) > length)
    lines.sort((one, other) => one.length - other.length);
  return shorten(`\n${lines.join('\n')}\n`, length);
}

export function unpackFields(packed: string | undefined): Record<string, string> | undefined {
  if (!packed) return undefined;
  const pairs = packed.split('\n').map((line) => line.split(SEPARATOR));
  return Object.fromEntries(pairs.filter((pair) => pair.length === 2));
}

/** Matches one whole field, which is given as name:value. */
export function fieldPattern(field: string): RegExp {
  return new RegExp(`\n${literally(oneLine(field))}\n`);
}

/** Matches a piece of a command or of packed fields, whatever its capitals. */
export function termPattern(term: string): RegExp {
  return new RegExp(literally(term), 'iu');
}

function literally(text: string): string {
  return text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replaceAll(':', `[:${SEPARATOR}]`);
}

/** Always a copy, since a slice would keep the whole of a long text alive. */
export function shorten(text: string, length: number): string {
  return Buffer.from(text.length > length ? `${text.slice(0, length - 1)}…` : text).toString();
}

function linesOf(name: string, value: unknown, depth = 1): string[] {
  if (typeof value !== 'object' || value === null) return [oneLine(name) + SEPARATOR + oneLine(String(value).trim())];
  const outer = name.slice(0, 128);
  return Object.entries(depth < DEEPEST ? value : {}).flatMap(([inner, each]) =>
    linesOf(`${outer}.${inner}`, each, depth + 1),
  );
}

function oneLine(text: string): string {
  return text.replace(/[\t\n]/g, ' ');
}
