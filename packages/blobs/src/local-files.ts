// Writes to a local directory on behalf of a job or a tree, which chose the paths. No link is ever followed.
import { randomUUID } from 'node:crypto';
import { chmodSync, constants, lstatSync, lutimesSync, mkdirSync, renameSync, rmSync, type Stats } from 'node:fs';
import { dirname, join } from 'node:path';
import { ExecfleetError, errnoOf, isExecfleetError, KIB, messageOf, parseFileTime, quote } from '@execfleet/protocol';

/** How much of a file is read at once. */
export const PIECE_BYTES = 256 * KIB;

export function localPath(directory: string, path: string): string {
  const leadsOut = path.split('/').some((name) => /^\.{0,2}$/.test(name));
  if (!leadsOut && !(process.platform === 'win32' && /[\\:]/.test(path))) return join(directory, path);
  throw new ExecfleetError('unwritable', `${quote(path)} is not a plain path, and must stay inside the directory`);
}

/** Returns what was there already, which must be a directory. */
export function ensureDirectory(local: string): Stats | undefined {
  const old = lstatSync(local, { throwIfNoEntry: false });
  if (!old) mkdirSync(local);
  else if (!old.isDirectory()) throw wrongFileType(local, 'a directory');
  return old;
}

/** Has `make` write a new file, which then takes the old one's place. That one may be read-only or have hard links. */
export async function replaceEntry(local: string, make: (fresh: string) => unknown): Promise<void> {
  const fresh = join(dirname(local), `.${randomUUID()}.part`);
  try {
    await make(fresh);
    renameSync(fresh, local);
  } catch (error) {
    rmSync(fresh, { force: true });
    throw error;
  }
}

export function setMode(local: string, mode: number): void {
  unlessUnsupported(() => chmodSync(local, mode));
}

export function setTime(local: string, modifiedAt: string | undefined): void {
  const ns = modifiedAt === undefined ? undefined : parseFileTime(modifiedAt);
  // Node truncates the time to microseconds. Adding half of one keeps floating-point error from losing the last digit.
  if (ns !== undefined) unlessUnsupported(() => lutimesSync(local, new Date(), (Number(ns / 1000n) + 0.5) / 1e6));
}

export function isExecutable(mode: number): boolean {
  return (mode & constants.S_IXUSR) !== 0;
}

/** Whoever may read an executable file may run it. */
export function modeWith(mode: number, executable: boolean): number {
  if (isExecutable(mode) === executable) return mode;
  return executable ? mode | constants.S_IXUSR | ((mode & 0o044) >> 2) : mode & 0o666;
}

export async function withFileErrors<Value>(doing: 'read' | 'write', work: () => Promise<Value>): Promise<Value> {
  return work().catch((error: unknown) => {
    if (isExecfleetError(error) || !errnoOf(error)?.startsWith('E')) throw error;
    const code = doing === 'write' ? 'unwritable' : errnoOf(error) === 'ENOENT' ? 'not_found' : 'unreadable';
    throw new ExecfleetError(code, `cannot ${doing} a local file: ${messageOf(error)}`, { errno: errnoOf(error) });
  });
}

export function wrongFileType(local: string, wanted: string): ExecfleetError {
  const message = `${quote(local)} is there already, and is not ${wanted}; links are not followed`;
  return new ExecfleetError('unwritable', message);
}

/** Some mounts, such as those of FAT and of Windows shares, let nobody set a mode or a time. */
function unlessUnsupported(change: () => void): void {
  try {
    change();
  } catch (error) {
    if (!['EPERM', 'ENOTSUP', 'ENOSYS'].includes(errnoOf(error) ?? '')) throw error;
  }
}
