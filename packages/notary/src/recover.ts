// Before a notary signs anything, its archive must have all that has been signed, or the log would fork.
import { type KeyObject, randomUUID } from 'node:crypto';
import {
  type ArchiveWriter,
  type Checkpoint,
  type LogStart,
  logStartSchema,
  openCheckpoint,
  readUnverifiedCheckpoint,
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

/** Catches up from the archive's copy, and then from Redis. Throws if the archive is not safe to append to. */
export async function recover(options: RecoveryOptions, stream: AuditStreamState): Promise<void> {
  const { store, writer, keys, archiveStore, directory } = options;
  const published = signedByOneOf(keys, stream.checkpoint);
  if (stream.checkpoint !== null && !published && writer.size === 0) {
    throw refusal(
      `this namespace has been sealed by another notary than the one in ${directory}; use that one's directory, or give its public key with --former-keys`,
    );
  }
  const former = [readUnverifiedCheckpoint(writer.state.checkpoint), published].find(
    (each) => each && each.origin !== writer.origin,
  );

  const copy = archiveStore && (await readCopy(archiveStore, keys));
  const redisHasAll = writer.size >= stream.trimmed && (published?.size ?? 0) >= (copy?.size ?? 0);
  if (copy && copy.size > writer.size && copy.size >= stream.trimmed && !redisHasAll) await restore(options, copy);
  if (published && published.size > writer.size) await catchUpFromRedis(options, stream, published, copy);
  if (former) await store.auditEvent('audit.key_changed', { from: former.origin, to: writer.origin });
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
  for (let first = Math.max(writer.size, start.through) + 1; first <= size; first = writer.size + 1) {
    const entries = await store.readEvents(index, first, Math.min(partOf(first) + PART_EVENTS - 1, size));
    if (writer.size === 0) writer.skipTo(start, justBefore(entries[0]?.time));
    await writer.stage(entries);
  }
  if (!writer.root.equals(root)) throw store.unusable('does not continue this archive as it was signed');
  await writer.seal();
}

/** Goes to exactly the published checkpoint. An empty archive may skip what Redis lacks, and that is a break. */
async function catchUpFromRedis(
  { store, writer, directory }: RecoveryOptions,
  { starts, last, trimmed }: AuditStreamState,
  published: Checkpoint,
  copy: Copy | undefined,
): Promise<void> {
  const isEmpty = writer.size === 0;
  for (const start of [
    undefined,
    ...(isEmpty ? parseStarts(starts) : []).filter(({ through }) => through > 0 && through <= published.size),
  ]) {
    if (start) {
      const [next] = await store.readRaw('audit', String(start.through + 1), 1).catch(() => []);
      writer.skipTo(start, justBefore(parseEntry(next, start.through + 1)?.time));
    }
    const isThere = writer.size === published.size;
    const problem = !isThere && (await stageNewEvents(store, writer, Math.min(published.size, last), { trimmed }));
    if (!problem && writer.root.equals(published.root))
      return writer.seal(start && { id: randomUUID(), problem: describeLoss(start, copy), isLoss: true });
    await writer.dropStaged();
  }
  const otherwise = isEmpty ? '' : `, or ${START_EMPTY}${copy ? ' and --archive-store none' : ''}`;
  throw refusal(
    `the archive in ${directory} ends at event ${writer.size}, but its key has signed ${published.size}; restore a later copy${otherwise}`,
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
  try {
    return openCheckpoint(note ?? '', keys);
  } catch (error) {
    if (!isExecfleetError(error)) throw error;
    return undefined;
  }
}

export function refusal(message: string): ExecfleetError {
  return new ExecfleetError('unavailable', message);
}
