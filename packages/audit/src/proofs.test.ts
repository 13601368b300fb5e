import fc from 'fast-check';
import { expect, test } from 'vitest';
import { entries, linesOf, newArchive, rootByTheBook } from '../../../test/support/fixtures/archive.ts';
import { Frontier, leafHash } from './merkle.ts';
import { provesConsistency, provesInclusion } from './proofs.ts';

const SIZE = 70;
const lines = linesOf(SIZE);
const heads = Array.from({ length: SIZE + 1 }, (_, size) => ({ size, root: rootByTheBook(lines.slice(0, size)) }));
const twoSizes = fc
  .tuple(fc.integer({ min: 1, max: SIZE }), fc.integer({ min: 1, max: SIZE }))
  .map((pair) => pair.sort((a, b) => a - b));

function flipped(hash: Buffer, bit: number): Buffer {
  const copy = Buffer.from(hash);
  copy[(bit >> 3) % 32] ^= 1 << (bit % 8);
  return copy;
}

function corrupted(proof: Buffer[], bit: number): Buffer[][] {
  const changed = proof.map((hash, at) => proof.with(at, flipped(hash, bit)));
  return [
    ...changed,
    ...proof.map((_, at) => proof.toSpliced(at, 1)),
    [...proof, heads[1].root],
    [heads[1].root, ...proof],
  ];
}

async function sealed() {
  const { writer, reader } = newArchive();
  await writer.stage(entries(1, SIZE));
  await writer.seal();
  return reader;
}

test('the root of a growing tree is the one that the RFC defines, at every size', () => {
  const tree = new Frontier();
  const roots = [tree.root()];
  for (const line of lines) {
    tree.add(leafHash(line));
    roots.push(tree.root());
  }
  expect(roots).toEqual(heads.map(({ root }) => root));
});

test('an inclusion proof holds for its event, place and tree, and for nothing that differs by a bit', async () => {
  const reader = await sealed();
  const property = fc.asyncProperty(twoSizes, fc.nat(), async ([seq, size], bit) => {
    const [proof, leaf, head] = [await reader.inclusion(seq, size), leafHash(lines[seq - 1]), heads[size]];
    expect(provesInclusion(leaf, seq - 1, head, proof)).toBe(true);
    expect([
      provesInclusion(flipped(leaf, bit), seq - 1, head, proof),
      provesInclusion(leaf, seq, head, proof),
      provesInclusion(leaf, seq - 1, { size, root: flipped(head.root, bit) }, proof),
      ...corrupted(proof, bit).map((bad) => provesInclusion(leaf, seq - 1, head, bad)),
    ]).not.toContain(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a consistency proof holds for its two trees, and for nothing that differs by a bit', async () => {
  const reader = await sealed();
  const property = fc.asyncProperty(twoSizes, fc.nat(), async ([small, large], bit) => {
    const [proof, earlier, later] = [await reader.consistency(small, large), heads[small], heads[large]];
    expect(provesConsistency(earlier, later, proof)).toBe(true);
    expect([
      provesConsistency({ size: small, root: flipped(earlier.root, bit) }, later, proof),
      provesConsistency(earlier, { size: large, root: flipped(later.root, bit) }, proof),
      small < large && provesConsistency(later, earlier, proof),
      ...corrupted(proof, bit).map((bad) => provesConsistency(earlier, later, bad)),
    ]).not.toContain(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
