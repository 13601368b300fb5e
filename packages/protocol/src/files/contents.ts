// A job's stdin and files. The job keeps only the size and digest of each, and their bytes travel beside it.
import { z } from 'zod';
import { sha256 } from '../encoding/canonical.ts';
import { formatBytes, KIB, MIB } from '../encoding/quantities.ts';
import { quote } from '../encoding/text.ts';
import { type FieldPath, type Issue, sizeBound, tryParse } from '../errors/issues.ts';
import { isPlainObject } from '../job/json-bounds.ts';
import { fileTimeSchema } from './file-times.ts';
import { isReference, type References, readBlobInput, readFileReference } from './references.ts';
import { findNested, isPlainSandboxPath, sandboxPathSchema, workspacePathSchema } from './workspace-paths.ts';
import { decodeContent, refuse } from './written-content.ts';

/** These limits apply to a job's inputs, and separately to the files that it returns. */
export const TRANSFER_BOUNDS = { bytes: 64 * MIB, files: 10_000, pathBytes: MIB };

/** Small enough that no one command keeps Redis, or an event loop, from its other work. */
export const CHUNK_BYTES = 512 * KIB;

export const contentSchema = z.strictObject({
  bytes: z.int().min(0).max(TRANSFER_BOUNDS.bytes),
  sha256: z.string().regex(/^[\da-f]{64}$/, 'must be a SHA-256 digest'),
});

const fileSchema = contentSchema.extend({
  executable: z.boolean().optional(),
  modifiedAt: fileTimeSchema.optional(),
  force: z.literal(true).optional(),
  masked: z.literal(true).optional(),
});

export const filesSchema = z.record(z.string(), fileSchema).superRefine((files, context) => {
  const paths = Object.keys(files);
  if (Buffer.byteLength(paths.join('')) > TRANSFER_BOUNDS.pathBytes) {
    const { error: message, params } = sizeBound(
      `must have at most ${formatBytes(TRANSFER_BOUNDS.pathBytes)} of paths`,
    );
    return context.addIssue({ code: 'custom', message, params });
  }
  const refusePath = (path: string, message: string) => context.addIssue({ code: 'custom', path: [path], message });
  const odd = paths.find((path) => !isPlainSandboxPath(path));
  if (odd !== undefined) return refusePath(odd, 'must be the path of a file');
  const nested = findNested(paths);
  if (nested) refusePath(nested.inner, `lies in ${quote(nested.outer)}, which is a file too`);
});

export type Content = z.infer<typeof contentSchema>;
export type InputFile = z.infer<typeof fileSchema>;

export interface Inputs {
  stdin?: Content;
  files?: Record<string, InputFile>;
}

export type AllInputs = Inputs & { references?: References; openStdin?: true };

export const openStdinSchema = z.strictObject({ open: z.literal(true) });

/** Sorts files by path. A job's inputs are stored and sent as one run of bytes: stdin, then the files in this order. */
export function inTransferOrder<File>(files: Record<string, File> = {}): [path: string, file: File][] {
  return Object.entries(files).sort(([one], [other]) => (one < other ? -1 : 1));
}

export function bytesOf({ stdin, files = {} }: Inputs): number {
  return Object.values(files).reduce((sum, { bytes }) => sum + bytes, stdin?.bytes ?? 0);
}

export function tooManyFiles(files: unknown, path: FieldPath = ['files']): Issue | undefined {
  if (!isPlainObject(files) || Object.keys(files).length <= TRANSFER_BOUNDS.files) return undefined;
  return { path, problem: `must have at most ${TRANSFER_BOUNDS.files} entries`, tooLarge: true };
}

export function tooManyFilesInAll(path: FieldPath): Issue {
  return { path, problem: `is past the limit of ${TRANSFER_BOUNDS.files} files in all the steps`, tooLarge: true };
}

export function tooManyBytes(path: FieldPath): Issue {
  const problem = `is past the limit: stdin and files may have ${formatBytes(TRANSFER_BOUNDS.bytes)} together`;
  return { path, problem, tooLarge: true };
}

/** Takes the bytes of one job's inputs, within the limits on all of them. The size of each is checked before it is hashed. */
export class InputReader {
  readonly contents: Buffer[] = [];
  #room = TRANSFER_BOUNDS.bytes;

  takeFile(written: unknown, path: FieldPath): InputFile {
    const decoded = decodeContent(written, path, this.#room);
    if (!decoded || decoded.data.length > this.#room) return refuse(tooManyBytes(path));
    const { data, executable, modifiedAt, force, masked, ...stated } = decoded;
    this.#room -= data.length;
    const content = { bytes: data.length, sha256: sha256(data) };
    checkStated(stated, content, path);
    this.contents.push(data);
    // Unset options are omitted, so that a job without options has the same digest as in earlier releases.
    return {
      ...content,
      ...(executable !== undefined && { executable }),
      ...(modifiedAt && { modifiedAt }),
      ...(force && { force }),
      ...(masked && { masked }),
    };
  }

  takeContent(written: unknown, path: FieldPath): Content {
    const file = this.takeFile(written, path);
    return { bytes: file.bytes, sha256: file.sha256 };
  }
}

/** Takes `stdin` and `files` as a producer wrote them, in the job itself or in the part of it that `at` leads to. */
export function takeInputs(
  reader: InputReader,
  stdin: unknown,
  files: unknown,
  { at = [], isInSession = false }: { at?: FieldPath; isInSession?: boolean },
): AllInputs {
  if (isPlainObject(stdin) && 'open' in stdin) {
    if (!openStdinSchema.safeParse(stdin).success)
      refuse({ path: [...at, 'stdin'], problem: 'with "open", must be { "open": true }' });
    return { ...takeInputs(reader, undefined, files, { at, isInSession }), openStdin: true };
  }
  const input = stdin === undefined || isReference(stdin) ? undefined : reader.takeContent(stdin, [...at, 'stdin']);
  const given = inTransferOrder(byPlainPath(files, [...at, 'files'], isInSession));
  const named = given.flatMap(([path, file]) =>
    isReference(file) ? [] : [[path, reader.takeFile(file, [...at, 'files', path])] as const],
  );
  const referred = given.flatMap(([path, file]) =>
    isReference(file) ? [[path, readFileReference(file, [...at, 'files', path])] as const] : [],
  );
  const references: References = {
    ...(isReference(stdin) && { stdin: { blob: readBlobInput(stdin, [...at, 'stdin']).blob } }),
    ...(referred.length > 0 && { files: Object.fromEntries(referred) }),
  };
  return {
    ...((references.stdin ?? references.files) && { references }),
    ...(input && { stdin: input }),
    ...(named.length > 0 && { files: Object.fromEntries(named) }),
  };
}

/** The inverse of `takeInputs`. `next` gives the bytes of each input in turn, in base64. */
export function writtenInputs(
  { stdin, files, references, openStdin }: AllInputs,
  next: () => string | undefined,
): object {
  const input = stdin ? { base64: next() } : openStdin ? { open: true } : references?.stdin;
  const named = inTransferOrder(files).map(([path, { bytes: _, sha256: __, ...options }]) => [
    path,
    { base64: next(), ...options },
  ]);
  return {
    stdin: input,
    files: (files ?? references?.files) && { ...Object.fromEntries(named), ...references?.files },
    references: undefined,
    openStdin: undefined,
  };
}

function checkStated(stated: Partial<Content>, actual: Content, path: FieldPath): void {
  const advice = 'if it was changed on purpose, leave out "bytes" and "sha256"';
  if (stated.bytes !== undefined && stated.bytes !== actual.bytes)
    refuse({ path: [...path, 'bytes'], problem: `is ${stated.bytes}, but the content has ${actual.bytes}; ${advice}` });
  if (stated.sha256 !== undefined && stated.sha256.toLowerCase() !== actual.sha256)
    refuse({ path: [...path, 'sha256'], problem: `is not the digest of the content; ${advice}` });
}

function byPlainPath(files: unknown, at: FieldPath, isInSession: boolean): Record<string, unknown> {
  if (files === undefined) return {};
  if (!isPlainObject(files)) return refuse({ path: at, problem: 'must be an object of paths and contents' });
  const excess = tooManyFiles(files, at);
  if (excess) refuse(excess);
  const plain = new Map<string, unknown>();
  for (const [written, content] of Object.entries(files)) {
    const path = [...at, written];
    const parsed = tryParse(isInSession ? sandboxPathSchema : workspacePathSchema, written);
    if ('issues' in parsed) return refuse({ ...parsed.issues[0], problem: parsed.issues[0]?.problem ?? '', path });
    const isTree = isReference(content) && 'tree' in content;
    if (written.endsWith('/') && !isTree) refuse({ path, problem: 'must be the path of a file' });
    if (parsed.value === '__proto__') refuse({ path, problem: 'is a reserved name' });
    if (plain.has(parsed.value)) refuse({ path, problem: `names ${quote(parsed.value)} a second time` });
    plain.set(parsed.value, content);
  }
  return Object.fromEntries(plain);
}
