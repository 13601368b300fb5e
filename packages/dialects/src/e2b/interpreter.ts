// The code interpreter: a call is a job in a Python or shell context, and its answer is lines of JSON.
import {
  describeEnding,
  ExecfleetError,
  envSchema,
  type JobInput,
  MIB,
  NOTEBOOK_MARK,
  type OutputChunk,
  quote,
  type StoredResult,
} from '@execfleet/protocol';
import { z } from 'zod';
import { unsupported } from './errors.ts';

const MAX_RECORD_LENGTH = 16 * MIB;

export const executeSchema = z.object({
  code: z.string(),
  context_id: z.string().optional(),
  language: z.string().optional(),
  env_vars: envSchema.default({}),
});

export const newContextSchema = z.object({ language: z.string().optional(), cwd: z.string().max(4096).optional() });

export const codeContextSchema = z.object({
  id: z.string(),
  language: z.enum(['python', 'bash']),
  cwd: z.string(),
  /** Of the session's context. A restart takes a new one. */
  name: z.string(),
});

export type CodeContext = z.output<typeof codeContextSchema>;

export function languageNamed(name = 'python'): CodeContext['language'] {
  const known = codeContextSchema.shape.language.safeParse(name.toLowerCase()).data;
  if (known) return known;
  throw unsupported(`contexts for ${quote(name)}`, 'use python or bash, or write a file and run it as a command');
}

export function codeJob({ name, language }: CodeContext, code: string, env: Record<string, string> = {}): JobInput {
  const command = language === 'python' ? { python: code || 'pass', notebook: true } : { shell: code || ':' };
  return { ...command, context: name, env, limits: { timeoutMs: 'max' }, output: { paced: true, keep: 'ends' } };
}

/** Starts the context in its directory. */
export function enterJob({ name, language, cwd }: CodeContext): JobInput {
  if (language === 'python')
    return { python: '__import__("os").chdir(__import__("sys").argv[1])', args: [cwd], context: name };
  return { shell: 'cd -- "$DIRECTORY"', env: { DIRECTORY: cwd }, context: name };
}

/** Ends a Python context's interpreter, with what it has started. */
export function endInterpreterJob({ name }: CodeContext): JobInput {
  return { python: 'import os; os.killpg(0, 9)', context: name };
}

const recordSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('count'), count: z.number() }),
  z.object({ kind: z.enum(['value', 'display']), data: z.record(z.string(), z.unknown()) }),
  z.object({ kind: z.literal('error'), name: z.string(), value: z.string(), traceback: z.string() }),
]);

const FORMATS = new Map(
  Object.entries({
    ...{ 'text/plain': 'text', 'text/html': 'html', 'text/markdown': 'markdown', 'text/latex': 'latex' },
    ...{ 'image/svg+xml': 'svg', 'image/png': 'png', 'image/jpeg': 'jpeg', 'application/pdf': 'pdf' },
    ...{ 'application/json': 'json', 'application/javascript': 'javascript' },
    ...{ 'execfleet/table': 'data', 'execfleet/chart': 'chart' },
  }),
);

export function errorMessage(name: string, value: string, traceback = ''): object {
  return { type: 'error', name, value, traceback };
}

/** Splits a job's output into what the code printed and the records of its values. */
export class Execution {
  /** From where a record begins, or may. */
  #held = '';
  #hasFailed = false;

  get heldLength(): number {
    return this.#held.length;
  }

  *add({ stream, text }: Pick<OutputChunk, 'stream' | 'text'>): Generator<object, void> {
    if (stream === 'stderr') return yield* printed('stderr', text);
    const isInRecord = this.#held.length >= NOTEBOOK_MARK.length;
    this.#held += text;
    if (this.#held.length > MAX_RECORD_LENGTH)
      throw new ExecfleetError(
        'too_large',
        `a result is larger than ${MAX_RECORD_LENGTH / MIB} MiB; save it to a file`,
      );
    if (isInRecord && !text.includes('\n')) return;
    for (let at = this.#held.indexOf(NOTEBOOK_MARK); at >= 0; at = this.#held.indexOf(NOTEBOOK_MARK)) {
      yield* printed('stdout', this.#take(at));
      const end = this.#held.indexOf('\n');
      if (end < 0) return;
      yield* this.#read(this.#take(end + 1));
    }
    const start = this.#held.lastIndexOf(NOTEBOOK_MARK.charAt(0));
    const mayBeMark = start >= 0 && NOTEBOOK_MARK.startsWith(this.#held.slice(start));
    yield* printed('stdout', this.#take(mayBeMark ? start : this.#held.length));
  }

  *end(result: StoredResult): Generator<object, void> {
    yield* printed('stdout', this.#take(this.#held.length));
    if (result.ok || (this.#hasFailed && result.outcome === 'exited')) return;
    const why = describeEnding(result, result.provenance.limits) ?? `exit status ${result.exitCode}`;
    yield errorMessage(result.outcome === 'memory_limit' ? 'MemoryError' : 'ExecutionError', why);
  }

  #take(length: number): string {
    const taken = this.#held.slice(0, length);
    this.#held = this.#held.slice(length);
    return taken;
  }

  *#read(line: string): Generator<object, void> {
    const record = parseRecord(line.slice(NOTEBOOK_MARK.length));
    if (!record) yield* printed('stdout', line);
    else if (record.kind === 'count') yield { type: 'number_of_executions', execution_count: record.count };
    else if (record.kind !== 'error') yield resultOf(record.data, record.kind === 'value');
    else {
      this.#hasFailed = true;
      yield errorMessage(record.name, record.value, record.traceback);
    }
  }
}

function* printed(type: 'stdout' | 'stderr', text: string): Generator<object, void> {
  if (text) yield { type, text, timestamp: Date.now() * 1e6 };
}

/** The code itself can print the mark. */
function parseRecord(json: string): z.output<typeof recordSchema> | undefined {
  try {
    return recordSchema.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

function resultOf(data: Record<string, unknown>, isMain: boolean): object {
  const entries = Object.entries(data);
  const known = Object.fromEntries(
    entries.flatMap(([type, value]) => (FORMATS.has(type) ? [[FORMATS.get(type), value]] : [])),
  );
  const extra = entries.filter(([type]) => !FORMATS.has(type));
  // E2B gives a string without its quotes.
  const text = typeof known.text === 'string' ? known.text.replace(/^(['"])(.*)\1$/s, '$2') : undefined;
  return {
    ...known,
    text,
    ...(extra.length > 0 && { extra: Object.fromEntries(extra) }),
    type: 'result',
    is_main_result: isMain,
  };
}
