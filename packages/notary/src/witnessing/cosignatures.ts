import { parseNote } from '@execfleet/audit';

/** With many witnesses that come and go, the oldest checkpoints beyond this number are dropped. */
const MAX_KEPT = 64;

interface Cosigned {
  note: string;
  size: number;
  /** The signature lines, by the witness's name and key id. */
  lines: Map<string, string>;
}

/**
 * Gathers cosignatures by checkpoint. A checkpoint covers all the events before it, so it is needed only until all of
 * its witnesses have cosigned one later checkpoint.
 */
export class Cosignatures {
  #all: Cosigned[] = [];

  /** Takes a checkpoint that has the notary's signature first, and then cosignatures. */
  add(cosigned: string): void {
    const { body, checkpoint, signatures } = parseNote(cosigned);
    const note = `${body}\n${signatures[0]?.line}`;
    const entry = this.#all.find((each) => each.note === note) ?? { note, size: checkpoint.size, lines: new Map() };
    for (const { name, keyId, line } of signatures.slice(1)) entry.lines.set(`${name}+${keyId.toString('hex')}`, line);
    this.#all = [...new Set([entry, ...this.#all])].sort((one, other) => other.size - one.size);
  }

  /** Forgets what is not needed, except for the `open` checkpoints, which more witnesses may yet cosign. */
  prune(open: (string | undefined)[]): void {
    const needed = this.#needed();
    this.#all = this.#all.filter((each) => needed.includes(each) || open.includes(each.note));
  }

  /** The checkpoints that are needed, with their cosignatures. The newest is first. */
  notes(): string[] {
    return this.#needed().map(({ note, lines }) => note + [...lines.values()].join(''));
  }

  /** How many events the witness of this name has cosigned. */
  sizeFor(name: string): number {
    return this.#all.find(({ lines }) => [...lines.keys()].some((each) => each.startsWith(`${name}+`)))?.size ?? 0;
  }

  #needed(): Cosigned[] {
    const supersedes = (later: Cosigned, { size, lines }: Cosigned): boolean =>
      later.size > size && [...lines.keys()].every((witness) => later.lines.has(witness));
    return this.#all.filter((each) => !this.#all.some((later) => supersedes(later, each))).slice(0, MAX_KEPT);
  }
}
