// Look-ups for which "missing", "not a directory" and "not allowed" all mean the same: it is not there.
import {
  type BigIntStats,
  constants,
  lstatSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  statSync,
} from 'node:fs';
import { FIXED_PATH } from '@execfleet/protocol';

export type FileStats = Pick<BigIntStats, 'dev' | 'ino' | 'mode' | 'ctimeNs'>;

export function tryLstat(path: string): BigIntStats | undefined {
  return orUndefined(() => lstatSync(path, { bigint: true, throwIfNoEntry: false }));
}

export function tryStat(path: string): BigIntStats | undefined {
  return orUndefined(() => statSync(path, { bigint: true, throwIfNoEntry: false }));
}

export function tryReadlink(path: string): string | undefined {
  return orUndefined(() => readlinkSync(path));
}

export function tryRealpath(path: string): string | undefined {
  return orUndefined(() => realpathSync.native(path));
}

export function listDirectory(directory: string): string[] {
  return orUndefined(() => readdirSync(directory)) ?? [];
}

export function tryReadText(file: string): string | undefined {
  return orUndefined(() => readFileSync(file, 'utf8'));
}

export function readWords(file: string): string[] {
  return tryReadText(file)?.match(/\S+/g) ?? [];
}

export function isProgram<File extends FileStats>(file: File | undefined): file is File {
  const mode = Number(file?.mode ?? 0);
  return (mode & constants.S_IFMT) === constants.S_IFREG && (mode & 0o111) !== 0;
}

/** The real path of a program on this process's own PATH. */
export function findProgram(name: string): string | undefined {
  const paths = (process.env.PATH ?? '').split(':').concat(FIXED_PATH);
  const found = paths
    .map((directory) => `${directory}/${name}`)
    .find((path) => path[0] === '/' && isProgram(tryStat(path)));
  return found && tryRealpath(found);
}

function orUndefined<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
