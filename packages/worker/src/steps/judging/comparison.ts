import { type Difference, type Expectation, MIB } from '@execfleet/protocol';
import { pacer } from '@execfleet/runtime';
import type { Comparer } from './comparer.ts';
import { HeldOutput } from './held-output.ts';
import { LineComparer } from './line-comparer.ts';
import { TokenComparer } from './token-comparer.ts';

/** A right answer may be longer than the expected one, by its white space or its digits. */
export function mostHeldBytes(expectedBytes: number): number {
  return 2 * expectedBytes + MIB;
}

/**
 * Comparing can be slower than the program, which would then wait on its pipe while its timeout runs. So the output is
 * held until the program has ended, and only the excess of a far longer one is compared as it comes.
 */
export class Comparison {
  readonly #comparer: Comparer;
  readonly #held = new HeldOutput();
  readonly #mostHeldBytes: number;

  constructor(expected: Buffer, expectation: Expectation) {
    this.#comparer = comparerFor(expected, expectation);
    this.#mostHeldBytes = mostHeldBytes(expected.length);
  }

  write(piece: Buffer): void {
    this.#held.add(piece);
    while (this.#held.bytes > this.#mostHeldBytes) this.#compareBlock();
  }

  /** Undefined if the output matches. */
  async end(): Promise<Difference | undefined> {
    for (const pace = pacer(); this.#held.bytes > 0; this.#compareBlock()) if (pace.isDue()) await pace.pause();
    return this.#comparer.end();
  }

  #compareBlock(): void {
    const block = this.#held.take();
    if (block) this.#comparer.write(block);
  }
}

export function comparerFor(expected: Buffer, { compare, tolerance }: Expectation): Comparer {
  if (compare === 'tokens' || tolerance !== undefined) return new TokenComparer(expected, tolerance);
  return new LineComparer(expected, compare === 'exact');
}
