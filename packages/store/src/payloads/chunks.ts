// The bytes of a job's inputs and collected files, which lie beside its record in numbered chunks.
import { createHash } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import {
  bytesOf,
  CHUNK_BYTES,
  type CollectedFile,
  ExecfleetError,
  formatBytes,
  hasAllContents,
  inTransferOrder,
  isExecfleetError,
  type Result,
  type StoredFile,
  type StoredResult,
  withFilesEvicted,
} from '@execfleet/protocol';
import { chunkReader } from '@execfleet/runtime';
import type { StoreContext } from '../context.ts';
import type { Attempt } from '../jobs/attempts.ts';
import type { Connection } from '../redis/connection.ts';
import { readOffloaded } from './offload.ts';

/** The pauses between tries while another of the subject's jobs is sending large files. */
const WAIT = { firstMs: 10, longestMs: 200 };

type Kind = 'input' | 'files';

export type FilesReader = (path: string, file: StoredFile) => AsyncGenerator<Buffer, void>;

export interface ChunkWriter {
  write(piece: Buffer): Promise<void>;
  end(): Promise<void>;
}

/** Stops early if the reservation has expired. The next call of admit.lua then asks for the inputs again. */
export async function uploadInputs(
  connection: Connection,
  id: string,
  contents: readonly Buffer[],
  bytes: number,
): Promise<void> {
  let isWanted = true;
  const writer = chunkWriter(async (number, chunk) => {
    if (isWanted) isWanted = await storeChunk(connection, 'input', id, bytes, number, chunk);
  });
  for (const piece of contents) await writer.write(piece);
  await writer.end();
}

/** Frees the room at once. Redis would do so by itself a minute later. */
export async function abandonInputs({ script, client }: Connection, id: string, bytes: number): Promise<void> {
  if (client.status === 'ready') await script('chunk', 'input', id, bytes, -1, '').catch(() => {});
}

export function filesWriter(connection: Connection, { jobId, attemptId }: Attempt): ChunkWriter {
  return chunkWriter(async (number, chunk) => {
    if (await storeChunk(connection, 'files', jobId, attemptId, number, chunk)) return;
    throw new ExecfleetError('unavailable', 'the job has ended already');
  });
}

export async function* readChunks(context: StoreContext, kind: Kind, id: string): AsyncGenerator<Buffer, void> {
  const field = (name: string) => context.call((client) => client.hgetBuffer(`${context.prefix}${kind}:${id}`, name));
  for (let number = 0; ; number++) {
    const chunk = await field(String(number));
    const offloaded = !chunk && number === 0 && kind === 'files' && (await field('blob'));
    if (offloaded) yield* readOffloaded(context, offloaded.toString());
    if (!chunk?.length) return;
    yield chunk;
  }
}

/**
 * Reads a result's files, which must be asked for in transfer order. A file's pieces are known to be right only once
 * they have ended without `not_verified`, or `evicted` if they have gone meanwhile.
 */
export function filesReader(context: StoreContext, { id, files }: Pick<StoredResult, 'id' | 'files'>): FilesReader {
  const chunks = readChunks(context, 'files', id);
  const read = chunkReader(chunks);
  let unread = bytesOf({ files });
  return async function* (path, file) {
    const hash = createHash('sha256');
    let [left, isRead] = [file.bytes, false];
    try {
      for await (const piece of read(file.bytes)) {
        hash.update(piece);
        left -= piece.length;
        yield piece;
      }
      if (left > 0) throw new ExecfleetError('evicted', `the files of job ${id} have been dropped`, { path });
      if (hash.digest('hex') !== file.sha256)
        throw new ExecfleetError('not_verified', `a file of job ${id} has been changed since it was stored`, { path });
      unread -= file.bytes;
      isRead = true;
    } finally {
      // The blob store has a file or a connection open.
      if (!isRead || unread === 0) await chunks.return();
    }
  };
}

/** Puts each collected file's bytes into its result. */
export async function withContents(context: StoreContext, result: StoredResult): Promise<Result> {
  if (hasAllContents(result)) return result;
  const read = filesReader(context, result);
  const files: [string, CollectedFile][] = [];
  try {
    for (const [path, file] of inTransferOrder(result.files)) {
      const pieces: Buffer[] = [];
      for await (const piece of read(path, file)) pieces.push(piece);
      files.push([path, { base64: Buffer.concat(pieces).toString('base64'), ...file }]);
    }
  } catch (error) {
    if (isExecfleetError(error, 'evicted')) return withFilesEvicted(result);
    throw error;
  }
  return { ...result, files: Object.fromEntries(files) };
}

export function resultTooLarge(what: string, bound: unknown): ExecfleetError {
  const message = `the job's ${what} are more than the ${formatBytes(Number(bound))} that a result may take; keep less, or raise queue.max_result_bytes in the policy`;
  return new ExecfleetError('too_large', message, { tooLarge: true });
}

async function storeChunk(
  { script }: Connection,
  kind: Kind,
  id: string,
  claim: string | number,
  number: number,
  chunk: Buffer,
): Promise<boolean> {
  let reply = await script('chunk', kind, id, claim, number, chunk);
  for (let pauseMs = WAIT.firstMs; reply === 'wait'; pauseMs = Math.min(2 * pauseMs, WAIT.longestMs)) {
    await delay(pauseMs);
    reply = await script('chunk', kind, id, claim, number, chunk);
  }
  if (Array.isArray(reply)) throw resultTooLarge('files', reply[1]);
  if (reply !== 'full') return reply === 'stored';
  throw new ExecfleetError('queue_full', "Redis is too near its maxmemory to take the job's files; raise maxmemory");
}

/** Every chunk but the last is full. */
function chunkWriter(store: (number: number, chunk: Buffer) => Promise<void>): ChunkWriter {
  const pieces: Buffer[] = [];
  let [length, number] = [0, 0];
  async function flush(): Promise<void> {
    if (length === 0) return;
    length = 0;
    await store(number++, Buffer.concat(pieces.splice(0)));
  }
  return {
    async write(whole) {
      for (let rest = whole; rest.length > 0; ) {
        const piece = rest.subarray(0, CHUNK_BYTES - length);
        pieces.push(piece);
        length += piece.length;
        rest = rest.subarray(piece.length);
        if (length === CHUNK_BYTES) await flush();
      }
    },
    end: flush,
  };
}
