// The tree file holds the root of every perfect subtree, leaves included, in the order in which they were completed.
import { closeSync, openSync, writeSync } from 'node:fs';
import { Frontier, HASH_BYTES, rootOver, type Subtree, subtreesOf } from '../merkle.ts';
import type { Range } from '../proofs.ts';
import { readAt } from './files.ts';

export function treeBytesFor(size: number): number {
  let ones = 0;
  for (let rest = size; rest > 0; rest = Math.floor(rest / 2)) ones += rest % 2;
  return (2 * size - ones) * HASH_BYTES;
}

export function readFrontier(file: string, size: number): Frontier {
  return new Frontier(size, readSubtrees(file, { start: 0, end: size }));
}

export function readRoots(file: string, ranges: Range[]): Buffer[] {
  return ranges.map((range) => rootOver(readSubtrees(file, range)));
}

export function readLeaves(file: string, { start, end }: Range): Buffer[] {
  if (start >= end) return [];
  const base = treeBytesFor(start);
  const bytes = readAt(file, base, treeBytesFor(end) - base);
  return Array.from({ length: end - start }, (_, offset) => {
    const at = treeBytesFor(start + offset) - base;
    return bytes.subarray(at, at + HASH_BYTES);
  });
}

/** Begins a file with the right edge of a tree of `size` leaves. Its other hashes are holes, which take no room. */
export function writeEdge(file: string, size: number, hashes: Buffer[]): void {
  const fd = openSync(file, 'w');
  try {
    for (const [at, subtree] of subtreesOf(0, size).entries())
      writeSync(fd, hashes[at] as Buffer, 0, HASH_BYTES, positionOf(subtree));
  } finally {
    closeSync(fd);
  }
}

export function readSubtrees(file: string, { start, end }: Range): Buffer[] {
  return subtreesOf(start, end).map((subtree) => readAt(file, positionOf(subtree), HASH_BYTES));
}

function positionOf({ level, index }: Subtree): number {
  const lastLeaf = (index + 1) * 2 ** level - 1;
  return treeBytesFor(lastLeaf) + level * HASH_BYTES;
}
