// E2B's descriptions of files, and of changes to them.
import { posix } from 'node:path';
import { contains, type DirectoryEntry, type FileChange, type JobInput } from '@execfleet/protocol';
import { quote } from 'shlex';
import { z } from 'zod';
import { fromJobPath, HOME, jobPath } from './users.ts';

export const pathSchema = z.object({
  path: z.string().default(''),
  depth: z.int().min(0).default(1),
  recursive: z.boolean().default(false),
});

export const moveSchema = z.object({ source: z.string().min(1), destination: z.string().min(1) });

const TYPES = { file: 'FILE', directory: 'DIRECTORY', link: 'SYMLINK', other: 'FILE' };
const LETTERS = { file: '-', directory: 'd', link: 'L', other: '?' };
const NOBODY = 65_534;

/** As in E2B, a link has the type of what it leads to. */
export function entryInfoOf(entry: DirectoryEntry, path: string): object {
  const { type, targetType = type, bytes, mode = 0, uid = 0, gid = 0, modifiedAt, target } = entry;
  const rights = [...'rwxrwxrwx'].map((letter, at) => (mode & (0o400 >> at) ? letter : '-'));
  return {
    ...{ name: posix.basename(path), path, type: `FILE_TYPE_${TYPES[targetType]}`, size: String(bytes) },
    ...{
      mode: mode & 0o777,
      permissions: LETTERS[type] + rights.join(''),
      owner: nameOf(uid, path),
      group: nameOf(gid, path),
    },
    ...{ modifiedTime: modifiedAt, symlinkTarget: target && fromJobPath(target) },
  };
}

/** Where there is root, the default user's files are root's too. */
function nameOf(id: number, path: string): string {
  return id === 0 && !contains(HOME, path) ? 'root' : id === NOBODY ? 'nobody' : 'user';
}

export function changeEventOf({ change, name }: FileChange): object {
  return { name, type: `EVENT_TYPE_${change.toUpperCase()}` };
}

/** The home and /tmp are mounts of their own, and only `mv` can move a file from one mount to another. */
export function moveJob(source: string, destination: string): JobInput {
  const [from, to] = [jobPath(source), jobPath(destination)];
  return {
    shell: `mkdir -p -- ${quote(posix.dirname(to))} && mv -fT -- ${quote(from)} ${quote(to)}`,
    limits: { timeoutMs: 'max' },
  };
}
