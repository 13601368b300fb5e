// The code interpreter's answer, as lines of JSON.
import {
  describeEnding,
  ExecfleetError,
  KIB,
  MIB,
  NOTEBOOK_MARK,
  type OutputChunk,
  type StoredResult,
  slicesOf,
} from '@execfleet/protocol';

const MAX_RECORD_LENGTH = 16 * MIB;
const PRINTED_AT_ONCE = 64 * KIB;

const HEADER = new RegExp(`${NOTEBOOK_MARK}([1-9]\\d{0,9}) `);
const START_OF_HEADER = new RegExp(`^${NOTEBOOK_MARK}\\d{0,10}$`);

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

/** Splits a job's output into what the code printed and the records of its values, which are passed on unparsed. */
export class Execution {
  /** Of the record that is being gathered, or 0. */
  recordLength = 0;
  #held = '';
  #hasFailed = false;

  *add({ stream, text }: Pick<OutputChunk, 'stream' | 'text'>): Generator<string, void> {
    if (stream === 'stderr') return yield* printed('stderr', text);
    this.#held += text;
    for (;;) {
      if (this.recordLength === 0) {
        const header = HEADER.exec(this.#held);
        if (!header) break;
        yield* printed('stdout', this.#take(header.index));
        this.#take(header[0].length);
        this.recordLength = Number(header[1]);
        if (this.recordLength > MAX_RECORD_LENGTH)
          throw new ExecfleetError('too_large', `a result is over ${MAX_RECORD_LENGTH / MIB} MiB; save it to a file`);
      }
      if (this.#held.length < this.recordLength) return;
      yield* this.#check(this.#take(this.recordLength));
      this.recordLength = 0;
    }
    const start = this.#held.lastIndexOf(NOTEBOOK_MARK.charAt(0));
    const tail = this.#held.slice(start);
    const mayBeHeader = start >= 0 && (NOTEBOOK_MARK.startsWith(tail) || START_OF_HEADER.test(tail));
    yield* printed('stdout', this.#take(mayBeHeader ? start : this.#held.length));
  }

  *end(result: StoredResult): Generator<string, void> {
    yield* printed('stdout', this.#take(this.#held.length));
    if (result.ok || (this.#hasFailed && result.outcome === 'exited')) return;
    const why = describeEnding(result, result.provenance.limits) ?? `exit status ${result.exitCode}`;
    yield errorLine(result.outcome === 'memory_limit' ? 'MemoryError' : 'ExecutionError', why);
  }

  #take(length: number): string {
    const taken = this.#held.slice(0, length);
    this.#held = this.#held.slice(length);
    return taken;
  }

  /** Another process may have written into the middle of a record. */
  *#check(line: string): Generator<string, void> {
    const isWhole = line.startsWith('{"type": ') && line.endsWith('}\n') && !/[^ -~]/.test(line.slice(0, -1));
    if (!isWhole) return yield* printed('stdout', line);
    this.#hasFailed ||= line.startsWith('{"type": "error"');
    yield line;
  }
}

function* printed(type: 'stdout' | 'stderr', all: string): Generator<string, void> {
  for (const text of slicesOf(all, PRINTED_AT_ONCE)) yield lineOf({ type, text, timestamp: Date.now() * 1e6 });
}
