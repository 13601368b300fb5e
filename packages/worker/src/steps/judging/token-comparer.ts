import type { Difference, Expectation } from '@execfleet/protocol';
import { type Comparer, EXCERPT_BYTES, isSpace, NEWLINE, skipSpace } from './comparer.ts';

/** A longer token is not taken for a number. The largest double has 309 digits before its point. */
const LONGEST_NUMBER = 1024;

/** Number() would also take hexadecimal, and "Infinity". */
const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

const INTEGER = /^[+-]?\d+$/;

interface Tolerance {
  absolute?: number;
  relative?: number;
}

/** Compares the words between white space, and numbers within a tolerance if there is one. */
export class TokenComparer implements Comparer {
  readonly #expected: Buffer;
  readonly #tolerance: Tolerance | undefined;
  /** Where the expected token starts that the current one is compared with. */
  #start = 0;
  /** The start of the current token, and how long that token is so far. */
  readonly #token = Buffer.alloc(LONGEST_NUMBER);
  #length = 0;
  #isSame = true;
  #line = 1;
  /** Of the current token's first byte, or else of the next byte. */
  #column = 1;
  #difference: Difference | undefined;

  constructor(expected: Buffer, tolerance: Expectation['tolerance']) {
    this.#expected = expected;
    this.#tolerance = typeof tolerance === 'number' ? { absolute: tolerance, relative: tolerance } : tolerance;
    this.#start = skipSpace(expected, 0);
  }

  write(piece: Buffer): void {
    for (let index = 0; index < piece.length && !this.#difference; index++) {
      const byte = piece[index] ?? 0;
      if (isSpace(byte)) {
        if (this.#length > 0) this.#endToken();
        this.#column = byte === NEWLINE ? 1 : this.#column + 1;
        if (byte === NEWLINE) this.#line++;
        continue;
      }
      this.#isSame &&= byte === this.#expected[this.#start + this.#length];
      if (this.#length < LONGEST_NUMBER) this.#token[this.#length] = byte;
      if (++this.#length > LONGEST_NUMBER && !this.#isSame) this.#differ();
    }
  }

  end(): Difference | undefined {
    if (!this.#difference && this.#length > 0) this.#endToken();
    if (!this.#difference && this.#start < this.#expected.length) this.#differ();
    return this.#difference;
  }

  #endToken(): void {
    const after = this.#start + this.#length;
    const isWhole = this.#isSame && (after === this.#expected.length || isSpace(this.#expected[after]));
    const end = isWhole ? after : this.#expectedEnd(LONGEST_NUMBER + 1);
    if (!isWhole && !this.#isClose(end)) {
      this.#differ();
      return;
    }
    this.#start = skipSpace(this.#expected, end);
    this.#column += this.#length;
    this.#length = 0;
    this.#isSame = true;
  }

  #isClose(expectedEnd: number): boolean {
    if (!this.#tolerance || Math.max(this.#length, expectedEnd - this.#start) > LONGEST_NUMBER) return false;
    const expected = this.#expected.toString('latin1', this.#start, expectedEnd);
    return isClose(this.#token.toString('latin1', 0, this.#length), expected, this.#tolerance);
  }

  #expectedEnd(mostBytes: number): number {
    const last = Math.min(this.#start + mostBytes, this.#expected.length);
    let end = this.#start;
    while (end < last && !isSpace(this.#expected[end])) end++;
    return end;
  }

  #differ(): void {
    this.#difference = {
      line: this.#line,
      column: this.#column,
      expected: this.#expected.toString('utf8', this.#start, this.#expectedEnd(2 * EXCERPT_BYTES)) || null,
      actual: this.#token.toString('utf8', 0, Math.min(this.#length, 2 * EXCERPT_BYTES)) || null,
    };
  }
}

function isClose(actual: string, expected: string, { absolute = 0, relative = 0 }: Tolerance): boolean {
  if (!DECIMAL.test(actual) || !DECIMAL.test(expected)) return false;
  const [got, wanted] = [Number(actual), Number(expected)];
  if (!Number.isFinite(got - wanted)) return false;
  const allowed = Math.max(absolute, relative * Math.abs(wanted));
  // A double cannot tell large integers apart.
  if (INTEGER.test(actual) && INTEGER.test(expected))
    return Math.abs(Number(BigInt(actual) - BigInt(expected))) <= allowed;
  // Reading the two decimals is itself inexact, so 1.1 would not be within 0.1 of 1.
  const slack = Number.EPSILON * Math.max(Math.abs(wanted), Math.abs(got));
  return Math.abs(got - wanted) <= allowed + Math.min(slack, allowed);
}
