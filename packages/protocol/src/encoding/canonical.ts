import { hash } from 'node:crypto';
import { configure } from 'safe-stable-stringify';
import { slicesOf } from './text.ts';

const stringifySorted = configure({ strict: true, circularValue: TypeError });

/** A surrogate is escaped only if it lacks its other half. */
const LONE_SURROGATE = /(?<!\\)(?:\\\\)*\\ud[89a-f]/;

/** RFC 8785: each JSON value has exactly one serialization, so that anyone can recompute a digest. */
export function canonicalJson(value: unknown): string {
  const json = stringifySorted(value);
  if (json === undefined) throw new TypeError(`${String(value)} has no JSON form`);
  if (json.includes('\\ud') && LONE_SURROGATE.test(json)) throw new TypeError('a lone surrogate has no JSON form');
  return json;
}

export function sha256(content: string | Uint8Array): string {
  return hash('sha256', content, 'hex');
}

export function digestOf(value: object): string {
  return sha256(canonicalJson(value));
}

/** A placeholder for a value, such as a signature, that is known only after the rest has been serialized. */
export const GAP = Symbol('gap');

const PIECE_CHARACTERS = 65_536;

/** The canonical JSON in short pieces. The library works in one call, which for a large result blocks the event loop. */
export function* canonicalPieces(value: unknown): Generator<string | typeof GAP> {
  if (value === GAP) yield GAP;
  else if (typeof value === 'string' && value.length > PIECE_CHARACTERS) {
    yield '"';
    for (const slice of slicesOf(value, PIECE_CHARACTERS)) yield canonicalJson(slice).slice(1, -1);
    yield '"';
  } else if (typeof value !== 'object' || value === null || 'toJSON' in value) yield canonicalJson(value);
  else if (Array.isArray(value)) {
    yield '[';
    for (const [at, item] of value.entries()) {
      if (at > 0) yield ',';
      yield* canonicalPieces(item ?? null);
    }
    yield ']';
  } else {
    const names = Object.keys(value).filter((name) => Reflect.get(value, name) !== undefined);
    yield '{';
    for (const [at, name] of names.sort().entries()) {
      yield `${at > 0 ? ',' : ''}${canonicalJson(name)}:`;
      yield* canonicalPieces(Reflect.get(value, name));
    }
    yield '}';
  }
}
