import { randomUUID } from 'node:crypto';
import { chmodSync, existsSync, fstatSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ExecfleetError, errnoOf, isExecfleetError, messageOf } from '@execfleet/protocol';
import type { Bytes } from '../blobs.ts';
import { PIECE_BYTES } from '../local-files.ts';
import { type BlobBackend, checkedKey } from './backend.ts';

/** The directory's own mode decides who gets in. Its files must be readable by the other users that share it. */
const FILE_MODE = 0o644;

/** Makes an empty store, unless the directory is one already. Any number of processes may try at once. */
export function createDirectoryStore(directory: string): void {
  const file = join(directory, 'store-id');
  if (existsSync(file)) return;
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  const id = randomUUID();
  const draft = `${file}.${id}`;
  try {
    writeFileSync(draft, `${id}\n`, { flush: true });
    chmodSync(draft, FILE_MODE);
    linkSync(draft, file);
  } catch (error) {
    if (errnoOf(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

export function openDirectory(directory: string, { creates = false, checkKey = checkedKey } = {}): BlobBackend {
  function fault(error: unknown): never {
    if (isExecfleetError(error) || !errnoOf(error)) throw error;
    const reason = ['ENOSPC', 'EDQUOT'].includes(errnoOf(error) ?? '') ? 'its disk is full' : messageOf(error);
    throw new ExecfleetError('unavailable', `the blob store at ${directory}: ${reason}`, { errno: errnoOf(error) });
  }
  const pathOf = (key: string): string => join(directory, checkKey(key));

  function readId({ creates = false } = {}): string {
    try {
      if (creates) createDirectoryStore(directory);
      return readFileSync(join(directory, 'store-id'), 'utf8').trim();
    } catch (error) {
      return fault(error);
    }
  }

  async function* withFaults(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
    try {
      yield* pieces;
    } catch (error) {
      fault(error);
    }
  }

  async function write(path: string, flags: 'w' | 'wx', source: Bytes): Promise<void> {
    checkPresent();
    const file = await open(path, flags).catch(fault);
    try {
      await file.chmod(FILE_MODE).catch(fault);
      for await (const piece of source) await file.appendFile(piece).catch(fault);
      await file.sync().catch(fault);
    } finally {
      await file.close().catch(fault);
    }
  }

  async function syncNames(): Promise<void> {
    const parent = await open(directory).catch(fault);
    await parent
      .sync()
      .finally(() => parent.close())
      .catch(fault);
  }

  const id = readId({ creates });
  return {
    id,
    label: directory,
    directory,
    async put(key, _, source) {
      await write(pathOf(key), 'wx', source);
      await syncNames();
    },
    async replace(key, source) {
      const draft = `${pathOf(key)}.draft`;
      await write(draft, 'w', source());
      await rename(draft, pathOf(key)).catch(fault);
      await syncNames();
    },
    async get(key) {
      try {
        const file = await open(pathOf(key));
        // Without an end, even the smallest blob would take two whole pieces of memory to read.
        const end = Math.max(fstatSync(file.fd).size - 1, 0);
        return withFaults(file.createReadStream({ highWaterMark: PIECE_BYTES, end }));
      } catch (error) {
        if (errnoOf(error) !== 'ENOENT') return fault(error);
        // A store whose disk is not mounted is away, and its blobs are not lost.
        return void checkPresent();
      }
    },
    async delete(key) {
      checkPresent();
      await rm(pathOf(key), { force: true }).catch(fault);
      await syncNames();
      // Again, since in a store that has just gone every key seems to be deleted.
      checkPresent();
    },
  };

  /** A process that starts while the store is away makes an empty one in its place, which has another id. */
  function checkPresent(): void {
    if (!existsSync(join(directory, 'store-id')) || readId() !== id)
      throw new ExecfleetError('unavailable', `the blob store at ${directory} has gone`);
  }
}
