// Large inline inputs and collected files go through the blob store if there is one, and else through Redis.
import { randomBytes } from 'node:crypto';
import { type BlobBackend, BlobWriter, openDirectory, type Spool } from '@execfleet/blobs';
import {
  blobRefSchema,
  type Content,
  contentsOf,
  ExecfleetError,
  inputBytesOf,
  isExecfleetError,
  type Job,
  KIB,
  refOf,
} from '@execfleet/protocol';
import { z } from 'zod';
import { readUsage } from '../blobs/lifetime.ts';
import { blobsOf, check, findBlobs, keyOf, readVerified } from '../blobs/subject-blobs.ts';
import type { StoreContext } from '../context.ts';
import type { Attempt } from '../jobs/attempts.ts';

/** Below this, a round trip to the store costs more than it saves. */
export const OFFLOADED_TOTAL_BYTES = 256 * KIB;

/** Producers and workers must agree on this, so it is part of the stored format. */
const OFFLOADED_FILE_BYTES = 16 * KIB;

const pointerSchema = z.object({
  ref: blobRefSchema,
  bytes: z.number(),
  key: z.string(),
  store: z.string(),
  directory: z.string().optional(),
});

/** For a job whose record says that its inputs are offloaded. Each such input is the blob of its own digest. */
export function isOffloaded({ bytes }: Content): boolean {
  return bytes >= OFFLOADED_FILE_BYTES;
}

/** Resolves to the blobs that it has stored. With none, every input is to go through Redis. */
export async function offloadInputs(
  context: StoreContext,
  subject: string,
  job: Job,
  contents: readonly Buffer[],
): Promise<string[]> {
  if (!context.backend || inputBytesOf(job) < OFFLOADED_TOTAL_BYTES) return [];
  const large = contentsOf(job).flatMap((content, at) =>
    isOffloaded(content) ? [{ ref: refOf(content.sha256), data: contents[at] ?? Buffer.alloc(0) }] : [],
  );
  const stored = await unlessRefused(async () => {
    if (large.length === 0) return false;
    // The job may go to any worker, and with none there is no telling what the first will have.
    const { workers } = await readUsage(context, subject);
    if (workers.all === 0 || workers.withThisStore < workers.all) return false;
    const writer = new BlobWriter(blobsOf(context, subject), 'inline');
    for (const { ref, data } of large) await writer.add(data, ref);
    await writer.flush();
    return true;
  });
  return stored ? [...new Set(large.map(({ ref }) => ref))] : [];
}

/** Stores the bytes of a job's collected files as one blob. False if they have to go through Redis instead. */
export function offloadFiles(context: StoreContext, attempt: Attempt, subject: string, spool: Spool): Promise<boolean> {
  return unlessRefused(async () => {
    const writer = new BlobWriter(blobsOf(context, subject), 'inline');
    // This makes the blob the result's alone, out of reach of what happens to the subject's own.
    const salt = randomBytes(16);
    const { ref, bytes } = await writer.addFrom(async function* () {
      yield* spool.read();
      yield salt;
    });
    await writer.flush();
    const [blob] = await findBlobs(context, subject, [ref]);
    if (!blob || !context.backend) return false;
    const { id: store, directory } = context.backend;
    const pointer = JSON.stringify({ ref, bytes, key: keyOf(ref, blob.id), store, directory });
    check(await context.replicated('holdOutputs', attempt.jobId, attempt.attemptId, 'result', pointer, ref));
    return true;
  });
}

/** A reader that was not told of the store still finds one that is a directory on its own host. */
export async function* readOffloaded(
  { backend }: Pick<StoreContext, 'backend'>,
  json: string,
): AsyncGenerator<Buffer, void> {
  const { key, store, directory, ...content } = pointerSchema.parse(JSON.parse(json));
  try {
    yield* readVerified(backend?.id === store ? backend : findStore(store, directory), key, content);
  } catch (error) {
    if (!isExecfleetError(error, 'not_verified')) throw error;
    throw new ExecfleetError(
      'not_verified',
      "the result's files have been damaged in the blob store; run the job again",
    );
  }
}

function findStore(id: string, directory: string | undefined): BlobBackend {
  try {
    const found = directory === undefined ? undefined : openDirectory(directory);
    if (found?.id === id) return found;
  } catch {
    // The error below says what to do.
  }
  const message = "the result's files are in the fleet's blob store; set EXECFLEET_BLOB_STORE, or use a gateway";
  throw new ExecfleetError('unavailable', message, { lasting: true });
}

/** A store that is away or full must not fail a job that does not need one. */
function unlessRefused(store: () => Promise<boolean>): Promise<boolean> {
  return store().catch((error: unknown) => (isExecfleetError(error) ? false : Promise.reject(error)));
}
