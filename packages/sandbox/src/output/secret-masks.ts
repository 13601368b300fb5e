// A secret is overwritten byte for byte, so that sizes and offsets stay true.
import { Matcher } from './matcher.ts';

const STAR = 0x2a;
const NOTHING = Buffer.alloc(0);

/** A shorter line is too likely to occur in ordinary output. */
const MIN_MASKED_LINE_LENGTH = 8;

/** The values to keep out of whatever leaves one sandbox. */
export class SecretMasks {
  readonly #values: string[];
  #matcher: Matcher | undefined;

  constructor(secrets: readonly string[] = []) {
    // A terminal or a shell changes what is between the lines of a value, so each line counts too.
    const lines = secrets.flatMap((value) => value.split('\n').map((line) => line.trim()));
    this.#values = [...new Set([...secrets, ...lines.filter(({ length }) => length >= MIN_MASKED_LINE_LENGTH)])];
  }

  masker(): Masker {
    if (this.#values.length > 0) this.#matcher ??= new Matcher(this.#values.map((value) => Buffer.from(value)));
    return new Masker(this.#matcher);
  }

  /** In lower case too, which is what becomes of a host's name. */
  inText(text: string): string {
    return this.#values
      .filter(({ length }) => length <= text.length)
      .flatMap((value) => [value, value.toLowerCase()])
      .reduce((masked, value) => masked.replaceAll(value, '*'.repeat(value.length)), text);
  }

  inFields(record: object): object {
    const masked = Object.entries(record).map(([name, value]) => [
      name,
      typeof value === 'string' ? this.inText(value) : value,
    ]);
    return Object.fromEntries(masked);
  }
}

/** Masks one stream. It holds back only a suffix that could be the start of a secret. */
export class Masker {
  hasMasked = false;
  readonly #matcher: Matcher | undefined;
  #state = 0;
  /** Masked as far as it is known to be secret. */
  #held: Buffer = NOTHING;

  constructor(matcher: Matcher | undefined) {
    this.#matcher = matcher;
  }

  write(piece: Buffer): Buffer {
    const matcher = this.#matcher;
    if (!matcher) return piece;
    const bytes = Buffer.concat([this.#held, piece]);
    // Occurrences that touch are masked together, so that each byte is masked once or so however they overlap.
    let [state, from, to] = [this.#state, 0, 0];
    for (
      let at = matcher.skip(state, bytes, this.#held.length);
      at < bytes.length;
      at = matcher.skip(state, bytes, at + 1)
    ) {
      state = matcher.step(state, bytes[at] as number);
      const start = Math.max(at + 1 - (matcher.matched[state] as number), 0);
      if (start > at) continue;
      if (start > to) mask(bytes, from, to);
      from = start > to ? start : Math.min(from, start);
      to = at + 1;
    }
    mask(bytes, from, to);
    this.hasMasked ||= to > 0;
    this.#state = state;
    const settled = Math.max(bytes.length - matcher.unfinished(state), 0);
    this.#held = bytes.subarray(settled);
    return bytes.subarray(0, settled);
  }

  /** How long the possible start of a secret is, of which some is held. */
  get heldStart(): number {
    return this.#held.length > 0 ? (this.#matcher?.unfinished(this.#state) ?? 0) : 0;
  }

  /** Gives what is held. If the stream goes on and that was the start of a secret, the rest is still masked. */
  end(): Buffer {
    const held = this.#held;
    this.#held = NOTHING;
    return held;
  }
}

// `fill` costs more to call than a short secret takes to overwrite.
function mask(bytes: Buffer, from: number, to: number): void {
  for (let at = from; at < to; at++) bytes[at] = STAR;
}
