// Keeps the jobs of one session from mixing their bytes in a file.
import { posix } from 'node:path';
import { type Operation, WORKSPACE } from '@execfleet/protocol';
import { unlessAborted } from '@execfleet/runtime';
import { type FileTransfer, fileError } from '../files/file-transfer.ts';
import type { IncomingFile } from '../files/inputs/overwrite.ts';

/** Nothing says which part is a file's last, so the file that has waited longest for one is forgotten. */
const MAX_FILES_IN_PARTS = 1024;

interface Writer extends Pick<Operation, 'writeId' | 'appendAt'> {
  transfer: FileTransfer;
  /** Ends the wait for a turn. */
  signal: AbortSignal;
}

export class FileWriters {
  /** By file: settles when all that have asked for a turn have had theirs. */
  readonly #turns = new Map<string, Promise<unknown>>();
  /** By file: the write that gave it its last part. The time shows a change that no job's `files` made. */
  readonly #lastParts = new Map<string, { writeId: string; modifiedNs: bigint | undefined }>();

  /** Calls `write` while no other job writes the file. Throws for an append to what another writer has changed. */
  async write(writer: Writer, { path, old }: IncomingFile, write: () => Promise<void>): Promise<void> {
    const { transfer, signal, writeId, appendAt } = writer;
    const key = old?.inode ?? posix.resolve(WORKSPACE, path);
    const timeOfFile = async () => (await transfer.stat(path))?.modifiedNs;
    await this.#inTurn(key, signal, async () => {
      const last = this.#lastParts.get(key);
      if (appendAt && !(last && last.writeId === writeId && last.modifiedNs === (await timeOfFile())))
        throw fileError('write', path, 'ESTALE');
      this.#lastParts.delete(key);
      await write();
      if (writeId !== undefined) this.#lastParts.set(key, { writeId, modifiedNs: await timeOfFile() });
      const [oldest = ''] = this.#lastParts.keys();
      if (this.#lastParts.size > MAX_FILES_IN_PARTS) this.#lastParts.delete(oldest);
    });
  }

  #inTurn(key: string, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    const earlier = this.#turns.get(key);
    const own = earlier ? unlessAborted(earlier, signal).then(work) : work();
    const all: Promise<unknown> = Promise.allSettled([earlier, own]).then(
      () => this.#turns.get(key) === all && this.#turns.delete(key),
    );
    this.#turns.set(key, all);
    return own;
  }
}
