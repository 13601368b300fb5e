// The code interpreter's answer, as lines of JSON.
import {
  describeEnding,
  KIB,
  NOTEBOOK_BOUNDS,
  NOTEBOOK_MARK,
  type OutputChunk,
  type StoredResult,
  slicesOf,
} from '@execfleet/protocol';

const PRINTED_AT_ONCE = 64 * KIB;
const NEWLINE = Buffer.from('\n');

/** A piece grows when a secret in it is masked. */
const PIECE = new RegExp(`${NOTEBOOK_MARK}([0-9a-f]{12}):(\\d{1,6})([+.-])([ -~]{0,8192})\n`, 'g');
const START_OF_PIECE = new RegExp(`^${NOTEBOOK_MARK}[ -~]{0,8212}$`);

/** The job kills itself when it loses its interpreter, of which it is not the parent, so its signal says nothing. */
const INTERPRETER_ENDED = 'the interpreter exited or was killed, and its variables are lost';

export function inAscii(text: string): string {
  return text.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The SDK decodes each piece that it reads by itself, and would break a character that is split between two. */
export function lineOf(message: object): string {
  return `${inAscii(JSON.stringify(message))}\n`;
}

export function errorLine(name: string, value: string): string {
  return lineOf({ type: 'error', name, value, traceback: '' });
}

/**
 * Splits a job's output into what the code printed and the records of its values. A record is passed on only when it is
 * whole, since its writer may be interrupted, be killed or outlast the job, and the SDK fails on half a line.
 */
export class Execution {
  /** What may be the start of a piece. */
  #tail = '';
  /** The pieces so far, by their record's id. */
  readonly #unfinished = new Map<string, Buffer[]>();
  #heldBytes = 0;
  #hasInterpreter = false;
  #hasFailed = false;

  /** The memory that unfinished records take. */
  get heldBytes(): number {
    return this.#heldBytes;
  }

  /** What it yields adds up to whole lines. */
  *add({ stream, text }: Pick<OutputChunk, 'stream' | 'text'>): Generator<Buffer, void> {
    if (stream === 'stderr') return yield* printed('stderr', text);
    const all = this.#tail + text;
    let from = 0;
    for (const { 0: whole, 1: id = '', 2: number, 3: sign = '', 4: json = '', index } of all.matchAll(PIECE)) {
      yield* printed('stdout', all.slice(from, index));
      yield* this.#addPiece(id, Number(number), sign, json);
      from = index + whole.length;
    }
    const start = all.lastIndexOf(NOTEBOOK_MARK.charAt(0));
    const tail = start < from ? '' : all.slice(start);
    this.#tail = NOTEBOOK_MARK.startsWith(tail) || START_OF_PIECE.test(tail) ? tail : '';
    yield* printed('stdout', all.slice(from, all.length - this.#tail.length));
  }

  *end(result: StoredResult): Generator<Buffer, void> {
    if (!START_OF_PIECE.test(this.#tail)) yield* printed('stdout', this.#tail);
    if (result.ok || (this.#hasFailed && result.outcome === 'exited')) return;
    const why =
      this.#hasInterpreter && result.outcome === 'signaled'
        ? INTERPRETER_ENDED
        : (describeEnding(result, result.provenance.limits) ?? `exit status ${result.exitCode}`);
    yield Buffer.from(errorLine(result.outcome === 'memory_limit' ? 'MemoryError' : 'ExecutionError', why));
  }

  /** Returns the record's line, if this piece completes it. */
  #addPiece(id: string, number: number, sign: string, json: string): Buffer[] {
    const pieces = this.#unfinished.get(id) ?? [];
    // A thread's record may have begun during an earlier job.
    const isNext = sign !== '-' && number === pieces.length;
    if (isNext) {
      const piece = Buffer.from(json);
      this.#unfinished.set(id, pieces);
      this.#heldBytes += costOf(piece);
      pieces.push(piece);
      if (sign === '+') return [];
    }
    this.#unfinished.delete(id);
    for (const piece of pieces) this.#heldBytes -= costOf(piece);
    if (!isNext) return [];
    this.#hasInterpreter = true;
    this.#hasFailed ||= String(pieces[0]).startsWith('{"type": "error"');
    return [...pieces, NEWLINE];
  }
}

/** A short piece keeps a part of Node's pool of buffers alive. */
function costOf(piece: Buffer): number {
  return Math.max(piece.length, NOTEBOOK_BOUNDS.pieceBytes);
}

function* printed(type: 'stdout' | 'stderr', all: string): Generator<Buffer, void> {
  for (const text of slicesOf(all, PRINTED_AT_ONCE))
    yield Buffer.from(lineOf({ type, text, timestamp: Date.now() * 1e6 }));
}
