// The tree of RFC 6962, section 2.1.
import { hash } from 'node:crypto';

export const HASH_BYTES = 32;

export const EMPTY_ROOT = /* @__PURE__ */ sha256('');

const pair = Buffer.alloc(1 + 2 * HASH_BYTES, 1);

export function leafHash(event: string): Buffer {
  return sha256(`\0${event}`);
}

export function nodeHash(left: Buffer, right: Buffer): Buffer {
  pair.set(left, 1);
  pair.set(right, 1 + HASH_BYTES);
  return sha256(pair);
}

// Going through a string puts the digest in Node's pool of small buffers. A separate buffer costs as much as the
// hashing.
function sha256(content: string | Buffer): Buffer {
  return Buffer.from(hash('sha256', content, 'binary'), 'binary');
}

/** A perfect subtree: the leaves from `index * 2 ** level`, `2 ** level` of them. */
export interface Subtree {
  level: number;
  index: number;
}

/** The largest perfect subtrees that cover the leaves from `start` to just before `end`, left to right. */
export function subtreesOf(start: number, end: number): Subtree[] {
  const subtrees = [];
  for (let at = start, level = 52; at < end; level--) {
    if (at + 2 ** level > end) continue;
    subtrees.push({ level, index: at / 2 ** level });
    at += 2 ** level;
  }
  return subtrees;
}

export function rootOver(subtrees: Buffer[]): Buffer {
  if (subtrees.length === 0) return EMPTY_ROOT;
  return subtrees.reduceRight((right, left) => nodeHash(left, right));
}

/** The right edge of a tree, which is all that is needed to append leaves and compute the root. */
export class Frontier {
  size: number;
  readonly #subtrees: Buffer[];

  constructor(size = 0, subtrees: Buffer[] = []) {
    this.size = size;
    this.#subtrees = subtrees;
  }

  /** Calls `completed` with the leaf, and then with the root of each subtree that the leaf completes. */
  add(leaf: Buffer, completed?: (node: Buffer) => void): void {
    let node = leaf;
    completed?.(node);
    for (let before = this.size++; before % 2 === 1; before = (before - 1) / 2) {
      node = nodeHash(this.#subtrees.pop() as Buffer, node);
      completed?.(node);
    }
    this.#subtrees.push(node);
  }

  root(): Buffer {
    return rootOver(this.#subtrees);
  }
}
