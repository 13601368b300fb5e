// Reads a job's input files from the producer's disk, and saves collected files to it.

import { lstat, mkdir, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import {
  ensureDirectory,
  isExecutable,
  localPath,
  modeWith,
  replaceEntry,
  setMode,
  setTime,
  withFileErrors,
  wrongFileType,
} from '@execfleet/blobs';
import {
  type CollectedFile,
  ExecfleetError,
  type FileInput,
  formatBytes,
  formatFileTime,
  parentsOf,
  pathIn,
  quote,
  type Result,
  type SkipReason,
  TRANSFER_BOUNDS,
} from '@execfleet/protocol';

export interface Transfer {
  files: number;
  bytes: number;
  /** Links, FIFOs, devices and whatever else was left out, and why. */
  skipped: Record<string, SkipReason>;
  /** Files that came out with a secret overwritten. None of them replaces a local file. */
  masked: string[];
}

interface BlobSource {
  stream(blob: string): AsyncIterable<Buffer>;
}

export interface GatheredFiles extends Transfer {
  contents: Record<string, FileInput>;
  directories: string[];
}

/** Reads a file, or all that is in a directory, to go to `target` in a workspace. Sizes are checked before any is read. */
export async function gatherFiles(source: string, target: string): Promise<GatheredFiles> {
  const found: { local: string; path: string; executable: boolean; modifiedAt: string }[] = [];
  const [directories, skipped] = [[] as string[], [] as [string, SkipReason][]];
  let bytes = 0;

  async function visit(local: string, path: string, look: typeof stat | typeof lstat): Promise<void> {
    const entry = await look(local, { bigint: true });
    if (entry.isDirectory()) directories.push(path);
    else if (entry.isFile())
      found.push({
        local,
        path: path === '.' ? basename(local) : path,
        executable: isExecutable(Number(entry.mode)),
        modifiedAt: formatFileTime(entry.mtimeNs),
      });
    else skipped.push([path, entry.isSymbolicLink() ? 'link' : 'special']);
    bytes += entry.isFile() ? Number(entry.size) : 0;
    if (bytes > TRANSFER_BOUNDS.bytes) throw tooLargeError(source, formatBytes(TRANSFER_BOUNDS.bytes));
    if (found.length + directories.length > TRANSFER_BOUNDS.files)
      throw tooLargeError(source, `${TRANSFER_BOUNDS.files} entries`);
    for (const raw of entry.isDirectory() ? await readdir(local, 'buffer') : []) {
      const name = raw.toString();
      const inner = path === '.' ? name : `${path}/${name}`;
      if (raw.equals(Buffer.from(name)) && inner !== '__proto__') await visit(join(local, name), inner, lstat);
      else skipped.push([inner, 'bad_name']);
    }
  }

  return withFileErrors('read', async () => {
    // The path that the caller named may be a link. Links below it are skipped.
    await visit(source, target, stat);
    if (found.length + directories.length === 0)
      throw new ExecfleetError('unreadable', `${quote(source)} is not a file or a directory`);
    const contents: [string, FileInput][] = [];
    // `force` lets an upload replace read-only files, such as git's objects.
    for (const { local, path, ...facts } of found)
      contents.push([path, { data: await readFile(local), ...facts, force: true }]);
    const empty = new Set(directories.filter((path) => path !== '.'));
    for (const path of [...directories, ...found.map((file) => file.path)])
      for (const parent of parentsOf(path)) empty.delete(parent);
    return {
      contents: Object.fromEntries(contents),
      directories: [...empty],
      files: found.length,
      bytes,
      skipped: Object.fromEntries(skipped),
      masked: [],
    };
  });
}

/**
 * Writes a result's files into a directory, with `under` taken off the start of their paths. A job chose those
 * paths, so none may lead out of the directory, or through a link that is there already. Files that were
 * collected as blobs need `client.blobs`.
 */
export async function saveFiles(
  result: Pick<Result, 'files' | 'entries' | 'skippedFiles'>,
  directory: string,
  under = '.',
  blobs?: BlobSource,
): Promise<Transfer> {
  const inside = (path: string): string => {
    const prefix = pathIn(under, '');
    // Only a session's download has absolute paths, and those lose their start.
    localPath(directory, under.startsWith('/') && path.startsWith(prefix) ? path.slice(1) : path);
    return path.startsWith(prefix) ? path.slice(prefix.length) : path;
  };
  const made = new Set<string>();
  function makeDirectories(paths: string[]): void {
    for (const path of paths.filter((each) => !made.has(each))) {
      ensureDirectory(localPath(directory, path));
      made.add(path);
    }
  }

  return withFileErrors('write', async () => {
    await mkdir(directory, { recursive: true });
    for (const { path, type } of result.entries ?? []) {
      if (type === 'directory') makeDirectories([...parentsOf(inside(path)), inside(path)]);
    }
    const transfer: Transfer = { files: 0, bytes: 0, skipped: result.skippedFiles ?? {}, masked: [] };
    for (const [path, file] of Object.entries(result.files)) {
      makeDirectories(parentsOf(inside(path)));
      if (file.masked) transfer.masked.push(path);
      if (!(await saveFile(localPath(directory, inside(path)), file, blobs))) continue;
      transfer.files++;
      transfer.bytes += file.bytes;
    }
    return transfer;
  });
}

async function saveFile(local: string, file: CollectedFile, blobs: BlobSource | undefined): Promise<boolean> {
  const { base64, blob, executable, modifiedAt, masked } = file;
  const old = await lstat(local).catch(() => undefined);
  if (old && !old.isFile()) throw wrongFileType(local, 'a regular file');
  if (old && masked) return false;
  const content = blob === undefined ? Buffer.from(base64, 'base64') : blobs?.stream(blob);
  if (!content)
    throw new ExecfleetError('invalid_args', 'the files were collected as blobs; give saveFiles client.blobs too');
  const mode = modeWith(old ? old.mode & 0o777 : 0o666, executable === true);
  await replaceEntry(local, async (fresh) => {
    await writeFile(fresh, content, { flag: 'wx', mode });
    // The umask is for new files only.
    if (old) setMode(fresh, mode);
    setTime(fresh, modifiedAt);
  });
  return true;
}

function tooLargeError(source: string, limit: string): ExecfleetError {
  return new ExecfleetError('too_large', `${quote(source)} holds more than the ${limit} that one job may take in`, {
    tooLarge: true,
  });
}
