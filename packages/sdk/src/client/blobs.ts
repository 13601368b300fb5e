import { createReadStream } from 'node:fs';
import { lstat, mkdir, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname } from 'node:path';
import {
  BlobWriter,
  type Bytes,
  checkBlobSize,
  openTree,
  PIECE_BYTES,
  type Progress,
  type PutDirectory,
  putDirectory,
  readWhole,
  replaceEntry,
  Spool,
  saveTree,
  setMode,
  withFileErrors,
  wrongFileType,
} from '@execfleet/blobs';
import {
  blobRefSchema,
  ExecfleetError,
  formatBytes,
  GIB,
  isPlainObject,
  noSuchBlob,
  parseOrThrow,
  quote,
} from '@execfleet/protocol';
import { type Defer, withCleanUp } from '@execfleet/runtime';
import type { BlobAccess } from '../transport/transport.ts';
import {
  localPathSchema,
  putTreeOptionsSchema,
  readOptions,
  runOptionsSchema,
  transferOptionsSchema,
} from './call-options.ts';
import type { BlobReference, Blobs, SubmitOptions, TransferOptions } from './client.ts';
import type { Transfer } from './local-files.ts';

const MAX_BUFFER_BYTES = GIB;

export type OpenBlobs = (options: SubmitOptions) => Promise<BlobAccess>;

export function blobsOn(open: OpenBlobs): Blobs {
  async function* stream(reference: BlobReference, options?: TransferOptions): AsyncGenerator<Buffer, void> {
    const { onProgress, ...call } = readOptions(transferOptionsSchema, options);
    const ref = readRef(reference);
    yield* withProgress(await open(call), onProgress).read(ref);
  }

  async function get(reference: BlobReference, options?: TransferOptions): Promise<Buffer>;
  async function get(reference: BlobReference, localFile: string, options?: TransferOptions): Promise<void>;
  async function get(
    reference: BlobReference,
    second?: string | TransferOptions,
    third?: TransferOptions,
  ): Promise<unknown> {
    if (typeof second === 'string') return saveBlob(stream(reference, third), second);
    const { onProgress, ...call } = readOptions(transferOptionsSchema, second);
    const ref = readRef(reference);
    return readWhole(withProgress(await open(call), onProgress), ref, (bytes) => {
      if (bytes <= MAX_BUFFER_BYTES) return;
      const message = `the blob has ${formatBytes(bytes)}, which is too much for one buffer; save it to a file, or stream it`;
      throw new ExecfleetError('too_large', message, { tooLarge: true });
    });
  }

  return {
    get,
    stream,
    async put(source, options) {
      const { onProgress, ...call } = readOptions(transferOptionsSchema, options);
      const writer = new BlobWriter(await open(call), 'own', abortable(call.signal, onProgress));
      const blob = await withFileErrors('read', () => putContent(writer, source));
      await writer.flush();
      return { blob };
    },
    async putTree(localDirectory, options) {
      const { onSkip, onProgress, ...call } = readOptions(putTreeOptionsSchema, options);
      const blobs = await open(call);
      return withCleanUp(async (defer) => {
        const { tree, skipped } = await putLocalTree(blobs, readLocal(localDirectory), { ...call, onProgress }, defer);
        await blobs.missing([tree], 'own');
        for (const [path, reason] of Object.entries(skipped)) onSkip?.(path, reason);
        return { tree };
      });
    },
    async getTree(reference, localDirectory, options) {
      const { onProgress, ...call } = readOptions(transferOptionsSchema, options);
      const [ref, directory, blobs] = [readRef(reference), readLocal(localDirectory), await open(call)];
      if (!(await blobs.isTree(ref))) throw noSuchBlob({ ref, isTree: true });
      return saveLocalTree(blobs, ref, directory, onProgress);
    },
    isTree: async (reference, options) =>
      (await open(readOptions(runOptionsSchema, options))).isTree(readRef(reference)),
    delete: async (reference, options) =>
      (await open(readOptions(runOptionsSchema, options))).delete(readRef(reference)),
    usage: async (options) => (await open(readOptions(runOptionsSchema, options))).usage(),
  };
}

/** Unless something else holds the tree by then, it goes with the step that is given to `defer`. */
export function putLocalTree(
  blobs: BlobAccess,
  directory: string,
  { signal, onProgress }: TransferOptions,
  defer: Defer,
): Promise<PutDirectory> {
  const writer = new BlobWriter(blobs, 'part', abortable(signal, onProgress));
  defer(() => writer.release());
  return putDirectory(writer, directory);
}

export async function saveLocalTree(
  blobs: BlobAccess,
  ref: string,
  directory: string,
  onProgress: TransferOptions['onProgress'],
): Promise<Transfer> {
  const tree = await openTree(blobs, ref);
  const saved = await withFileErrors('write', () =>
    saveTree(withProgress(blobs, onProgress, tree.bytes), tree, directory),
  );
  return { ...saved, skipped: {} };
}

export function readRef(reference: unknown): string {
  const written = isPlainObject(reference) ? (reference.blob ?? reference.tree ?? reference.id) : reference;
  return parseOrThrow(blobRefSchema, written, 'the reference');
}

export function readLocal(path: unknown): string {
  return parseOrThrow(localPathSchema, path, 'the local path');
}

async function putContent(writer: BlobWriter, source: Parameters<Blobs['put']>[0]): Promise<string> {
  if (source instanceof Uint8Array) return writer.add(Buffer.from(source.buffer, source.byteOffset, source.length));
  if (typeof source !== 'string') return putStream(writer, source);
  const status = await stat(readLocal(source));
  if (status.isDirectory()) throw new ExecfleetError('is_directory', `${quote(source)} is a directory; use putTree`);
  const read = (): Bytes => createReadStream(source, { highWaterMark: PIECE_BYTES });
  if (!status.isFile()) return putStream(writer, read());
  checkBlobSize(status.size);
  return (await writer.addFrom(read)).ref;
}

/** A stream can be read only once, and the digest must be known before the bytes are sent. */
async function putStream(
  writer: BlobWriter,
  source: AsyncIterable<Uint8Array | string> | Iterable<Buffer>,
): Promise<string> {
  if (!(Symbol.asyncIterator in Object(source)))
    throw new ExecfleetError('invalid_args', "a blob's source must be a file's path, bytes, or a stream");
  const spool = new Spool(tmpdir());
  try {
    for await (const piece of source) {
      checkBlobSize(spool.bytes + piece.length);
      spool.write(Buffer.from(piece));
    }
    return (await writer.addFrom(() => spool.read())).ref;
  } finally {
    spool.close();
  }
}

/** The file appears only once all of it has been verified. One that it replaces keeps its mode. */
function saveBlob(pieces: Bytes, local: string): Promise<void> {
  return withFileErrors('write', async () => {
    const old = await lstat(readLocal(local)).catch(() => undefined);
    if (old && !old.isFile()) throw wrongFileType(local, 'a regular file');
    await mkdir(dirname(local), { recursive: true });
    await replaceEntry(local, async (fresh) => {
      await writeFile(fresh, pieces, { flag: 'wx' });
      if (old) setMode(fresh, old.mode & 0o777);
    });
  });
}

/** Reading a large file to find its digest asks nothing of the transport, so the signal is looked at here too. */
function abortable(
  signal: AbortSignal | undefined,
  onProgress: TransferOptions['onProgress'],
): (progress: Progress) => void {
  return (progress) => {
    signal?.throwIfAborted();
    onProgress?.(progress);
  };
}

function withProgress(
  blobs: BlobAccess,
  onProgress: TransferOptions['onProgress'],
  total?: number,
): Pick<BlobAccess, 'read'> {
  const progress = { bytes: total ?? 0, transferredBytes: 0 };
  return {
    async *read(ref, onSize) {
      const noteSize = (bytes: number): void => {
        progress.bytes = total ?? bytes;
        onSize?.(bytes);
      };
      for await (const piece of blobs.read(ref, noteSize)) {
        progress.transferredBytes = Math.min(progress.transferredBytes + piece.length, progress.bytes);
        onProgress?.({ ...progress });
        yield piece;
      }
    },
  };
}
