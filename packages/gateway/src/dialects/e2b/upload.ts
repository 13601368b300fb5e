// Writes the files of one request, with no more than a batch of them in memory.
import { randomUUID } from 'node:crypto';
import { on, setMaxListeners } from 'node:events';
import { posix } from 'node:path';
import { addAbortSignal, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { absolutePath, jobPath } from '@execfleet/dialects/e2b';
import {
  ExecfleetError,
  type FileInput,
  isExecfleetError,
  type JobInput,
  MIB,
  messageOf,
  TRANSFER_BOUNDS,
} from '@execfleet/protocol';
import { Busboy } from '@fastify/busboy';
import type { Share } from '../../limits/budget.ts';
import type { Call } from './rpc.ts';

export const BATCH = { bytes: 2 * MIB, files: 250 };

export type Writer = Pick<Call, 'jobs' | 'sandbox' | 'user'>;

export interface Upload {
  path: string;
  content: AsyncIterable<Buffer>;
}

/** Root's files and the default user's have one owner, so only a sandbox without root can tell the two apart, and refuses. */
export async function write(
  { jobs, sandbox, user }: Writer,
  inputs: Pick<JobInput, 'files' | 'directories' | 'operation'>,
  share?: Share,
): Promise<void> {
  const job = { session: sandbox.session, operation: { kind: 'write' }, ...inputs } as const;
  await jobs.run(user === 'root' ? { ...job, user } : job, share);
}

/** Resolves to E2B's list of what was written. */
export async function writeAll(writer: Writer, uploads: Iterable<Upload> | AsyncIterable<Upload>): Promise<object[]> {
  const written: object[] = [];
  let [files, bytes] = [new Map<string, FileInput>(), 0];
  async function flush(): Promise<void> {
    if (files.size === 0) return;
    const batch = Object.fromEntries(files);
    [files, bytes] = [new Map(), 0];
    await write(writer, { files: batch });
  }

  for await (const { path: given, content } of uploads) {
    if (written.length === TRANSFER_BOUNDS.files)
      throw new ExecfleetError('invalid_args', `one request may write ${TRANSFER_BOUNDS.files} files at most`);
    const [path, pieces] = [absolutePath(given, writer.user), content[Symbol.asyncIterator]()];
    const data = await take(pieces);
    if (data.length < BATCH.bytes) {
      files.set(jobPath(path), { data, force: true });
      bytes += data.length;
      if (bytes >= BATCH.bytes || files.size === BATCH.files) await flush();
    } else {
      await flush();
      await writeInParts(writer, path, data, pieces);
    }
    written.push({ name: posix.basename(path), type: 'file', path });
  }
  await flush();
  return written;
}

/** Less than a batch means that there is no more. */
async function take(pieces: AsyncIterator<Buffer>): Promise<Buffer> {
  const taken: Buffer[] = [];
  for (let bytes = 0; bytes < BATCH.bytes; ) {
    const { done, value } = await pieces.next().catch((error: unknown) => Promise.reject(badBody(error)));
    if (done) break;
    bytes += value.length;
    taken.push(value);
  }
  return Buffer.concat(taken);
}

/** The session refuses a part once anything else has written the file, so the writer that began last wins. */
async function writeInParts(writer: Writer, path: string, first: Buffer, rest: AsyncIterator<Buffer>): Promise<void> {
  const writeId = randomUUID();
  for (let data = first, at = 0; data.length > 0; at += data.length, data = await take(rest)) {
    const operation = { kind: 'write', writeId, ...(at > 0 && { appendAt: at }) } as const;
    await write(writer, { operation, files: { [jobPath(path)]: { data, force: true } } });
  }
}

/** The files of a multipart body, each named by its path. The HTML standard has three characters escaped there. */
export async function* partsOf(body: AsyncIterable<Buffer>, contentType: string): AsyncGenerator<Upload, void> {
  const failed = new AbortController();
  setMaxListeners(0, failed.signal);
  try {
    const parser = new Busboy({ headers: { 'content-type': contentType }, preservePath: true });
    const parts = on(parser, 'file', { close: ['finish'], signal: failed.signal });
    // A file's own stream hears nothing of a body that is cut short.
    parser.on('file', (_, content) => addAbortSignal(failed.signal, content).on('error', () => {}));
    pipeline(Readable.from(body, { objectMode: false }), parser).catch((error: unknown) => failed.abort(error));
    for await (const [, content, path = ''] of parts)
      yield { path: path.replace(/%(22|0A|0D)/g, decodeURIComponent), content };
  } catch (error) {
    throw badBody(error);
  } finally {
    failed.abort();
  }
}

function badBody(thrown: unknown): ExecfleetError {
  const error = thrown instanceof Error && thrown.name === 'AbortError' ? thrown.cause : thrown;
  return isExecfleetError(error)
    ? error
    : new ExecfleetError('invalid_args', `the body is damaged: ${messageOf(error)}`);
}
