// What a model reads of a result.
import { isUtf8 } from 'node:buffer';
import {
  type DirectoryEntry,
  describeOutcome,
  KIB,
  type OutputStream,
  printable,
  quote,
  type StoredResult,
} from '@execfleet/protocol';
import { around, endsOf, excerpt } from './excerpt.ts';

/**
 * The bytes for each part of an answer, which the `share` parameters scale down. A file's text appears twice in one.
 */
const BYTE_BUDGET = { stdout: 6 * KIB, stderr: 3 * KIB, file: 20 * KIB, listing: 9 * KIB };

/** The outcome comes first, so that a job's output cannot imitate it. */
export function commandText(result: StoredResult, share: number): string {
  const lines = [...(result.exitCode === null ? [] : [`exit code ${result.exitCode}`]), ...describeOutcome(result)];
  for (const stream of ['stdout', 'stderr'] as const) {
    if (result[`${stream}Bytes`] === 0 || result.evicted) continue;
    lines.push(`${stream}:`, streamExcerpt(result, stream, BYTE_BUDGET[stream] * share).text.replace(/\n$/, ''));
  }
  return lines.join('\n');
}

/** `cutAt` is set if something is left out, and the text then says how to read it. */
export function streamExcerpt(
  result: StoredResult,
  stream: OutputStream,
  room: number,
): { text: string; cutAt?: number } {
  const [bytes, gapAt] = [Buffer.from(result[stream]), gapIn(result, stream)];
  if (bytes.length <= room && gapAt === undefined) return { text: result[stream] };
  const ends = endsOf(bytes, room, gapAt);
  const cutAt = Buffer.byteLength(ends[0]);
  const remedy =
    Buffer.byteLength(ends.join('')) < bytes.length
      ? `read on with read_output ${JSON.stringify({ job_id: result.id, stream, offset: cutAt })}`
      : 'to see it, send the output to a file';
  return { text: around(ends, `the middle of ${result[`${stream}Bytes`]} bytes is left out; ${remedy}`), cutAt };
}

/** Where in the kept bytes the worker dropped some, if it did. */
export function gapIn(result: StoredResult, stream: OutputStream): number | undefined {
  return result[`${stream}Truncated`] ? (result[`${stream}CutAt`] ?? Buffer.byteLength(result[stream])) : undefined;
}

export interface LineRange {
  start_line?: number;
  end_line?: number;
}

/** `note` is the server's own remark, where there is no text to give. */
export function fileText(bytes: Buffer, range: LineRange, share = 1): { text?: string; note?: string } {
  if (!isUtf8(bytes) || bytes.includes(0))
    return { note: `[not text: ${bytes.length} bytes; look at it with a command such as od or base64]` };
  const text = linesOf(bytes, range, BYTE_BUDGET.file * share);
  if (text !== '') return { text };
  return {
    text,
    note: bytes.length === 0 ? '[the file is empty]' : `[the file ends at line ${lineAt(bytes, bytes.length - 1)}]`,
  };
}

function linesOf(bytes: Buffer, { start_line: first = 1, end_line: last = Infinity }: LineRange, room: number): string {
  const start = offsetAfter(bytes, first - 1);
  const wanted = bytes.subarray(start, offsetAfter(bytes, last));
  if (wanted.length <= room) return wanted.toString();

  const [head, tail] = endsOf(wanted, room);
  const from = lineAt(bytes, start + Buffer.byteLength(head));
  const to = lineAt(bytes, start + wanted.length - Buffer.byteLength(tail) - 1);
  const remedy = from === to ? 'a command such as cut' : 'start_line and end_line';
  return around([head, tail], `cut from line ${from} to line ${to}; read that with ${remedy}`);
}

export function listingText(entries: DirectoryEntry[], share = 1): string {
  const lines = entries.map(({ path, type, bytes }) => {
    // A name with a line break in it must not read as two.
    const name = printable(path);
    return type === 'directory' ? `${name}/` : `${name} (${type === 'file' ? `${bytes} bytes` : type})`;
  });
  const note = `the middle of ${entries.length} entries is left out; list a directory further down`;
  return excerpt(lines.join('\n'), BYTE_BUDGET.listing * share, note) || '[the directory is empty]';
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
