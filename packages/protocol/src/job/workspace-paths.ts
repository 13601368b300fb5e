// The paths of a job's input and output files. They are relative to /workspace, and cannot leave it.
import { posix } from 'node:path';
import { z } from 'zod';
import { blobRefSchema } from '../api/blobs.ts';
import { KIB } from '../encoding/quantities.ts';
import { quote } from '../encoding/text.ts';
import { contains, pathSchema, WORKSPACE } from './paths.ts';

const MAX_NAME_BYTES = 255;
const MAX_DEPTH = 64;

const NOT_PLAIN = /(?:^|\/)\.{0,2}(?:\/|$)|\0/;
// A character takes three bytes at most.
const SURELY_FITS = new RegExp(`^(?:[^/]{1,${MAX_NAME_BYTES / 3}}(?:/|$)){1,${MAX_DEPTH}}$`);

/** Normalizes a path to a relative one with no `.` or `..`. The workspace itself is `.`. */
export const workspacePathSchema = pathSchema.transform((written, context) => {
  if (isSurelyPlain(written)) return written;
  const absolute = posix.resolve(WORKSPACE, written);
  const path = absolute.slice(WORKSPACE.length + 1) || '.';
  const names = path.split('/');
  if (!contains(WORKSPACE, absolute) || written.split('/').includes('..')) {
    context.addIssue(`must stay inside ${WORKSPACE} and have no "..", not ${quote(written)}`);
  } else if (!written.isWellFormed()) context.addIssue('must be Unicode text');
  else if (names.length > MAX_DEPTH) context.addIssue(`must be at most ${MAX_DEPTH} levels deep`);
  else if (names.some((name) => Buffer.byteLength(name) > MAX_NAME_BYTES)) {
    context.addIssue(`must have no name longer than ${MAX_NAME_BYTES} bytes`);
  }
  return path;
});

/** True if the path is already normalized, and is not the workspace itself. */
export function isPlainPath(path: string): boolean {
  return isSurelyPlain(path) || (path !== '.' && workspacePathSchema.safeParse(path).data === path);
}

// A fast path: a job may have 20,000 paths, and nearly all pass this test without being split and resolved.
function isSurelyPlain(path: string): boolean {
  return path.length <= KIB && !NOT_PLAIN.test(path) && SURELY_FITS.test(path) && path.isWellFormed();
}

/** From the outermost in: `a/b/c` gives `a` and `a/b`. */
export function parentsOf(path: string): string[] {
  const parents: string[] = [];
  for (let at = path.indexOf('/'); at >= 0; at = path.indexOf('/', at + 1)) parents.push(path.slice(0, at));
  return parents;
}

/** Finds two paths of which one lies inside the other. The cost does not grow with their depth. */
export function findNested(paths: readonly string[]): { outer: string; inner: string } | undefined {
  // With a slash at its end, each path comes just before all that lie in it.
  const sorted = paths.map((path) => `${path}/`).sort();
  for (const [at, inner] of sorted.entries()) {
    const outer = sorted[at - 1];
    if (outer && inner.startsWith(outer)) return { outer: outer.slice(0, -1), inner: inner.slice(0, -1) };
  }
  return undefined;
}

const OPERATIONS = ['read', 'write', 'list', 'download', 'delete', 'snapshot', 'restore'] as const;

const OPERATION_FIELDS = { path: ['read', 'list', 'download'], recursive: ['list'], snapshot: ['restore'] };

/** Something done to a workspace with no command. It is queued, authorised and audited as any job is. */
export const operationSchema = z
  .strictObject({
    kind: z.enum(OPERATIONS),
    path: workspacePathSchema.optional(),
    recursive: z.boolean().optional(),
    snapshot: blobRefSchema.optional(),
  })
  .superRefine((operation, context) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    if (operation.kind === 'read' && operation.path === undefined) refuse('path', 'is required');
    if (operation.kind === 'restore' && operation.snapshot === undefined) refuse('snapshot', 'is required');
    for (const [field, kinds] of Object.entries(OPERATION_FIELDS)) {
      const isGiven = operation[field as keyof typeof OPERATION_FIELDS] !== undefined;
      if (isGiven && !kinds.includes(operation.kind)) refuse(field, `is only for ${kinds.join(', ')}`);
    }
  });

export type Operation = z.output<typeof operationSchema>;
