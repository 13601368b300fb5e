// The code interpreter's answer, as lines of JSON.
import {
  describeEnding,
  ExecfleetError,
  KIB,
  NOTEBOOK_MARK,
  type OutputChunk,
  type StoredResult,
  slicesOf,
} from '@execfleet/protocol';

const PRINTED_AT_ONCE = 64 * KIB;
const MAX_DEFERRED_LENGTH = 256 * KIB;

const PIECE = new RegExp(`${NOTEBOOK_MARK}([+.])([ -~]{0,8192})\n`, 'g');
const START_OF_PIECE = new RegExp(`^${NOTEBOOK_MARK}[+.][ -~]{0,8192}$`);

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

/** Splits a job's output into what the code printed and the records of its values, which are passed on as they come. */
export class Execution {
  /** What may be the start of a piece. */
  #held = '';
  /** While a record's line is open: the lines of what was printed meanwhile. */
  #deferred: string | undefined;
  #hasFailed = false;

  *add({ stream, text }: Pick<OutputChunk, 'stream' | 'text'>): Generator<string, void> {
    if (stream === 'stderr') return yield* this.#print('stderr', text);
    const all = this.#held + text;
    let from = 0;
    for (const { 0: whole, 1: sign, 2: json = '', index } of all.matchAll(PIECE)) {
      yield* this.#print('stdout', all.slice(from, index));
      yield this.#pass(json, sign === '.');
      from = index + whole.length;
    }
    const start = all.lastIndexOf(NOTEBOOK_MARK.charAt(0));
    const tail = start < from ? '' : all.slice(start);
    this.#held = NOTEBOOK_MARK.startsWith(tail) || START_OF_PIECE.test(tail) ? tail : '';
    yield* this.#print('stdout', all.slice(from, all.length - this.#held.length));
  }

  *end(result: StoredResult): Generator<string, void> {
    if (this.#deferred !== undefined)
      throw new ExecfleetError('unavailable', 'the code ended in the middle of a result');
    yield* printed('stdout', this.#held);
    if (result.ok || (this.#hasFailed && result.outcome === 'exited')) return;
    const why = describeEnding(result, result.provenance.limits) ?? `exit status ${result.exitCode}`;
    yield errorLine(result.outcome === 'memory_limit' ? 'MemoryError' : 'ExecutionError', why);
  }

  #pass(json: string, isLast: boolean): string {
    this.#hasFailed ||= this.#deferred === undefined && json.startsWith('{"type": "error"');
    const deferred = this.#deferred ?? '';
    this.#deferred = isLast ? undefined : deferred;
    return isLast ? `${json}\n${deferred}` : json;
  }

  *#print(stream: 'stdout' | 'stderr', text: string): Generator<string, void> {
    if (this.#deferred === undefined) return yield* printed(stream, text);
    for (const line of printed(stream, text)) this.#deferred += line;
    if (this.#deferred.length > MAX_DEFERRED_LENGTH)
      throw new ExecfleetError('unavailable', 'too much was printed in the middle of a result');
  }
}

function* printed(type: 'stdout' | 'stderr', all: string): Generator<string, void> {
  for (const text of slicesOf(all, PRINTED_AT_ONCE)) yield lineOf({ type, text, timestamp: Date.now() * 1e6 });
}
