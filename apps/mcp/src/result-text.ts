// What a model reads of a result.
import { isUtf8 } from 'node:buffer';
import { type DirectoryEntry, KIB, printable, quote, type Result, remarksOnEnding } from '@execfleet/protocol';
import { endsOf, excerpt } from './excerpt.ts';

const ROOM = { stdout: 6 * KIB, stderr: 3 * KIB, file: 32 * KIB, listing: 9 * KIB };

/** The ending comes first, where no output can pass for it. */
export function commandText(result: Result): string {
  const lines = [...(result.exitCode === null ? [] : [`exit code ${result.exitCode}`]), ...remarksOnEnding(result)];
  for (const stream of ['stdout', 'stderr'] as const) {
    const bytes = result[`${stream}Bytes`];
    if (bytes === 0 || result.evicted) continue;
    const gapAt = result[`${stream}Truncated`] ? (result[`${stream}CutAt`] ?? Infinity) : undefined;
    const note = `the middle of ${bytes} bytes is left out`;
    lines.push(`${stream}:`, excerpt(result[stream], ROOM[stream], note, gapAt).replace(/\n$/, ''));
  }
  return lines.join('\n');
}

export interface LineRange {
  start_line?: number;
  end_line?: number;
}

/** `note` is the server's own remark, where there is no text to give. */
export function fileText(bytes: Buffer, range: LineRange): { text?: string; note?: string } {
  if (!isUtf8(bytes) || bytes.includes(0))
    return { note: `[not text: ${bytes.length} bytes; look at it with a command such as od or base64]` };
  const text = linesOf(bytes, range);
  if (text !== '') return { text };
  return {
    text,
    note: bytes.length === 0 ? '[the file is empty]' : `[the file ends at line ${lineAt(bytes, bytes.length - 1)}]`,
  };
}

function linesOf(bytes: Buffer, { start_line: first = 1, end_line: last = Infinity }: LineRange): string {
  const start = offsetAfter(bytes, first - 1);
  const wanted = bytes.subarray(start, offsetAfter(bytes, last));
  if (wanted.length <= ROOM.file) return wanted.toString();

  const [head, tail] = endsOf(wanted, ROOM.file);
  const from = lineAt(bytes, start + Buffer.byteLength(head));
  const to = lineAt(bytes, start + wanted.length - Buffer.byteLength(tail) - 1);
  const remedy = from === to ? 'a command such as cut' : 'start_line and end_line';
  return `${head}\n[... cut from line ${from} to line ${to}; read that with ${remedy} ...]\n${tail}`;
}

export function listingText(entries: DirectoryEntry[]): string {
  const lines = entries.map(({ path, type, bytes }) => {
    // A name with a line break in it must not read as two.
    const name = printable(path);
    return type === 'directory' ? `${name}/` : `${name} (${type === 'file' ? `${bytes} bytes` : type})`;
  });
  const note = `the middle of ${entries.length} entries is left out; list a directory further down`;
  return excerpt(lines.join('\n'), ROOM.listing, note) || '[the directory is empty]';
}

export function maskedNote(path: string): string {
  return `[a secret in ${quote(path)} is masked here, so do not write this text back]`;
}

function offsetAfter(bytes: Buffer, lines: number): number {
  let offset = 0;
  for (let line = 0; line < lines && offset < bytes.length; line++)
    offset = bytes.indexOf(0x0a, offset) + 1 || bytes.length;
  return offset;
}

function lineAt(bytes: Buffer, offset: number): number {
  let line = 1;
  for (let at = 0; at < offset; at++) if (bytes[at] === 0x0a) line++;
  return line;
}
