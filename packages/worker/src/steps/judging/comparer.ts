import type { Difference } from '@execfleet/protocol';

export const NEWLINE = 0x0a;

/** How much of a line is shown before the place where it differs, and how much from there on. */
export const EXCERPT_BYTES = 40;

/** Compares a stream with what was expected, piece by piece, and keeps none of it. */
export interface Comparer {
  write(piece: Buffer): void;
  /** Undefined if the two match. */
  end(): Difference | undefined;
}

/** A space, a tab, a line feed, a vertical tab, a form feed or a carriage return. */
export function isSpace(byte: number | undefined): boolean {
  return byte === 0x20 || (byte !== undefined && byte >= 0x09 && byte <= 0x0d);
}

/** The first index from `at` on whose byte is not white space. With `inLine`, a line feed is not passed. */
export function skipSpace(bytes: Buffer, at: number, inLine = false): number {
  let end = at;
  while (isSpace(bytes[end]) && !(inLine && bytes[end] === NEWLINE)) end++;
  return end;
}
