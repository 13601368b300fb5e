import { KIB } from '@execfleet/protocol';

const FIRST_BLOCK_BYTES = KIB;
/** The slowest comparison of so much takes a few milliseconds. */
const LARGEST_BLOCK_BYTES = 64 * KIB;

/** Output that waits to be judged. It is copied into blocks, since a million small writes would each cost an object. */
export class HeldOutput {
  bytes = 0;
  readonly #full: Buffer[] = [];
  #block = Buffer.allocUnsafe(FIRST_BLOCK_BYTES);
  #length = 0;

  add(piece: Buffer): void {
    this.bytes += piece.length;
    for (let at = 0; at < piece.length; ) {
      const copied = piece.copy(this.#block, this.#length, at);
      at += copied;
      this.#length += copied;
      if (this.#length === this.#block.length) this.#endBlock();
    }
  }

  /** Takes the oldest block. */
  take(): Buffer | undefined {
    if (this.#full.length === 0 && this.#length > 0) this.#endBlock();
    const block = this.#full.shift();
    this.bytes -= block?.length ?? 0;
    return block;
  }

  takeAll(): Buffer {
    const all = Buffer.concat([...this.#full.splice(0), this.#block.subarray(0, this.#length)]);
    [this.bytes, this.#length] = [0, 0];
    return all;
  }

  #endBlock(): void {
    this.#full.push(this.#block.subarray(0, this.#length));
    this.#block = Buffer.allocUnsafe(Math.min(2 * this.#block.length, LARGEST_BLOCK_BYTES));
    this.#length = 0;
  }
}
