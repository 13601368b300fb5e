// Scans a JSON body as it arrives. It checks the nesting and the number of values before anything is parsed, and
// decodes the stdin, files and expected outputs of a job and its steps on the way. JSON.parse then gets only the
// outline, which is the body without those contents.
import {
  ExecfleetError,
  errorFromIssues,
  type FieldPath,
  isPlainObject,
  JOB_BOUNDS,
  jobTooLong,
  KIB,
  mapStepInputs,
  readJobJson,
  STEP_BOUNDS,
  TRANSFER_BOUNDS,
  tooManyBytes,
} from '@execfleet/protocol';
import { ContentDecoder, type ContentForm } from './content-decoder.ts';

/**
 * Higher than a valid job needs, so that a job which is only slightly too large gets validation's more exact message.
 */
export const BODY_BOUNDS = { depth: 64, values: 15 * TRANSFER_BOUNDS.files, keys: 2 * TRANSFER_BOUNDS.files };

/** Allowed on top of that inside `steps`, where each step's stdin and expected output have fields of their own. */
export const STEP_VALUES = STEP_BOUNDS.values + 40 * STEP_BOUNDS.steps;

/** How deep a content can be: files.PATH.text, or steps[N].expect.checker.files.PATH.text. */
const CONTENT_DEPTH = { job: 3, steps: 7 };

/** In characters, before escapes are decoded. */
const MAX_KEY_OR_TOKEN_LENGTH = 96 * KIB;
/** A body within these bounds is parsed and validated in about a millisecond. */
const CHEAP = { bytes: 8 * KIB, values: 100 };

const PUNCTUATION = /["{}[\],]/g;
/** Stops at the closing quote, or before an escape that has not arrived whole. */
const INSIDE_STRING = /(?:[^"\\]+|\\[^u]|\\u.{4})*/sy;

interface Container {
  isObject: boolean;
  expectsKey: boolean;
  commas: number;
  /** The key whose value comes next, or is being read. */
  key?: string;
}

type OpenString =
  | { kind: 'key' | 'token'; written: string }
  | { kind: 'content'; decoder: ContentDecoder; path: FieldPath }
  | { kind: 'other' };

export class BodyScanner {
  /** The `capability_token` of the executor API. */
  token: string | undefined;
  readonly #hasInputs: boolean;
  readonly #containers: Container[] = [];
  readonly #outline: Buffer[] = [];
  /** The decoded stdin and files. The outline has each one's index in this list in place of its text. */
  readonly #contents: ContentDecoder[] = [];
  #string: OpenString | undefined;
  #unread = '';
  #kept = '';
  #values = 0;
  #mostValues = BODY_BOUNDS.values;
  #outlineBytes = 0;
  #contentBytes = 0;

  constructor(hasInputs: boolean) {
    this.#hasInputs = hasInputs;
  }

  /** How many bytes the scanner holds in memory. */
  get bytes(): number {
    return this.#outlineBytes + this.#contentBytes;
  }

  get isCostly(): boolean {
    return this.bytes > CHEAP.bytes || this.#values > CHEAP.values;
  }

  get #isInSteps(): boolean {
    return this.#hasInputs && this.#containers[0]?.key === 'steps';
  }

  /** Throws as soon as the body is past a bound. */
  add(piece: string): void {
    const text = this.#unread + piece;
    this.#unread = '';
    for (let at = 0; at < text.length; )
      at = this.#string ? this.#readString(this.#string, text, at) : this.#readToPunctuation(text, at);
    const kept = Buffer.from(this.#kept);
    this.#kept = '';
    this.#outline.push(kept);
    this.#outlineBytes += kept.length;
    if (this.#outlineBytes > JOB_BOUNDS.jsonBytes) throw jobTooLong();
  }

  /** The body's value, with stdin and files as bytes. Call it only once, because it releases the buffers. */
  parse(): unknown {
    const value = readJobJson(Buffer.concat(this.#outline.splice(0)).toString() + this.#unread, 'the body');
    const contents = this.#contents.splice(0);
    if (contents.length === 0 || !isPlainObject(value)) return value;
    function restored(written: unknown): unknown {
      if (typeof written === 'string') return contents[Number(written)]?.take();
      if (!isPlainObject(written)) return written;
      const forms = ['text', 'base64', 'data'].filter((form) => form in written);
      const [form = 'data'] = forms;
      const { [form]: index, ...rest } = written;
      // Validation refuses these shapes whatever their text is, so there is nothing to restore.
      if (forms.length > 1 || form === 'data' || typeof index !== 'string') return written;
      return { ...rest, ...contents[Number(index)]?.take() };
    }
    function command(written: Record<string, unknown>): Record<string, unknown> {
      const { stdin, files } = written;
      if (stdin !== undefined) written.stdin = restored(stdin);
      if (isPlainObject(files))
        written.files = Object.fromEntries(Object.entries(files).map(([path, file]) => [path, restored(file)]));
      return written;
    }
    if (value.steps !== undefined) value.steps = mapStepInputs(value.steps, { command, expected: restored });
    return command(value);
  }

  #readToPunctuation(text: string, from: number): number {
    PUNCTUATION.lastIndex = from;
    const end = PUNCTUATION.test(text) ? PUNCTUATION.lastIndex : text.length;
    this.#kept += text.slice(from, end);
    const [mark, container] = [text[end - 1], this.#containers.at(-1)];
    if (mark === '"') this.#string = this.#openString(container);
    else if (mark === '}' || mark === ']') this.#containers.pop();
    else if (mark === '{' || mark === '[' || mark === ',') {
      if (this.#isInSteps) this.#mostValues = BODY_BOUNDS.values + STEP_VALUES;
      if (++this.#values > this.#mostValues) throw refusal(`has more than ${this.#mostValues} values`, true);
      if (mark !== ',') this.#containers.push({ isObject: mark === '{', expectsKey: mark === '{', commas: 0 });
      else if (container?.isObject) {
        [container.expectsKey, container.key] = [true, undefined];
        if (++container.commas >= BODY_BOUNDS.keys)
          throw refusal(`has an object of more than ${BODY_BOUNDS.keys} keys`, true);
      } else if (container) container.commas++;
      if (this.#containers.length > BODY_BOUNDS.depth)
        throw refusal(`is nested more than ${BODY_BOUNDS.depth} levels deep`);
    }
    return end;
  }

  #openString(container: Container | undefined): OpenString {
    if (container?.key === undefined && !container?.expectsKey) return { kind: 'other' };
    if (this.#containers.length > CONTENT_DEPTH[this.#isInSteps ? 'steps' : 'job']) return { kind: 'other' };
    if (container.expectsKey) return { kind: 'key', written: '' };
    const keys = this.#containers.map(({ isObject, key, commas }) => (isObject ? key : commas));
    container.key = undefined;
    if (keys.length === 1 && keys[0] === 'capability_token') return { kind: 'token', written: '' };
    const content = this.#hasInputs ? contentAt(keys) : undefined;
    if (!content) return { kind: 'other' };
    const decoder = new ContentDecoder(content.form);
    this.#kept += this.#contents.push(decoder) - 1;
    return { kind: 'content', decoder, path: content.path };
  }

  #readString(open: OpenString, text: string, from: number): number {
    INSIDE_STRING.lastIndex = from;
    INSIDE_STRING.test(text);
    const end = INSIDE_STRING.lastIndex;
    const [written, isLast] = [text.slice(from, end), text[end] === '"'];
    if (open.kind === 'content') {
      this.#contentBytes += open.decoder.add(unescaped(written), isLast);
      if (this.#contentBytes > TRANSFER_BOUNDS.bytes) throw errorFromIssues([tooManyBytes(open.path)], 'the job');
    } else this.#kept += written;
    if (open.kind === 'key' || open.kind === 'token') {
      open.written += written;
      if (open.written.length > MAX_KEY_OR_TOKEN_LENGTH) throw refusal(`has a ${open.kind} that is too long`, true);
    }
    if (!isLast) {
      this.#unread = text.slice(end);
      return text.length;
    }

    const container = this.#containers.at(-1);
    if (open.kind === 'token') this.token = unescaped(open.written);
    if (open.kind === 'key' && container) [container.expectsKey, container.key] = [false, unescaped(open.written)];
    this.#string = undefined;
    this.#kept += '"';
    return end + 1;
  }
}

type Keys = (string | number | undefined)[];

/** Tells whether the string under these keys is a content. An array's key is its index. */
function contentAt(keys: Keys): { path: FieldPath; form: ContentForm } | undefined {
  const length = contentPathLength(keys);
  if (keys.length < length || keys.length > length + 1 || !keys.every((key) => key !== undefined)) return undefined;
  const form = keys[length] ?? 'text';
  return form === 'text' || form === 'base64' ? { path: keys.slice(0, length), form } : undefined;
}

/** These must be the very places that `mapStepInputs` visits, since `parse` takes each string there as an index. */
function contentPathLength(keys: Keys): number {
  function inCommand(at: number): number {
    if (keys[at] === 'stdin') return at + 1;
    return keys[at] === 'files' && typeof keys[at + 1] === 'string' ? at + 2 : Infinity;
  }
  if (keys[0] !== 'steps' || typeof keys[1] !== 'number') return inCommand(0);
  if (keys[2] === 'interactor') return inCommand(3);
  if (keys[2] !== 'expect') return inCommand(2);
  if (keys[3] === 'checker') return inCommand(4);
  return keys[3] === 'stdout' ? 4 : Infinity;
}

function unescaped(written: string): string {
  try {
    return JSON.parse(`"${written}"`);
  } catch {
    throw refusal('is not valid JSON: a string in it has a control character or a bad escape');
  }
}

function refusal(problem: string, tooLarge = false): ExecfleetError {
  return new ExecfleetError('invalid_args', `the body ${problem}`, tooLarge ? { tooLarge } : {});
}
