// The paths of a job's input and output files. They are relative to /workspace, and only a job in a session can name one
// outside it, which stays absolute.
import { posix } from 'node:path';
import { KIB } from '../encoding/quantities.ts';
import { quote } from '../encoding/text.ts';
import { contains, pathSchema, WORKSPACE } from './paths.ts';

const MAX_NAME_BYTES = 255;
const MAX_DEPTH = 64;

const NOT_PLAIN = /(?:^|\/)\.{0,2}(?:\/|$)|\0/;
// A character takes three bytes at most.
const SURELY_FITS = new RegExp(`^(?:[^/]{1,${MAX_NAME_BYTES / 3}}(?:/|$)){1,${MAX_DEPTH}}$`);

/** Normalizes a path to a relative one with no `.` or `..`. The workspace itself is `.`. */
export const workspacePathSchema = normalizedPath(false);

/** The same, but a path outside /workspace is accepted. */
export const sandboxPathSchema = normalizedPath(true);

function normalizedPath(mayLeave: boolean) {
  return pathSchema.transform((written, context) => {
    if (isSurelyPlain(written)) return written;
    const absolute = posix.resolve(WORKSPACE, written);
    const isInside = contains(WORKSPACE, absolute);
    const path = isInside ? absolute.slice(WORKSPACE.length + 1) || '.' : absolute;
    const names = path.split('/');
    if (!(isInside || mayLeave) || written.split('/').includes('..')) {
      context.addIssue(
        mayLeave && written.startsWith('/') ? `must have no "..", not ${quote(written)}` : mustStayInside(written),
      );
    } else if (!written.isWellFormed()) context.addIssue('must be Unicode text');
    else if (names.length > MAX_DEPTH) context.addIssue(`must be at most ${MAX_DEPTH} levels deep`);
    else if (names.some((name) => Buffer.byteLength(name) > MAX_NAME_BYTES)) {
      context.addIssue(`must have no name longer than ${MAX_NAME_BYTES} bytes`);
    }
    return path;
  });
}

export function mustStayInside(written: string): string {
  return `must stay inside ${WORKSPACE} and have no "..", not ${quote(written)}`;
}

/** True if the path is already normalized, and is not the workspace itself. */
export function isPlainPath(path: string): boolean {
  return isSurelyPlain(path) || (path !== '.' && workspacePathSchema.safeParse(path).data === path);
}

export function isPlainSandboxPath(path: string): boolean {
  return path.startsWith('/') ? !contains(WORKSPACE, path) && isPlainPath(path.slice(1)) : isPlainPath(path);
}

/** The path of an entry in a directory. Both are normalized. */
export function pathIn(directory: string, name: string): string {
  return directory === '.' ? name : directory === '/' ? `/${name}` : `${directory}/${name}`;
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
