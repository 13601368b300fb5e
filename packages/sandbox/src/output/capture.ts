import { isAscii, isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { characterCount, type OutputOptions, type OutputStream, withoutSplitCharacter } from '@execfleet/protocol';
import type { Output } from '../sandbox.ts';
import type { Masker } from './secret-masks.ts';

export type Captures = Record<OutputStream, OutputCapture>;

/** How long someone who waits for a terminal or a server is kept from what may be the start of a secret. */
const MOST_HELD_MS = 20;
/** A longer start is held until more is written, or a secret that comes slowly would get out piece by piece. */
const MOST_RELEASED_BYTES = 3;

const HEAD_SHARES = { head: 1, ends: 0.5, tail: 0 };

/** Masks a stream, keeps its start, its end or both, and counts and hashes all of it, in memory that the cap bounds. */
export class OutputCapture {
  readonly #options: Required<Pick<OutputOptions, 'keep' | 'encoding'>>;
  readonly #masker: Masker;
  readonly #passOn: ((piece: Buffer) => void) | undefined;
  readonly #hash = createHash('sha256');
  readonly #head: LatestBytes;
  readonly #tail: LatestBytes;
  #bytes = 0;
  #characterStarts = 0;
  readonly #isAwaited: boolean;
  #writes = 0;
  #release: NodeJS.Timeout | undefined;

  /** `isAwaited` is for a stream whose reader may have to answer before any more is written. */
  constructor(
    cap: number,
    options: OutputOptions | undefined,
    masker: Masker,
    passOn?: (piece: Buffer) => void,
    isAwaited = false,
  ) {
    this.#isAwaited = isAwaited;
    this.#options = { keep: options?.keep ?? 'head', encoding: options?.encoding ?? 'utf8' };
    this.#masker = masker;
    this.#passOn = passOn;
    this.#head = new LatestBytes(Math.ceil(cap * HEAD_SHARES[this.#options.keep]));
    this.#tail = new LatestBytes(cap - this.#head.cap);
  }

  write(piece: Buffer): void {
    clearTimeout(this.#release);
    this.#take(this.#masker.write(piece));
    // Timers run before I/O, so the rest of a secret that has already arrived gets one more turn.
    const written = ++this.#writes;
    const release = (): void => void setImmediate(() => written === this.#writes && this.#take(this.#masker.end()));
    const { heldStart } = this.#masker;
    if (this.#isAwaited && heldStart > 0 && heldStart <= MOST_RELEASED_BYTES)
      this.#release = setTimeout(release, MOST_HELD_MS);
  }

  /** For when nothing more will be written. */
  flush(): void {
    clearTimeout(this.#release);
    this.#take(this.#masker.end());
  }

  end(): Output {
    this.flush();
    const { keep, encoding } = this.#options;
    const truncated = this.#bytes > this.#head.cap + this.#tail.cap;
    const [head, tail] = [this.#head.bytes(), this.#tail.bytes()];
    const parts = !truncated
      ? [Buffer.concat([head, tail])]
      : encoding === 'utf8'
        ? [withoutSplitCharacter(head), withoutLeadingFragment(tail)]
        : [head, tail];

    const texts = encoding === 'utf8' ? parts.map((part) => part.toString()) : [];
    const text = encoding === 'utf8' ? texts.join('') : Buffer.concat(parts).toString('base64');
    // Bytes that are not UTF-8 count as the replacement characters that they become.
    const characters = parts.reduce(
      (sum, part, at) =>
        isUtf8(part) ? sum : sum - characterStarts(part) + characterCount(texts[at] ?? part.toString()),
      this.#characterStarts,
    );
    const cutAt = (): number => (encoding === 'utf8' ? Buffer.byteLength(texts[0] ?? '') : head.length);
    return {
      text,
      bytes: this.#bytes,
      characters,
      truncated,
      ...(truncated && keep !== 'head' && { cutAt: cutAt() }),
      sha256: this.#hash.digest('hex'),
    };
  }

  #take(piece: Buffer): void {
    if (piece.length === 0) return;
    const forHead = Math.max(this.#head.cap - this.#bytes, 0);
    this.#head.add(piece.subarray(0, forHead));
    this.#tail.add(piece.subarray(forHead));
    this.#hash.update(piece);
    this.#bytes += piece.length;
    this.#characterStarts += characterStarts(piece);
    this.#passOn?.(piece);
  }
}

/** The last `cap` bytes that were added, in a buffer that grows to twice that at most. */
class LatestBytes {
  readonly cap: number;
  #buffer = Buffer.alloc(0);
  #length = 0;

  constructor(cap: number) {
    this.cap = cap;
  }

  add(whole: Buffer): void {
    const piece = whole.subarray(Math.max(whole.length - this.cap, 0));
    if (this.#length + piece.length > this.#buffer.length) {
      const kept = this.bytes();
      const wanted = Math.min(2 * (kept.length + piece.length), 2 * this.cap);
      if (wanted > this.#buffer.length) this.#buffer = Buffer.allocUnsafe(wanted);
      this.#length = kept.copy(this.#buffer);
    }
    this.#length += piece.copy(this.#buffer, this.#length);
  }

  bytes(): Buffer {
    return this.#buffer.subarray(Math.max(this.#length - this.cap, 0), this.#length);
  }
}

const continues = (byte = 0): boolean => (byte & 0xc0) === 0x80;

function withoutLeadingFragment(bytes: Buffer): Buffer {
  let start = 0;
  while (start < 3 && continues(bytes[start])) start++;
  return bytes.subarray(start);
}

function characterStarts(bytes: Buffer): number {
  if (isAscii(bytes)) return bytes.length;
  let starts = 0;
  for (let index = 0; index < bytes.length; index++) starts += Number(!continues(bytes[index]));
  return starts;
}
