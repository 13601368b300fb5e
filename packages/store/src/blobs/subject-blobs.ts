// One subject's blobs: their bytes in the back end, and in Redis the index that says they are there and whose they are.
import { randomBytes } from 'node:crypto';
import {
  type BlobBackend,
  type Bytes,
  checkBlobSize,
  damagedBlob,
  innerTreesOf,
  listingsOf,
  notATree,
  readRoot,
  type SubjectBlobs,
  verified,
} from '@execfleet/blobs';
import {
  BLOB_BOUNDS,
  digestIn,
  ExecfleetError,
  formatBytes,
  isExecfleetError,
  noBlobStore,
  noSuchBlob,
  type Purpose,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { makingRoom } from './cleaner.ts';

const RENEW_EVERY_MS = 30_000;

const NOT_THE_WORKERS = "no worker has this process's blob store; give all of them the same EXECFLEET_BLOB_STORE";

const foundSchema = z.array(
  z
    .tuple([z.string(), z.number(), z.coerce.boolean(), z.coerce.boolean()])
    .transform(([id, bytes, isTree, isDamaged]) => ({ id, bytes, isTree, isDamaged }))
    .nullable(),
);

const replySchema = z.union([
  z.tuple([z.enum(['ok', 'index', 'store', 'expired', 'ended'])]),
  z.tuple([z.literal('quota'), z.number(), z.number()]),
  z.tuple([z.literal('missing'), z.string()]),
]);

export type IndexedBlob = NonNullable<z.infer<typeof foundSchema>[number]>;

function requireBackend({ backend }: StoreContext): BlobBackend {
  if (backend) return backend;
  throw noBlobStore('this process');
}

export function keyOf(ref: string, writeId: string): string {
  return `${digestIn(ref)}.${writeId}`;
}

/** Null for each blob that the subject does not have. With a purpose, the others are kept as if just written. */
export async function findBlobs(
  context: StoreContext,
  subject: string,
  refs: string[],
  purpose?: Purpose,
): Promise<(IndexedBlob | null)[]> {
  const found: (IndexedBlob | null)[] = [];
  for (let at = 0; at < refs.length; at += BLOB_BOUNDS.atOnce) {
    const page = refs.slice(at, at + BLOB_BOUNDS.atOnce);
    const reply = await makingRoom(context, () => context.script('findBlobs', subject, purpose ?? '', ...page));
    if (Array.isArray(reply) && reply[0] === 'index') check(reply);
    found.push(...foundSchema.parse(reply));
  }
  return found;
}

export interface BlobRights {
  /** Only a worker may, since a snapshot can change the programs of an image. */
  takesSnapshots?: boolean;
  /** For a drain, which a subject must not be able to block. */
  ignoresQuota?: boolean;
}

export function blobsOf(context: StoreContext, subject: string, rights: BlobRights = {}): SubjectBlobs {
  const backend = requireBackend(context);
  const blobs: SubjectBlobs = {
    async missing(refs, purpose) {
      const found = await findBlobs(context, subject, refs, purpose);
      return refs.filter((_, at) => found[at]?.isDamaged ?? true);
    },
    write: (ref, bytes, source, purpose) =>
      write(context, backend, { subject, ref, bytes, purpose, ...rights }, source),
    read: (ref, onSize) => read(context, backend, subject, ref, onSize),
    async release(upload) {
      while (await context.script('releaseUpload', subject, upload));
    },
    isTree: async (ref) => (await findBlobs(context, subject, [ref]))[0]?.isTree ?? false,
    async commitTree(ref) {
      if (await blobs.isTree(ref)) return;
      async function link(blob: string, parts: string[]): Promise<void> {
        const fields = [subject, blob, Number(blob === ref), [...new Set(parts)].join(' ')];
        check(await makingRoom(context, () => context.replicated('linkBlob', ...fields)));
      }
      const tree = await readRoot(blobs, ref);
      if (tree.workspace && !rights.takesSnapshots) throw notATree(ref, 'only a worker can make a snapshot');
      for await (const listing of listingsOf(blobs, tree)) {
        const parts = listing.groups.map((group) => group.ref);
        await link(listing.ref, parts);
      }
      await link(ref, [...tree.listings, ...innerTreesOf(tree)]);
    },
  };
  return blobs;
}

/** Throws whatever a script about blobs has refused. */
export function check(answer: unknown): void {
  const reply = replySchema.parse(answer);
  switch (reply[0]) {
    case 'ok':
      return;
    case 'missing':
      throw noSuchBlob({ ref: reply[1] });
    case 'store':
      throw new ExecfleetError('unavailable', NOT_THE_WORKERS, { lasting: true });
    case 'expired':
      throw new ExecfleetError('unavailable', 'the upload was out of touch with Redis for too long; try again');
    case 'ended':
      throw new ExecfleetError('unavailable', 'the job has ended already');
    case 'index':
      throw tooLarge('the subject has too many blobs; delete some, or raise queue.max_bytes in the policy');
    case 'quota':
      throw tooLarge(
        `the subject's blobs take ${formatBytes(reply[2])}, and this one would take them past the quota of ${formatBytes(reply[1])}; delete some, or raise blobs.quota in the policy, or the subject's own blob_quota`,
      );
  }
}

/** The bytes under a key, which must be those of `ref`. */
export async function* readVerified(
  backend: BlobBackend,
  key: string,
  content: { ref: string; bytes: number },
): AsyncGenerator<Buffer, void> {
  const pieces = await backend.get(key);
  if (!pieces) throw damagedBlob(content.ref, `its bytes have gone from ${backend.label}`);
  yield* verified(pieces, content, () => damagedBlob(content.ref));
}

async function* read(
  context: StoreContext,
  backend: BlobBackend,
  subject: string,
  ref: string,
  onSize?: (bytes: number) => void,
): AsyncGenerator<Buffer, void> {
  const [blob] = await findBlobs(context, subject, [ref]);
  if (!blob) throw noSuchBlob({ ref });
  const pieces = () => readVerified(backend, keyOf(ref, blob.id), { ref, bytes: blob.bytes });
  try {
    // A reader that cannot take back what it has passed on, as a gateway cannot, then learns of the damage first.
    if (blob.isDamaged) for await (const _ of pieces());
    onSize?.(blob.bytes);
    yield* pieces();
  } catch (error) {
    if (isExecfleetError(error, 'not_verified'))
      await context.script('writeBlob', 'damaged', subject, ref, blob.id, blob.bytes, '', '').catch(() => {});
    throw error;
  }
}

async function write(
  context: StoreContext,
  backend: BlobBackend,
  {
    subject,
    ref,
    bytes,
    purpose,
    ignoresQuota,
  }: { subject: string; ref: string; bytes: number; purpose: Purpose } & BlobRights,
  source: Bytes,
): Promise<void> {
  const { script, replicated } = context;
  checkBlobSize(bytes);
  const id = randomBytes(8).toString('hex');
  const fields = [subject, ref, id, bytes, purpose, backend.id, Number(ignoresQuota === true)];
  const mismatch = (): Error =>
    new ExecfleetError('invalid_args', `the bytes are not those of ${ref}; did the file change while it was read?`);
  // Replicated, or after a failover nothing would know of the bytes, and remove them.
  const begin = () => replicated('writeBlob', 'begin', ...fields);
  check(await (purpose === 'inline' ? begin() : makingRoom(context, begin)));
  const renewing = setInterval(() => script('writeBlob', 'renew', ...fields).catch(() => {}), RENEW_EVERY_MS);
  try {
    await backend.put(keyOf(ref, id), { ref, bytes }, verified(source, { ref, bytes }, mismatch));
  } catch (error) {
    await script('writeBlob', 'abandon', ...fields).catch(() => {});
    throw error;
  } finally {
    clearInterval(renewing);
  }
  check(await replicated('writeBlob', 'commit', ...fields));
}

function tooLarge(message: string): ExecfleetError {
  return new ExecfleetError('too_large', message, { tooLarge: true });
}
