// A job's output as a bounded list of runs of text, with a note wherever some is missing.
import type { OutputChunk } from '@execfleet/protocol';
import { bytes, visibleOutput } from '../format.ts';
import { ColourReader } from './colours.ts';

const MOST = { characters: 200_000, pieces: 10_000 };
/** A piece stops growing here, so that new output does not make the browser lay out the old again. */
const PIECE_CHARACTERS = 4000;

export interface Piece {
  key: number;
  kind: OutputChunk['stream'] | 'gap';
  text: string;
  /** Class names for its colour and emphasis. */
  style: string;
}

export class Transcript {
  pieces: Piece[] = [];
  /** The start has been dropped from the page. */
  isCut = false;
  #characters = 0;
  #keys = 0;
  #attempt: number | undefined;
  #ends = { stdout: 0, stderr: 0 };
  #colours = { stdout: new ColourReader(), stderr: new ColourReader() };

  add({ attempt, stream, offset, missed, text, base64 }: Omit<OutputChunk, 'data'> & { base64?: string }): void {
    if (this.#attempt !== undefined && attempt !== this.#attempt) {
      this.end();
      this.#colours = { stdout: new ColourReader(), stderr: new ColourReader() };
      this.#append('gap', `attempt ${attempt} starts here`);
      this.#ends = { stdout: 0, stderr: 0 };
    }
    this.#attempt = attempt;
    const dropped = offset - this.#ends[stream];
    if (dropped > 0 || missed > 0) this.#write(stream, '', true);
    if (dropped > 0) this.#append('gap', `${bytes(dropped)} of ${stream} were not kept`);
    else if (missed > 0) this.#append('gap', 'some output was not kept');
    this.#ends[stream] = offset + (base64 === undefined ? new TextEncoder().encode(text) : atob(base64)).length;

    this.#write(stream, text, false);
  }

  /** Shows what was held back as the possible start of a colour. */
  end(): void {
    this.#write('stdout', '', true);
    this.#write('stderr', '', true);
  }

  #write(stream: OutputChunk['stream'], text: string, isLast: boolean): void {
    const runs = this.#colours[stream].read(text, isLast);
    this.isCut ||= runs.length > MOST.pieces;
    for (const run of runs.slice(-MOST.pieces)) {
      const shown = visibleOutput(run.text);
      this.isCut ||= shown.length > MOST.characters;
      this.#append(stream, shown.slice(-MOST.characters), run.style);
    }
  }

  #append(kind: Piece['kind'], text: string, style = ''): void {
    const last = this.pieces.at(-1);
    const joins = kind !== 'gap' && last?.kind === kind && last.style === style && last.text.length < PIECE_CHARACTERS;
    if (joins) this.pieces[this.pieces.length - 1] = { ...last, text: last.text + text };
    else this.pieces.push({ key: this.#keys++, kind, text, style });
    this.#characters += text.length;
    while (
      this.pieces.length > MOST.pieces ||
      this.#characters - (this.pieces[0]?.text.length ?? 0) >= MOST.characters
    ) {
      this.#characters -= this.pieces.shift()?.text.length ?? 0;
      this.isCut = true;
    }
  }
}

/** For text that is complete already. */
export function transcriptOf(text: string): Transcript {
  const transcript = new Transcript();
  transcript.add({ seq: 1, attempt: 1, stream: 'stdout', offset: 0, missed: 0, text });
  transcript.end();
  return transcript;
}
