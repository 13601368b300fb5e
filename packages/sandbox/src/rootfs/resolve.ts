import { posix } from 'node:path';
import {
  ExecfleetError,
  innermost,
  type Lookup,
  type Mount,
  quote,
  type Resolution,
  type ResolvedProgram,
} from '@execfleet/protocol';
import { type FileStats, isProgram } from './host-files.ts';

const MAX_LINKS = 40;
/** Each name is a system call on the event loop, and a job's own links can make a short path lead through 80,000. */
const MAX_NAMES = 256;
const MAX_PATH_LENGTH = 4096;

/** What is at a path. */
export interface PathEntry {
  hostPath?: string;
  entry?: FileStats;
  /** Where it points, if it is a link. */
  destination?: string;
  /** A process that is running may change it. */
  isLive?: boolean;
}

/** The files that a job would see. The host answers at once, and an image has to be asked through a container. */
export interface FileView {
  /** `path` has no link in it before its last name, and lies in `mount`. */
  lstat(mount: Mount | undefined, path: string): PathEntry | Promise<PathEntry>;
  /** The file that each of the allowlist's names stands for. */
  allowlistedFiles(lookup: Lookup): (FileStats | undefined)[] | Promise<(FileStats | undefined)[]>;
}

interface WalkResult extends PathEntry {
  realPath: string;
  /** Whether the path may lead elsewhere for the job. In a host mount or a workspace, another job can change a link. */
  changeable: boolean;
}

/** Resolves paths as the job would. */
export async function resolveIn(view: FileView, lookup: Lookup): Promise<Resolution> {
  const { mounts, program, cwd, commands } = lookup;
  const path = program.startsWith('/') ? program : await search(view, lookup);
  const passed = new Set<Mount>();
  const { realPath, hostPath, entry, changeable } = await walk(view, mounts, path, passed);

  const resolved: ResolvedProgram = { path: changeable ? realPath : path, realPath };
  if (entry && hostPath) resolved.file = { hostPath, device: entry.dev, inode: entry.ino, changedNs: entry.ctimeNs };
  const allowlisted = entry ? await view.allowlistedFiles(lookup) : [];
  return {
    program: resolved,
    passedMounts: [...passed],
    realCwd: (await walk(view, mounts, cwd)).realPath,
    sameFileAs: entry ? commands.filter((_, index) => isSameFile(entry, allowlisted[index])) : [],
  };
}

async function search(view: FileView, { mounts, program, searchPath }: Lookup): Promise<string> {
  for (const path of pathsFor(program, searchPath)) {
    if (isProgram((await walk(view, mounts, path)).entry)) return path;
  }
  // The kernel then reports the program as missing.
  return `/usr/bin/${program}`;
}

export function pathsFor(program: string, searchPath: string[]): string[] {
  return program.startsWith('/') ? [program] : searchPath.map((directory) => `${directory}/${program}`);
}

function isSameFile(one: FileStats, other: FileStats | undefined): boolean {
  return one.dev === other?.dev && one.ino === other.ino;
}

/** Adds each mount that the path leads through to `passed`. */
export async function walk(
  view: Pick<FileView, 'lstat'>,
  mounts: Mount[],
  path: string,
  passed?: Set<Mount>,
): Promise<WalkResult> {
  const pending = path.split('/').reverse();
  let place: WalkResult = { realPath: '/', changeable: false };
  let links = 0;
  let names = 0;
  let isUnseen = false;

  for (let name = pending.pop(); name !== undefined; name = pending.pop()) {
    if (name === '' || name === '.') continue;
    const realPath = posix.join(place.realPath, name);
    // This throws because the kernel might resolve further, so authorizing the partial path would be unsafe.
    if (++names > MAX_NAMES || realPath.length > MAX_PATH_LENGTH) throw tooLong(path);
    const mount = innermost(mounts, realPath);
    if (mount) passed?.add(mount);
    const { hostPath, entry, destination, isLive = false } = await view.lstat(mount, realPath);
    // What cannot be seen from here may be a link, as /proc/self/cwd is, and then ".." leads somewhere else.
    const changeable =
      place.changeable ||
      isLive ||
      mount?.kind === 'host' ||
      mount?.kind === 'workspace' ||
      (isUnseen && name === '..');
    isUnseen = !entry && destination === undefined;

    if (destination === undefined) place = { realPath, hostPath, entry, changeable };
    else if (++links > MAX_LINKS) return { realPath, changeable };
    else {
      place = { realPath: destination.startsWith('/') ? '/' : place.realPath, changeable };
      pending.push(...destination.split('/').reverse());
    }
  }
  return place;
}

function tooLong(path: string): ExecfleetError {
  const bounds = `${MAX_NAMES} names or ${MAX_PATH_LENGTH} characters`;
  return new ExecfleetError('invalid_args', `${quote(path)}, with its links followed, has more than ${bounds}`);
}
