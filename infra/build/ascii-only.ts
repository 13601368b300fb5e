import type { Rolldown } from 'tsdown';

/** An escape means something else in a raw string and after a backslash, so those are matched too, and left alone. */
const BEYOND_ASCII = /String\.raw`[^`]*`|\\.|[\u0080-\uffff]/gs;

/** V8 keeps a script's source, at two bytes for each character if a single one needs that. Escapes save a process 4 MB. */
export function asciiOnly(): Rolldown.Plugin {
  const escaped = (found: string): string =>
    found.length > 1 ? found : `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return { name: 'ascii-only', renderChunk: (code) => code.replace(BEYOND_ASCII, escaped) };
}
