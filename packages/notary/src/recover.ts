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
import { ExecfleetError, isExecfleetError, messageOf } from '@execfleet/protocol';
import type { AuditStreamState, Store } from '@execfleet/store';
import type { Logger } from 'pino';
import { parseEntry, stageNewEvents } from './check-stream.ts';
import type { ArchiveStore, StoreIndex } from './copy/archive-store.ts';

export interface RecoveryOptions {
  store: Store;
  writer: ArchiveWriter;
  /** The notary's own, and its former ones. */
  keys: KeyObject[];
  archiveStore: ArchiveStore | undefined;
  directory: string;
  log: Logger;
}

/** Catches up from the archive's copy, and then from Redis. Throws if the archive is not safe to append to. */
export async function recover(options: RecoveryOptions, stream: AuditStreamState): Promise<void> {
  const { store, writer, keys, directory } = options;
  const published = signedByOneOf(keys, stream.checkpoint);
  if (stream.checkpoint !== null && !published && writer.size === 0) {
    throw refusal(
      `this namespace has been sealed by another notary than the one in ${directory}; use that one's directory, or give its public key with --former-keys`,
    );
  }
  const former = [readUnverifiedCheckpoint(writer.state.checkpoint), published].find(
    (each) => each && each.origin !== writer.origin,
  );
  await catchUpFromCopy(options, stream);
  if (published && published.size > writer.size) await catchUpFromRedis(options, stream, published);
  if (former) await store.auditEvent('audit.key_changed', { from: former.origin, to: writer.origin });
}

async function catchUpFromCopy(options: RecoveryOptions, { trimmed }: AuditStreamState): Promise<void> {
  const { writer, keys, archiveStore, log } = options;
  if (!archiveStore) return;
  const copy = await readSignedIndex(archiveStore, keys).catch((error: unknown) => {
    // The store's faults must not stop a notary that can do without it.
    if (writer.size === 0 || writer.size < trimmed) throw error;
    log.warn({ reason: messageOf(error) }, 'could not compare the archive with its copy');
  });
  if (!copy) return;
  const { index, size, root } = copy;
  if (size <= writer.size || size < trimmed || (writer.size > 0 && writer.size < index.start.through)) return;

  log.warn({ from: writer.size, to: size }, 'restoring the archive from its copy');
  await stageCopy(archiveStore, index, writer, size);
  if (!writer.root.equals(root)) throw archiveStore.unusable('does not continue this archive as it was signed');
  await writer.seal();
}

async function readSignedIndex(store: ArchiveStore, keys: KeyObject[]) {
  const index = await store.readIndex();
  if (!index) return undefined;
  const checkpoint = signedByOneOf(keys, index.checkpoint);
  if (!checkpoint) throw store.unusable("was not signed with this notary's key, or with one of --former-keys");
  return { index, ...checkpoint };
}

async function stageCopy(store: ArchiveStore, index: StoreIndex, writer: ArchiveWriter, size: number): Promise<void> {
  for (let first = index.firstPart; first <= size; ) {
    const entries = await store.readPart(first);
    first += entries.length;
    const wanted = entries.filter(({ seq }) => seq > Math.max(writer.size, index.start.through) && seq <= size);
    if (writer.size === 0 && wanted[0]) writer.skipTo(index.start, justBefore(wanted[0].time));
    await writer.stage(wanted);
  }
  if (writer.size === 0) writer.skipTo(index.start, Date.now());
}

/** Goes to exactly the published checkpoint. Events that Redis has trimmed and nobody else has are a break. */
async function catchUpFromRedis(
  { store, writer, directory }: RecoveryOptions,
  stream: AuditStreamState,
  published: Checkpoint,
): Promise<void> {
  const lost = writer.size === 0 && stream.trimmed > 0 ? startIn(stream) : undefined;
  if (lost) {
    const [next] = await store.readRaw('audit', String(lost.through + 1), 1);
    writer.skipTo(lost, justBefore(parseEntry(next, lost.through + 1)?.time ?? ''));
  }
  const problem = await stageNewEvents(store, writer, Math.min(published.size, stream.last), Infinity, stream.trimmed);
  if (problem || !writer.root.equals(published.root)) {
    const otherwise = writer.state.size > 0 ? ', or keep this one elsewhere and start with an empty archive' : '';
    throw refusal(
      `the archive in ${directory} ends at event ${writer.state.size}, but its key has signed ${published.size}; restore a later copy${otherwise}`,
    );
  }
  const loss = `the notary's archive has been lost, and with it the first ${lost?.through} events`;
  await writer.seal(lost && { id: randomUUID(), problem: loss, isLoss: true });
}

function justBefore(time: string): number {
  return Math.max(Date.parse(time) - 1, 0) || 0;
}

function startIn({ start, trimmed }: AuditStreamState): LogStart | undefined {
  try {
    const parsed = logStartSchema.parse(JSON.parse(start ?? ''));
    return parsed.through === trimmed ? parsed : undefined;
  } catch {
    return undefined;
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
