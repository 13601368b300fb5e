// Stores a local directory as a tree.
import { isUtf8 } from 'node:buffer';
import {
  closeSync,
  constants,
  createReadStream,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
} from 'node:fs';
import { join } from 'node:path';
import { byName, ExecfleetError, formatFileTime, quote, type SkipReason } from '@execfleet/protocol';
import { pacer } from '@execfleet/runtime';
import { type BlobWriter, checkBlobSize } from '../blob-writer.ts';
import type { Bytes } from '../blobs.ts';
import { PIECE_BYTES, withFileErrors } from '../local-files.ts';
import { PACKED_FILE_BYTES } from './format.ts';
import { type StoredTree, TreeWriter } from './tree-writer.ts';

/** In case the file has just been replaced by a link or a FIFO. */
const SAFE_FLAGS = constants.O_RDONLY | (constants.O_NOFOLLOW ?? 0) | (constants.O_NONBLOCK ?? 0);

export interface PutDirectory extends StoredTree {
  files: number;
  /** FIFOs, sockets, devices, and names that are not UTF-8. */
  skipped: Record<string, SkipReason>;
}

/** `directory` itself may be a link. The links below it are stored as links. */
export function putDirectory(writer: BlobWriter, directory: string): Promise<PutDirectory> {
  const [tree, pace] = [new TreeWriter(writer), pacer()];
  const skipped: [string, SkipReason][] = [];
  let files = 0;

  // Synchronous calls, because a round trip to the thread pool costs more than reading a small file.
  async function visit(prefix: string): Promise<void> {
    const names = readdirSync(join(directory, prefix), 'buffer').map((raw) => ({ raw, name: raw.toString() }));
    for (const { raw, name } of names.sort(byName)) {
      if (pace.isDue()) await pace.pause();
      const path = prefix + name;
      const reason = isUtf8(raw) ? await add(path, join(directory, path)) : 'bad_name';
      if (reason) skipped.push([path, reason]);
    }
  }

  async function add(path: string, local: string): Promise<SkipReason | undefined> {
    const status = lstatSync(local, { bigint: true });
    const facts = { path, mode: Number(status.mode) & 0o777, modifiedAt: formatFileTime(status.mtimeNs) };
    if (status.isDirectory()) {
      await tree.add({ ...facts, type: 'directory' });
      await visit(`${path}/`);
    } else if (status.isSymbolicLink()) {
      const target = readlinkSync(local, 'buffer');
      if (!isUtf8(target)) return 'bad_name';
      await tree.add({ ...facts, type: 'link', target: target.toString() });
    } else if (status.isFile()) {
      const bytes = Number(status.size);
      checkBlobSize(bytes);
      await tree.addFile(
        bytes,
        () => read(local, bytes),
        () => facts,
      );
      files++;
    } else return 'special';
    return undefined;
  }

  return withFileErrors('read', async () => {
    if (!statSync(directory).isDirectory())
      throw new ExecfleetError('not_a_directory', `${quote(directory)} is not a directory`);
    await visit('');
    return { ...(await tree.end()), files, skipped: Object.fromEntries(skipped) };
  });
}

function read(local: string, bytes: number): Bytes {
  const fd = openSync(local, SAFE_FLAGS);
  if (bytes > PACKED_FILE_BYTES) return createReadStream('', { fd, highWaterMark: PIECE_BYTES });
  try {
    return [readFileSync(fd)];
  } finally {
    closeSync(fd);
  }
}
