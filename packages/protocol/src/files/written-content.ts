// The ways in which a producer may write a job's stdin, or one of its files.
import { z } from 'zod';
import { KIB } from '../encoding/quantities.ts';
import { errorFromIssues, type FieldPath, type Issue, tryParse } from '../errors/issues.ts';
import { isPlainObject } from '../job/json-bounds.ts';
import { formatFileTime, NS_PER_MS, parseFileTime, TIME_PROBLEM } from './file-times.ts';

interface FileOptions {
  /** A file that is there keeps its mode unless this is given. */
  executable?: boolean;
  /** A `Date`, or ISO 8601 with a zone. A job's files that have none share the time of their delivery. */
  modifiedAt?: Date | string;
  /** Overwrites a read-only file, which stays read-only. */
  force?: boolean;
  /** A secret in it was overwritten, so it replaces no file in a workspace. */
  masked?: boolean;
}

interface Checks {
  /** If given, these must be the size and the digest of the content. */
  bytes?: number;
  sha256?: string;
}

type Form = { base64: string } | { text: string } | { data: Uint8Array } | { blob: string };

/** An entry of a result's `files` can be passed unchanged. For stdin, the file options are ignored. */
export type ContentInput = string | Uint8Array | (Form & Checks & FileOptions);
export type FileInput = ContentInput | { tree: string };

export interface Decoded extends Checks, FileOptions {
  data: Buffer;
  modifiedAt?: string;
}

/** What may stand beside the content, in JSON. */
export const contentFieldsSchema = z
  .strictObject({
    executable: z.boolean(),
    modifiedAt: z.string({ error: TIME_PROBLEM }),
    force: z.boolean(),
    masked: z.boolean(),
    bytes: z.int(),
    sha256: z.string(),
  })
  .partial();

const writtenSchema = z
  .strictObject({ text: z.string(), base64: z.string(), data: z.unknown(), ...contentFieldsSchema.shape })
  .partial();

const NO_FORM = 'must be text, bytes, or an object with one of "text", "base64" and "data", or a reference with "blob"';

/** Returns undefined if the content is clearly longer than `room`. Error messages never quote the content. */
export function decodeContent(written: unknown, path: FieldPath, room: number): Decoded | undefined {
  const whole = typeof written === 'string' ? { text: written } : isBytes(written) ? { data: written } : written;
  if (!isPlainObject(whole)) return refuse({ path, problem: NO_FORM });
  const parsed = tryParse(writtenSchema, { ...whole, modifiedAt: dateAsText(whole.modifiedAt) });
  if ('issues' in parsed)
    return refuse(...parsed.issues.map((issue) => ({ ...issue, path: [...path, ...issue.path] })));
  const { text, base64, data, modifiedAt, ...rest } = parsed.value;
  if ([text, base64, data].filter((form) => form !== undefined).length !== 1) refuse({ path, problem: NO_FORM });

  // Base64 that is wrapped into short lines is still less than twice as long as what it holds.
  if ((text?.length ?? (base64?.length ?? 0) / 2) > room + KIB) return undefined;
  return {
    ...rest,
    modifiedAt: modifiedAt === undefined ? undefined : normalizeTime(modifiedAt, [...path, 'modifiedAt']),
    data: bytesFrom(parsed.value, path),
  };
}

function bytesFrom({ text, base64, data }: z.output<typeof writtenSchema>, path: FieldPath): Buffer {
  if (text !== undefined) {
    if (!text.isWellFormed()) refuse({ path, problem: 'has half of a surrogate pair; send bytes as base64' });
    return Buffer.from(text);
  }
  if (base64 !== undefined)
    return decodeBase64(base64.replace(/\s+/g, '')) ?? refuse({ path: [...path, 'base64'], problem: 'is not base64' });
  return isBytes(data)
    ? Buffer.from(data.buffer, data.byteOffset, data.byteLength)
    : refuse({ path, problem: NO_FORM });
}

/**
 * Undefined unless the text is base64 or base64url; Node alone would skip invalid characters silently. Text may be
 * decoded in pieces, of which only the last may have padding.
 */
export function decodeBase64(text: string, isLast = true): Buffer | undefined {
  const digits = isLast ? text.replace(/==?$/, '') : text;
  return digits.length % 4 === 1 || /[^\w+/-]/.test(digits) ? undefined : Buffer.from(digits, 'base64');
}

export function normalizeTime(time: string, path: FieldPath): string {
  return formatFileTime(parseFileTime(time) ?? refuse({ path, problem: TIME_PROBLEM }));
}

// Neither of these uses instanceof, which fails for a value from another realm such as a test runner's.
export function dateAsText(value: unknown): unknown {
  const ms = Object.prototype.toString.call(value) === '[object Date]' ? Number(value) : Number.NaN;
  return ms >= 0 ? formatFileTime(BigInt(ms) * NS_PER_MS) : value;
}

function isBytes(value: unknown): value is Uint8Array {
  return Object.prototype.toString.call(value) === '[object Uint8Array]';
}

export function refuse(...issues: Issue[]): never {
  throw errorFromIssues(issues, 'the job');
}
