// Readers for JSON that is signed or hashed, and so must be kept exactly as it was written.
import type { z } from 'zod';
import { ExecfleetError } from '../errors/errors.ts';
import { describeIssue, tryParse } from '../errors/issues.ts';
import { resultSchema, type StoredResult } from '../result/result.ts';
import { compiledIfHot } from './compiled.ts';
import { isNewerFormat, newerFormat } from './format-version.ts';

export function readResult(json: string, what: string): StoredResult {
  return readVerbatim(resultSchema, json, what);
}

/** Checks the shape but keeps every field, since one that a later version adds is under the signature too. */
export function readVerbatim<Schema extends z.ZodType>(schema: Schema, json: string, what: string): z.output<Schema> {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch {
    throw malformed(what, json.trim() ? 'it is not one JSON value' : 'it is empty');
  }
  const parsed = tryParse(compiledIfHot(schema), value);
  if ('issues' in parsed && isNewerFormat(value)) throw newerFormat(what);
  if ('issues' in parsed)
    throw malformed(
      what,
      parsed.issues
        .slice(0, 1)
        .map((issue) => describeIssue(issue, 'it'))
        .join(),
    );
  // Stored JSON has its keys sorted. Spreading the parsed value first restores the schema's more readable order.
  return { ...Object(parsed.value), ...Object(value) };
}

/**
 * Also refuses duplicate keys, because JSON.parse keeps the last while a person or another parser may read the first.
 */
export function readUnambiguous<Schema extends z.ZodType>(
  schema: Schema,
  json: string,
  what: string,
): z.output<Schema> {
  const value = readVerbatim(schema, json, what);
  if (countMembers(json) === countMembers(JSON.stringify(JSON.parse(json)))) return value;
  throw malformed(what, 'an object in it has two members with one name');
}

function countMembers(json: string): number {
  let [members, inString] = [0, false];
  for (let at = 0; at < json.length; at++) {
    if (json[at] === '\\') at++;
    else if (json[at] === '"') inString = !inString;
    else if (json[at] === ':' && !inString) members++;
  }
  return members;
}

function malformed(what: string, reason: string): ExecfleetError {
  return new ExecfleetError('not_verified', `${what} is malformed: ${reason}`);
}
