// Before a notary signs anything, its archive must have all that has been signed, or the log would fork.
import { type KeyObject, randomUUID } from 'node:crypto';
import {
  type ArchiveWriter,
  type Checkpoint,
  type LogStart,
  logStartSchema,
  openCheckpoint,
  readUnverifiedCheckpoint,
  removalIn,
} from '@execfleet/audit';
import { ExecfleetError, isExecfleetError } from '@execfleet/protocol';
import type { AuditStreamState, Store } from '@execfleet/store';
import type { Logger } from 'pino';
import { parseEntry, stageNewEvents } from './check-stream.ts';
import { type ArchiveStore, PART_EVENTS, partOf, type StoreIndex } from './copy/archive-store.ts';

const START_EMPTY = 'keep this one elsewhere and start with an empty archive';

export interface RecoveryOptions {
  store: Store;
  writer: ArchiveWriter;
  /** The notary's own, and its former ones. */
  keys: KeyObject[];
  archiveStore: ArchiveStore | undefined;
  directory: string;
  log: Logger;
}

interface Copy extends Checkpoint {
  store: ArchiveStore;
  index: StoreIndex;
}

/** Catches up from Redis, or else from the archive's copy and then Redis. Throws if the archive is not safe to append to. */
export async function recover(options: RecoveryOptions, stream: AuditStreamState): Promise<void> {
  const { store, writer, keys, archiveStore } = options;
  const published = signedByOneOf(keys, stream.checkpoint);
  if (stream.checkpoint !== null && !published && (writer.size === 0 || isSignedFurther(options, stream.checkpoint))) {
    throw refusal(
      `this namespace has been sealed by another notary than the one in ${options.directory}; use that one's directory or key, or give its public key with --former-keys`,
    );
  }
  const origins = [readUnverifiedCheckpoint(writer.state.checkpoint).origin, published?.origin];
  const copy = archiveStore && (await readCopy(archiveStore, keys));

  const isRedisEnough = published && published.size >= (copy?.size ?? 0) && (await catchUp(options, stream, published));
  if (!isRedisEnough) {
    // It must reach the events in Redis, unless it has all that was signed.
    if (copy && copy.size > writer.size && copy.size >= Math.min(stream.trimmed, published?.size ?? 0)) {
      await restore(options, copy);
      origins.push(copy.origin);
    }
    if (published && !(await catchUp(options, stream, published)))
      await skipWhatIsLost(options, stream, published, copy);
  }
  copy?.store.checkHistory(copy, writer);
  const former = origins.find((origin) => origin && origin !== writer.origin);
  if (former) await store.auditEvent('audit.key_changed', { from: former, to: writer.origin });
}

/** Whether a notary with one of these keys, or one that says it has another, has signed more than this archive has. */
export function isSignedFurther({ writer, keys }: RecoveryOptions, note: string | null): boolean {
  const said = unlessInvalid(() => readUnverifiedCheckpoint(note ?? ''));
  if (!said || said.size <= writer.state.size) return false;
  return said.origin !== writer.origin || signedByOneOf(keys, note) !== undefined;
}

async function readCopy(store: ArchiveStore, keys: KeyObject[]): Promise<Copy | undefined> {
  const index = await store.readIndex();
  if (!index) return undefined;
  const checkpoint = signedByOneOf(keys, index.checkpoint);
  if (!checkpoint) throw store.unusable("was not signed with this notary's key, or with one of --former-keys");
  return { ...checkpoint, store, index };
}

async function restore({ writer, directory, log }: RecoveryOptions, { store, index, size, root }: Copy): Promise<void> {
  const { start } = index;
  if (writer.size > 0 && writer.size < start.through)
    throw refusal(`the archive in ${directory} ends at event ${writer.size}, before its copy begins; ${START_EMPTY}`);
  log.warn({ from: writer.size, to: size }, 'restoring the archive from its copy');
  // The index's start is not signed, so an event must bear it out.
  let isStartRecorded = writer.size > 0 || start.through === 0;
  for (let first = Math.max(writer.size, start.through) + 1; first <= size; first = writer.size + 1) {
    for await (const entries of store.readEvents(index, first, Math.min(partOf(first) + PART_EVENTS - 1, size))) {
      if (writer.size === 0) writer.skipTo(start, justBefore(entries[0]?.time));
      isStartRecorded ||= entries.some(({ json }) => (removalIn(json)?.through ?? 0) >= start.through);
      await writer.stage(entries);
    }
  }
  if (!isStartRecorded)
    throw store.unusable(`lacks the first ${start.through} events, and any record of their removal`);
  if (!writer.root.equals(root)) throw store.unusable('does not continue this archive as it was signed');
  await writer.seal();
}

/** Goes to exactly the published checkpoint, with the events in Redis. Resolves to false if they do not lead there. */
async function catchUp(
  { store, writer }: RecoveryOptions,
  { last, trimmed }: AuditStreamState,
  { size, root }: Checkpoint,
  loss?: string,
): Promise<boolean> {
  if (size <= writer.state.size) return true;
  const isFlawed =
    writer.size < size && (await stageNewEvents(store, writer, Math.min(size, last), { trimmed }).catch(unlessRefused));
  const isThere = !isFlawed && writer.root.equals(root);
  if (isThere) await writer.seal(loss === undefined ? undefined : { id: randomUUID(), problem: loss, isLoss: true });
  else await writer.dropStaged();
  return isThere;
}

/** Redis refuses to read a stream that has been replaced by a key of another type. */
function unlessRefused(error: unknown): true {
  if (isExecfleetError(error) && error.details.lasting) return true;
  throw error;
}

/** An empty archive may skip what Redis has trimmed, or else all that was signed. That is a break. */
async function skipWhatIsLost(
  options: RecoveryOptions,
  stream: AuditStreamState,
  published: Checkpoint,
  copy: Copy | undefined,
): Promise<void> {
  const { store, writer, directory, archiveStore } = options;
  // A volume that is not mounted looks like a new store.
  if (archiveStore && !copy) throw archiveStore.unusable('is missing, and the archive lacks events');
  const isEmpty = writer.size === 0;
  for (const start of isEmpty ? parseStarts(stream.starts) : []) {
    if (start.through === 0 || start.through > published.size) continue;
    const [next] = await store.readRaw('audit', String(start.through + 1), 1).catch(() => []);
    writer.skipTo(start, justBefore(parseEntry(next, start.through + 1)?.time));
    if (await catchUp(options, stream, published, describeLoss(start, copy))) return;
  }
  const otherwise = isEmpty ? '' : `, or ${START_EMPTY}${copy ? ' and --archive-store none' : ''}`;
  throw refusal(
    `the archive in ${directory} ends at event ${writer.size}, but its key has signed ${published.size}; restore a later backup${otherwise}`,
  );
}

function describeLoss({ through }: LogStart, copy: Copy | undefined): string {
  const kept =
    copy &&
    `, of which ${copy.index.start.through + 1} to ${copy.size} stay in the store's files archive-${copy.index.began}-*`;
  return `the notary's archive has been lost, and with it the first ${through} events${kept ?? ''}`;
}

function justBefore(time = new Date().toISOString()): number {
  return Math.max(Date.parse(time) - 1, 0) || 0;
}

function parseStarts(text: string | null): LogStart[] {
  try {
    return logStartSchema
      .array()
      .max(2)
      .parse(JSON.parse(text ?? ''));
  } catch {
    return [];
  }
}

function signedByOneOf(keys: KeyObject[], note: string | null): Checkpoint | undefined {
  return unlessInvalid(() => openCheckpoint(note ?? '', keys));
}

function unlessInvalid(read: () => Checkpoint): Checkpoint | undefined {
  try {
    return read();
  } catch (error) {
    if (!isExecfleetError(error)) throw error;
    return undefined;
  }
}

export function refusal(message: string): ExecfleetError {
  return new ExecfleetError('unavailable', message);
}
