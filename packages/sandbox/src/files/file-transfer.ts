// The worker's end of launcher/io/file_transfer.c.
import { isUtf8 } from 'node:buffer';
import { constants } from 'node:fs';
import { posix } from 'node:path';
import {
  contains,
  type DirectoryEntry,
  type ErrorCode,
  ExecfleetError,
  fromTimespec,
  isExecfleetError,
  quote,
  toTimespec,
  WORKSPACE,
} from '@execfleet/protocol';
import { errnoName } from '../launcher/errno.ts';
import type { Step } from '../launcher/wire.ts';

/** Resolves to the reply. Requests are answered in the order that they were made. */
export type SendRequest = (request: Step | Buffer) => Promise<Buffer>;

export interface FileChannel {
  sendRequest: SendRequest;
  /** Makes a request that has no reply. If it fails, so does the sandbox. */
  tell?(request: Step | Buffer): void;
  /** Other processes are alive, and a path may be anywhere in the sandbox. */
  isInSession?: boolean;
}

export interface FileInfo extends Pick<DirectoryEntry, 'type' | 'bytes' | 'executable'> {
  modifiedNs: bigint;
  isReadOnly: boolean;
  /** With the bits for its type. */
  mode: number;
  uid: number;
  gid: number;
  /** Only for a file with hard links. */
  inode?: string;
}

export interface WriteOptions {
  executable?: boolean;
  /** Overwrites a read-only file. */
  force?: boolean;
  appendAt?: number;
  /** Without it, the file shares its time with the others that have none. */
  modifiedNs?: bigint;
}

export interface FileEntry extends FileInfo {
  name: string;
  /** The name is not UTF-8, so `name` only resembles it. */
  hasInvalidName: boolean;
}

const PROBLEMS: Record<string, [code: ErrorCode | undefined, problem: string]> = {
  ENOENT: ['not_found', 'there is no such file or directory'],
  EISDIR: ['is_directory', 'it is a directory'],
  ENOTDIR: ['not_a_directory', 'it, or a part of its path, is not a directory'],
  ELOOP: [undefined, 'it is a link or lies behind one, and links are not followed'],
  ENXIO: [undefined, 'it is a FIFO, a socket or a device'],
  EACCES: [undefined, 'permission denied'],
  EROFS: [undefined, 'it is in a read-only place'],
  ESTALE: [undefined, 'another writer has changed it'],
  EBUSY: [undefined, 'it is a mount point'],
  ENOTEMPTY: [undefined, 'it is a directory that is not empty'],
  EFBIG: ['too_large', 'it is larger than limits.fileBytes'],
  ENOSPC: ['too_large', 'there is no room left for it'],
};

export function fileError(doing: 'read' | 'write', path: string, errno: string): ExecfleetError {
  const [code = doing === 'read' ? 'unreadable' : 'unwritable', problem] = PROBLEMS[errno] ?? [undefined, errno];
  return new ExecfleetError(code, `cannot ${doing} ${quote(path)}: ${problem}`, { path, errno });
}

export function hasErrno(error: unknown, ...errnos: string[]): boolean {
  return isExecfleetError(error) && errnos.includes(error.details.errno ?? '');
}

/** Reads and writes files in a sandbox, with one file or directory open at a time. A relative path is below /workspace. */
export class FileTransfer {
  /** Whether a path may be absolute. */
  readonly reachesAnywhere: boolean;
  readonly #channel: FileChannel;
  #alias: [path: string, real: string] | undefined;
  readonly #throwIfAborted: () => void;
  readonly #options = { force: 'no', append: '0', time: 'shared' };
  #current: { doing: 'read' | 'write'; path: string } = { doing: 'read', path: '.' };

  /** `throwIfAborted` throws once the work is to stop. */
  constructor(channel: FileChannel, throwIfAborted: () => void) {
    this.#channel = channel;
    this.reachesAnywhere = channel.isInSession === true;
    this.#throwIfAborted = throwIfAborted;
  }

  /** From now on, whatever is read at or below `path` is read from `real`, where a link has been found to lead. */
  alias(path: string, real: string): void {
    this.#alias = [path, real];
  }

  makeDirectory(path: string): Promise<unknown> {
    return this.#begin('write', path, ['make-directory', ...placeOf(path)]);
  }

  /** It takes the place of a file or another link. */
  makeLink(path: string, target: string): Promise<unknown> {
    return this.#begin('write', path, ['make-link', ...placeOf(path), target]);
  }

  unlink(path: string): Promise<unknown> {
    return this.#begin('write', path, ['unlink', ...placeOf(path)]);
  }

  removeDirectory(path: string): Promise<unknown> {
    return this.#begin('write', path, ['remove-directory', ...placeOf(path)]);
  }

  /** A link is described itself. */
  async entry(path: string): Promise<FileInfo> {
    return parseEntry((await this.#begin('read', path, ['entry', ...placeOf(path)])).subarray(0, -1));
  }

  /** Resolves to inotify's number for the directory. */
  async watch(path: string, mask: number): Promise<number> {
    return Number(String(await this.#begin('read', path, ['watch', posix.resolve(WORKSPACE, path), mask])));
  }

  /** Waits for inotify's next records. */
  changes(): Promise<Buffer> {
    return this.#request(['changes']);
  }

  /** Fails with EINVAL for what is not a link. */
  readLink(path: string): Promise<Buffer> {
    return this.#begin('read', path, ['read-link', ...placeOf(this.#real(path))]);
  }

  makeWhiteout(path: string): Promise<unknown> {
    return this.#begin('write', path, ['make-whiteout', ...placeOf(path)]);
  }

  async isOpaque(path: string): Promise<boolean> {
    return String(await this.#begin('read', path, ['is-opaque', ...placeOf(path)])) === 'y';
  }

  /** launcher/io/tree_entries.c says how each value is written. */
  setAttribute(
    path: string,
    what: 'mode' | 'time' | 'owner' | 'opaque',
    value: string | number = '',
  ): Promise<unknown> {
    return this.#begin('write', path, ['attribute', ...placeOf(path), what, value]);
  }

  /** `first` is the start of its content, and `write` adds the rest. */
  async createFile(
    path: string,
    { executable, force, appendAt = 0, modifiedNs }: WriteOptions,
    first?: Buffer,
  ): Promise<unknown> {
    await this.#set('force', force ? 'yes' : 'no');
    await this.#set('append', String(appendAt));
    await this.#set('time', modifiedNs === undefined ? 'shared' : toTimespec(modifiedNs).join(' '));
    const mode = executable === undefined ? 'same' : executable ? 'yes' : 'no';
    return this.#create(path, ['put', ...placeOf(path), mode], first);
  }

  /** Where no job can make this fail, it is not waited for, so that a small stdin goes in one write with its command. */
  async createStdin(first?: Buffer): Promise<void> {
    const { tell } = this.#channel;
    if (!tell) return void (await this.#create('stdin', ['stdin'], first));
    this.#throwIfAborted();
    this.#current = { doing: 'write', path: 'stdin' };
    tell(['stdin']);
    if (first) tell(first);
  }

  write(piece: Buffer): Promise<unknown> {
    return this.#request(piece);
  }

  async open(path: string): Promise<FileEntry> {
    return parseEntry((await this.#begin('read', path, ['open', this.#real(path)])).subarray(0, -1));
  }

  /** The entry that a write to `path` would replace, or undefined if there is none. */
  async stat(path: string): Promise<FileInfo | undefined> {
    try {
      return parseEntry((await this.#begin('write', path, ['stat', path])).subarray(0, -1));
    } catch (error) {
      if (isExecfleetError(error, 'not_found')) return undefined;
      throw error;
    }
  }

  /** The next piece of the open file. It is empty at the end of the file. */
  read(): Promise<Buffer> {
    return this.#request(['more']);
  }

  /** The entries of the open directory. */
  async *entries(): AsyncGenerator<FileEntry> {
    for (let page = await this.read(); page.length > 0; page = await this.read()) {
      for (let start = 0, end = page.indexOf(0); end >= 0; start = end + 1, end = page.indexOf(0, start)) {
        yield parseEntry(page.subarray(start, end));
      }
    }
  }

  /** What counts toward a persistent workspace's quota. */
  async measure(): Promise<{ bytes: number; entries: number }> {
    const [bytes = 0, entries = 0] = String(await this.#request(['measure']))
      .split(' ')
      .map(Number);
    return { bytes, entries };
  }

  async #set(option: 'force' | 'append' | 'time', value: string): Promise<void> {
    if (this.#options[option] === value) return;
    await this.#request(['set', option, value]);
    this.#options[option] = value;
  }

  #real(path: string): string {
    const [written, real] = this.#alias ?? [];
    return written && real && contains(written, path) ? posix.join(real, path.slice(written.length)) : path;
  }

  // Sent together, a small file takes one round trip. If the step fails, no file is open for the piece to land in.
  #create(path: string, step: Step, first: Buffer | undefined): Promise<unknown> {
    return Promise.all([this.#begin('write', path, step), first && this.write(first)]);
  }

  #begin(doing: 'read' | 'write', path: string, step: Step): Promise<Buffer> {
    this.#current = { doing, path };
    return this.#request(step);
  }

  async #request(request: Step | Buffer): Promise<Buffer> {
    this.#throwIfAborted();
    const reply = await this.#channel.sendRequest(request);
    const errno = reply.readUInt32LE(0);
    if (errno !== 0) throw fileError(this.#current.doing, this.#current.path, errnoName(errno));
    return reply.subarray(4);
  }
}

function placeOf(path: string): [parent: string, name: string] {
  return [posix.dirname(path), posix.basename(path) || '.'];
}

const TYPES: Record<number, FileEntry['type']> = {
  [constants.S_IFREG]: 'file',
  [constants.S_IFDIR]: 'directory',
  [constants.S_IFLNK]: 'link',
};

function parseEntry(record: Buffer): FileEntry {
  const figures = record.toString('latin1').split(' ', 7);
  const [mode = 0, bytes = 0, , , uid = 0, gid = 0] = figures.map(Number);
  const [, , seconds = '0', nanoseconds = '0', , , inode] = figures;
  const name = record.subarray(figures.join(' ').length + 1);
  const type = TYPES[mode & constants.S_IFMT] ?? 'other';
  return {
    name: name.toString(),
    hasInvalidName: !isUtf8(name),
    type,
    bytes: type === 'file' ? Math.min(bytes, Number.MAX_SAFE_INTEGER) : 0,
    executable: type === 'file' && (mode & constants.S_IXUSR) !== 0,
    isReadOnly: (mode & constants.S_IWUSR) === 0,
    modifiedNs: fromTimespec(seconds, nanoseconds),
    ...{ mode, uid, gid, inode: inode === '0' ? undefined : inode },
  };
}
