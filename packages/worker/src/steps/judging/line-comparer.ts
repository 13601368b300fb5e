import type { Difference } from '@execfleet/protocol';
import { type Comparer, EXCERPT_BYTES, isSpace, NEWLINE, skipSpace } from './comparer.ts';

/** Compares byte for byte. Unless `isExact`, white space at the end of each line and of the whole does not count. */
export class LineComparer implements Comparer {
  readonly #expected: Buffer;
  readonly #isExact: boolean;
  #at = 0;
  /** The expected line has ended, so only white space may follow in this one. */
  #isPastLine = false;
  /** So has the last one. */
  #isPastEnd = false;
  #line = 1;
  #column = 1;
  /** The end of the current line so far. */
  #before: Buffer = Buffer.alloc(0);
  #found: { expected: string | null; after: Buffer } | undefined;

  constructor(expected: Buffer, isExact: boolean) {
    this.#expected = expected;
    this.#isExact = isExact;
  }

  write(piece: Buffer): void {
    const accepted = this.#found ? 0 : this.#accept(piece);
    this.#advance(piece.subarray(0, accepted));
    if (accepted === piece.length) return;
    this.#found ??= { expected: this.#expectedHere(), after: Buffer.alloc(0) };
    const { after } = this.#found;
    if (after.length < EXCERPT_BYTES)
      this.#found.after = Buffer.concat([after, piece.subarray(accepted, accepted + EXCERPT_BYTES - after.length)]);
  }

  end(): Difference | undefined {
    const [line, column, found] = [this.#line, this.#column, this.#found];
    if (found) return { line, column, expected: found.expected, actual: excerpt(this.#before, found.after) };
    const unmatched = this.#isExact ? this.#at : skipSpace(this.#expected, this.#at);
    if (unmatched === this.#expected.length) return undefined;
    const skipped = this.#expected.subarray(this.#at, unmatched);
    this.#at = unmatched;
    if (skipped.includes(NEWLINE)) return { line: line + 1, column: 1, expected: this.#expectedHere(), actual: null };
    return { line, column, expected: this.#expectedHere(), actual: column > 1 ? this.#before.toString() : null };
  }

  /** Returns how many of the bytes are right. */
  #accept(piece: Buffer): number {
    const expected = this.#expected;
    if (!this.#isPastLine && piece.equals(expected.subarray(this.#at, this.#at + piece.length))) {
      this.#at += piece.length;
      return piece.length;
    }
    for (let index = 0; index < piece.length; index++) {
      const byte = piece[index];
      if (!this.#isPastLine && byte === expected[this.#at]) this.#at++;
      else if (this.#isExact || !isSpace(byte) || !(this.#isPastLine || this.#endExpectedLine())) return index;
      else if (byte === NEWLINE) this.#nextLine();
    }
    return piece.length;
  }

  #nextLine(): void {
    this.#isPastEnd = this.#at === this.#expected.length;
    if (!this.#isPastEnd) [this.#isPastLine, this.#at] = [false, this.#at + 1];
  }

  /** False if the expected line has more than white space left. */
  #endExpectedLine(): boolean {
    const end = skipSpace(this.#expected, this.#at, true);
    this.#isPastLine = end === this.#expected.length || this.#expected[end] === NEWLINE;
    if (this.#isPastLine) this.#at = end;
    return this.#isPastLine;
  }

  #advance(accepted: Buffer): void {
    if (accepted.length === 0) return;
    const start = accepted.lastIndexOf(NEWLINE) + 1;
    let lines = 0;
    for (let at = 0; at < start; at++) if (accepted[at] === NEWLINE) lines++;
    this.#line += lines;
    const rest = accepted.subarray(start);
    this.#column = (start > 0 ? 1 : this.#column) + rest.length;
    const earlier = start > 0 ? [] : [this.#before];
    this.#before = Buffer.concat([...earlier, rest.subarray(-EXCERPT_BYTES)]).subarray(-EXCERPT_BYTES);
  }

  #expectedHere(): string | null {
    const [expected, at] = [this.#expected, this.#at];
    const near = expected.subarray(Math.max(at - EXCERPT_BYTES, 0), at);
    const before = near.subarray(near.lastIndexOf(NEWLINE) + 1);
    const hasEnded = at === expected.length && (before.length === 0 || this.#isPastEnd);
    return hasEnded ? null : excerpt(before, expected.subarray(at, at + EXCERPT_BYTES));
  }
}

/** A line feed is shown only where it is the byte that differs. */
function excerpt(before: Buffer, after: Buffer): string {
  const end = after.indexOf(NEWLINE);
  return Buffer.concat([before, end < 0 ? after : after.subarray(0, end || 1)]).toString();
}
