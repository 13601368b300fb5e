// Inputs that a job gives by reference: blobs and trees in the fleet's blob store.
import { z } from 'zod';
import { blobRefSchema } from '../api/blobs.ts';
import { quote } from '../encoding/text.ts';
import { type FieldPath, tryParse } from '../errors/issues.ts';
import { isPlainObject } from '../job/json-bounds.ts';
import { fileTimeSchema } from './file-times.ts';
import { isPlainSandboxPath, parentsOf } from './workspace-paths.ts';
import { contentFieldsSchema, dateAsText, normalizeTime, refuse } from './written-content.ts';

export const MAX_TREES = 32;

const blobFileSchema = z.strictObject({
  blob: blobRefSchema,
  executable: z.boolean().optional(),
  modifiedAt: fileTimeSchema.optional(),
  force: z.literal(true).optional(),
  masked: z.literal(true).optional(),
});

export const treeInputSchema = z.strictObject({ tree: blobRefSchema });

/** As a producer writes it, which lets an entry of a result's `files` pass unchanged. */
export const blobInputSchema = contentFieldsSchema.extend({ blob: blobRefSchema });

export const referencesSchema = z.strictObject({
  stdin: z.strictObject({ blob: blobRefSchema }).optional(),
  files: z.record(z.string(), z.union([blobFileSchema, treeInputSchema])).optional(),
});

export type BlobFile = z.infer<typeof blobFileSchema>;
export type References = z.infer<typeof referencesSchema>;

/** One blob or tree that a job needs, and the field that names it. */
export interface Reference {
  ref: string;
  isTree: boolean;
  field: string;
}

export function isReference(written: unknown): written is Record<string, unknown> {
  return isPlainObject(written) && ('blob' in written || 'tree' in written);
}

export function readBlobInput(written: Record<string, unknown>, path: FieldPath): BlobFile {
  const given = { ...written, modifiedAt: dateAsText(written.modifiedAt) };
  const { blob, sha256, executable, modifiedAt, force, masked } = parseAt(blobInputSchema, given, path);
  if (sha256 !== undefined && `sha256:${sha256.toLowerCase()}` !== blob)
    refuse({ path: [...path, 'sha256'], problem: "is not the blob's digest" });
  return {
    blob,
    ...(executable !== undefined && { executable }),
    ...(modifiedAt && { modifiedAt: normalizeTime(modifiedAt, [...path, 'modifiedAt']) }),
    ...(force && { force }),
    ...(masked && { masked }),
  };
}

export function readFileReference(written: Record<string, unknown>, path: FieldPath): BlobFile | { tree: string } {
  return 'tree' in written ? parseAt(treeInputSchema, written, path) : readBlobInput(written, path);
}

/** Files may lie in a tree, where they replace its own. Nothing may lie in a file. */
export function findReferenceFault(
  { files = {} }: References,
  inline: Record<string, unknown> = {},
): { path: string; problem: string } | undefined {
  const isFile = (path: string): boolean =>
    Object.hasOwn(inline, path) || (Object.hasOwn(files, path) && 'blob' in (files[path] ?? {}));
  let trees = 0;
  for (const [path, reference] of Object.entries(files)) {
    const isTree = 'tree' in reference;
    if (!isPlainSandboxPath(path) && !(isTree && path === '.')) return { path, problem: 'must be the path of a file' };
    if (Object.hasOwn(inline, path)) return { path, problem: 'is given twice' };
    if (isTree && ++trees > MAX_TREES) return { path, problem: `is past the limit of ${MAX_TREES} trees in one job` };
  }
  for (const path of [...Object.keys(files), ...Object.keys(inline)]) {
    const outer = parentsOf(path).find(isFile);
    if (outer !== undefined) return { path, problem: `lies in ${quote(outer)}, which is a file too` };
  }
  return undefined;
}

function parseAt<Schema extends z.ZodType>(schema: Schema, written: unknown, path: FieldPath): z.output<Schema> {
  const parsed = tryParse(schema, written);
  if ('value' in parsed) return parsed.value;
  return refuse(...parsed.issues.map((issue) => ({ ...issue, path: [...path, ...issue.path] })));
}
