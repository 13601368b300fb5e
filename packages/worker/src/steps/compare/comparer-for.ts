import type { Expectation } from '@execfleet/protocol';
import type { Comparer } from './comparer.ts';
import { LineComparer } from './line-comparer.ts';
import { TokenComparer } from './token-comparer.ts';

export function comparerFor(expected: Buffer, { compare, tolerance }: Expectation): Comparer {
  if (compare === 'tokens' || tolerance !== undefined) return new TokenComparer(expected, tolerance);
  return new LineComparer(expected, compare === 'exact');
}
