// One file of a job's result, wherever its bytes are kept.
import { requireCapability } from '@execfleet/policy';
import {
  CHUNK_BYTES,
  ExecfleetError,
  inTransferOrder,
  noBlobStore,
  quote,
  type StoredResult,
} from '@execfleet/protocol';
import type { Peek, Store } from '@execfleet/store';
import { type Caller, scopeOf } from '../http/auth.ts';
import type { Share } from '../limits/budget.ts';
import type { ByteSource } from './bytes-response.ts';
import { readJobStatus } from './job-status.ts';

export async function openCollectedFile(
  store: Store,
  caller: Caller,
  job: Peek,
  path: string,
  share: Share,
): Promise<ByteSource> {
  const status = await readJobStatus(store, job, share);
  const result = status.state === 'finished' ? status.result : undefined;
  const file = result && Object.hasOwn(result.files, path) ? result.files[path] : undefined;
  if (!result || !file) throw new ExecfleetError('not_found', `the fleet has no file ${quote(path)} of job ${job.id}`);
  share.resize(4 * CHUNK_BYTES);
  const { blob, bytes } = file;
  if (blob === undefined) {
    return (onSize) => {
      onSize(bytes);
      return readInlineFile(store, result, path);
    };
  }
  // A role reads every result, and so the blobs in one.
  if (scopeOf(caller) !== undefined) requireCapability(caller.claims, 'FilesystemRead', 'reading blobs');
  if (!store.backend) throw noBlobStore('the gateway');
  return (onSize) => store.blobs(job.subject).read(blob, onSize);
}

/** A result's files are stored end to end, so those before this one are read and dropped. */
async function* readInlineFile(
  store: Store,
  { id, files }: StoredResult,
  wanted: string,
): AsyncGenerator<Buffer, void> {
  const all = inTransferOrder(files);
  const upToIt = all.slice(0, all.findIndex(([path]) => path === wanted) + 1);
  const read = store.filesReader({ id, files: Object.fromEntries(upToIt) });
  // The last piece is held back until the file's digest has been checked.
  let held: Buffer | undefined;
  for (const [path, file] of upToIt) {
    for await (const piece of read(path, file)) {
      if (held) yield held;
      if (path === wanted) held = piece;
    }
  }
  if (held) yield held;
}
