import { setTimeout as delay } from 'node:timers/promises';
import {
  CHUNK_BYTES,
  INPUT_BOUNDS,
  KIB,
  LIVE_BOUNDS,
  OUTPUT_STREAMS,
  type OutputStream,
  withoutSplitCharacter,
} from '@execfleet/protocol';
import { waitAtMost } from '@execfleet/runtime';
import type { KeptOutput, UnsentChunk } from '@execfleet/store';

const MERGED_UP_TO_BYTES = 64 * KIB;
const MOST_LOOSE_PIECES = 64;
const MOST_SENT_AT_ONCE = 256;

/** Between two sends. These bound what a flood costs Redis: 10 MB a second. */
const PAUSE = { leastMs: 10, bytesPerMs: 10_000 };

/** Well below what is kept, since more is on its way when the job is told to wait. */
const PACED_BYTES = CHUNK_BYTES;

const NOTHING: Buffer = Buffer.alloc(0);

interface Draft extends Omit<UnsentChunk, 'data'> {
  pieces: Buffer[];
  bytes: number;
}

/**
 * One attempt's output, on its way to readers. It keeps the latest in memory, and sends nothing until it is watched.
 * Writing never waits: what Redis is too slow for is dropped, which readers see as missed chunks.
 */
export class LiveOutput {
  readonly #send: (chunks: UnsentChunk[], kept: KeptOutput) => Promise<void>;
  readonly #offsets = { stdout: 0, stderr: 0 };
  readonly #splitCharacter = { stdout: NOTHING, stderr: NOTHING };
  readonly #unsent = new Latest<Draft>();
  readonly #sent = new Latest<Pick<Draft, 'seq' | 'offset' | 'bytes'>>();
  #lastSeq = 0;
  #isWatched = false;
  #hasEnded = false;
  #sending: Promise<void> | undefined;
  #endPause: (() => void) | undefined;
  #isAwaited = false;
  #pacing: { isHeld: boolean; hold(isHeld: boolean): void } | undefined;
  #window: { read: number; isHeld: boolean; hold(isHeld: boolean): void } | undefined;

  /** `send` must not reject. */
  constructor(send: (chunks: UnsentChunk[], kept: KeptOutput) => Promise<void>) {
    this.#send = send;
  }

  get hasUnsent(): boolean {
    return this.#unsent.items.length > 0;
  }

  /** For a connection: nothing is dropped or held back. `hold` is called while the reader is too far behind. */
  beLossless(hold: (isHeld: boolean) => void): void {
    this.#window = { read: 0, isHeld: false, hold };
  }

  /** `hold` is called while a watched job is far ahead of what has been sent, so that nothing is dropped here. */
  pace(hold: (isHeld: boolean) => void): void {
    this.#pacing = { isHeld: false, hold };
  }

  /** The reader of a connection has this many bytes, which Redis need not keep. */
  acknowledge(read: number): void {
    if (!this.#window) return;
    this.#window.read = Math.max(this.#window.read, read);
    // The last chunk stays, since the first that is kept tells Redis which to drop.
    while ((this.#sent.items[1]?.offset ?? Infinity) <= read) this.#sent.drop();
    this.#checkWindow();
  }

  /** The job has just been given input, so its answer is sent without the usual pause. */
  hurry(): void {
    this.#isAwaited = true;
    this.#endPause?.();
  }

  write(stream: OutputStream, piece: Buffer): void {
    if (this.#window) {
      this.#add(stream, piece);
      this.#checkWindow();
      return;
    }
    const earlier = this.#splitCharacter[stream];
    const joined = earlier.length > 0 ? Buffer.concat([earlier, piece]) : piece;
    const whole = withoutSplitCharacter(joined);
    this.#splitCharacter[stream] = joined.subarray(whole.length);
    this.#add(stream, whole);
    this.#checkPace();
  }

  watch(): void {
    this.#isWatched = true;
    if (this.hasUnsent) this.#sending ??= this.#sendAll();
  }

  /** Resolves once all is sent, or at once if nobody is watching. */
  async end(): Promise<void> {
    this.#hasEnded = true;
    this.#endPause?.();
    for (const stream of OUTPUT_STREAMS) {
      this.#add(stream, this.#splitCharacter[stream]);
      this.#splitCharacter[stream] = NOTHING;
    }
    await this.#sending;
  }

  #checkPace(): void {
    const pacing = this.#pacing;
    if (!pacing || pacing.isHeld === (this.#isWatched && this.#unsent.cost >= PACED_BYTES)) return;
    pacing.isHeld = !pacing.isHeld;
    pacing.hold(pacing.isHeld);
  }

  #checkWindow(): void {
    const window = this.#window;
    if (!window || window.isHeld === this.#offsets.stdout - window.read >= INPUT_BOUNDS.windowBytes) return;
    window.isHeld = !window.isHeld;
    window.hold(window.isHeld);
  }

  #add(stream: OutputStream, piece: Buffer): void {
    if (piece.length === 0) return;
    const last = this.#unsent.items.at(-1);
    if (last?.stream === stream && last.bytes + piece.length <= MERGED_UP_TO_BYTES) {
      last.pieces =
        last.pieces.length < MOST_LOOSE_PIECES ? [...last.pieces, piece] : [Buffer.concat([...last.pieces, piece])];
      this.#unsent.grow(last, piece.length);
    } else {
      this.#unsent.push({
        seq: ++this.#lastSeq,
        stream,
        offset: this.#offsets[stream],
        pieces: [piece],
        bytes: piece.length,
      });
    }
    this.#offsets[stream] += piece.length;
    if (this.#isWatched) this.watch();
  }

  async #sendAll(): Promise<void> {
    do {
      const chunks: UnsentChunk[] = [];
      let total = 0;
      while (total < CHUNK_BYTES && chunks.length < MOST_SENT_AT_ONCE && this.hasUnsent) {
        const { pieces, bytes, ...chunk } = this.#unsent.shift();
        chunks.push({ ...chunk, data: Buffer.concat(pieces) });
        this.#sent.push({ seq: chunk.seq, offset: chunk.offset, bytes });
        total += bytes;
      }
      const oldest = this.#sent.hasDropped ? (this.#sent.items[0]?.seq ?? 0) : 0;
      this.#isAwaited = false;
      this.#checkPace();
      await this.#send(chunks, { oldest, bytes: this.#sent.cost });
      if (!this.#hasEnded) await this.#pause(total / PAUSE.bytesPerMs);
    } while (this.hasUnsent);
    this.#sending = undefined;
  }

  async #pause(forSizeMs: number): Promise<void> {
    if (forSizeMs >= 1) await delay(forSizeMs);
    if (forSizeMs >= PAUSE.leastMs || this.#isAwaited || this.#hasEnded) return;
    await waitAtMost(
      new Promise<void>((resolve) => {
        this.#endPause = resolve;
      }),
      PAUSE.leastMs - forSizeMs,
    );
  }
}

/** Drops its oldest chunks to stay within the bound. */
class Latest<Chunk extends { bytes: number }> {
  readonly items: Chunk[] = [];
  cost = 0;
  hasDropped = false;

  push(chunk: Chunk): void {
    this.items.push(chunk);
    this.#addCost(chunk.bytes + LIVE_BOUNDS.chunkOverhead);
  }

  grow(chunk: Chunk, bytes: number): void {
    chunk.bytes += bytes;
    this.#addCost(bytes);
  }

  shift(): Chunk {
    const chunk = this.items.shift() as Chunk;
    this.cost -= chunk.bytes + LIVE_BOUNDS.chunkOverhead;
    return chunk;
  }

  drop(): void {
    this.shift();
    this.hasDropped = true;
  }

  #addCost(bytes: number): void {
    for (this.cost += bytes; this.cost > LIVE_BOUNDS.bytes; ) this.drop();
  }
}
