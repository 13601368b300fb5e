import { createHash } from 'node:crypto';
import {
  BLOB_BOUNDS,
  digestIn,
  ExecfleetError,
  formatBytes,
  formatFileTime,
  isExecfleetError,
  isLiteral,
  type JobError,
  quote,
  type SkipReason,
  type StoredFile,
  startGlobs,
  TRANSFER_BOUNDS,
} from '@execfleet/protocol';
import type { SecretMasks } from '../../output/secret-masks.ts';
import type { BlobOutput, CollectedFiles } from '../../sandbox.ts';
import type { FileInfo, FileTransfer } from '../file-transfer.ts';
import { MaskedFile } from './masked-file.ts';
import { type Match, search } from './search.ts';

/** What is needed to collect files from one sandbox. */
export interface TransferContext {
  transfer: FileTransfer;
  masks: SecretMasks;
  /** Receives the bytes of all the files, concatenated. */
  keep(piece: Buffer): Promise<void>;
  /** In place of `keep`. */
  toBlobs?: BlobOutput;
}

/** Collects the files that match. If they pass the size limit, the result has those that fit, and an error. */
export async function collect(
  context: TransferContext,
  patterns: string[],
): Promise<CollectedFiles & { error: JobError | null }> {
  const { transfer, masks } = context;
  const matches = await search(transfer, { under: '.', globs: startGlobs(patterns), recursive: true, masks });
  const missing = patterns.filter(
    (path) => path !== '.' && isLiteral(path) && !matches.some((each) => each.path === path),
  );
  const collected = await collectMatches(context, matches, missing);
  const [excess] = Object.entries(collected.skippedFiles ?? {}).find(([, reason]) => reason === 'too_large') ?? [];
  return { ...collected, error: excess === undefined ? null : transferTooLarge(context, excess).toJSON() };
}

export async function collectMatches(
  context: TransferContext,
  matches: Match[],
  missing: string[] = [],
): Promise<CollectedFiles> {
  const files: [string, StoredFile][] = [];
  const skipped = missing.map((path): [string, SkipReason] => [path, 'missing']);
  let room = roomIn(context);
  for (const match of matches) {
    const { path, type, bytes, fault } = match;
    if (type === 'directory' && !fault) continue;
    const obstacle = fault ?? (type === 'link' ? 'link' : type === 'other' ? 'special' : undefined);
    const reason =
      obstacle ??
      (bytes > Math.min(room, BLOB_BOUNDS.blobBytes) ? 'too_large' : await tryToOpen(context.transfer, path));
    if (reason) skipped.push([path, reason]);
    else {
      files.push([path, await readOpenFile(context, match)]);
      room -= bytes;
    }
  }
  return { files: Object.fromEntries(files), ...(skipped.length > 0 && { skippedFiles: Object.fromEntries(skipped) }) };
}

export async function readOpenFile(context: TransferContext, found: FileInfo & { path: string }): Promise<StoredFile> {
  const file = new MaskedFile(context.transfer, context.masks, found);
  const content = await (context.toBlobs ? storeAsBlob(file, context.toBlobs) : passOn(file, context.keep));
  return {
    ...content,
    ...(found.executable && { executable: true }),
    modifiedAt: formatFileTime(found.modifiedNs),
    ...(file.hasMasked && { masked: true }),
  };
}

/** How much one job may bring back. */
export function roomIn({ toBlobs }: TransferContext): number {
  return toBlobs?.maxBytes ?? TRANSFER_BOUNDS.bytes;
}

export function transferTooLarge(context: TransferContext, path: string): ExecfleetError {
  const limit = context.toBlobs
    ? `${context.toBlobs.limit}, or in the ${formatBytes(BLOB_BOUNDS.blobBytes)} that one blob may have`
    : `the ${formatBytes(TRANSFER_BOUNDS.bytes)} that one job may bring back`;
  return new ExecfleetError('too_large', `${quote(path)} does not fit in ${limit}`, { path, tooLarge: true });
}

async function storeAsBlob(file: MaskedFile, { writer }: BlobOutput): Promise<StoredFile> {
  const { ref, bytes } = await writer.addFrom(() => file.read());
  return { bytes, sha256: digestIn(ref), blob: ref };
}

async function passOn(file: MaskedFile, keep: TransferContext['keep']): Promise<StoredFile> {
  const hash = createHash('sha256');
  let bytes = 0;
  for await (const piece of file.read()) {
    bytes += piece.length;
    hash.update(piece);
    await keep(piece);
  }
  return { bytes, sha256: hash.digest('hex') };
}

export async function tryToOpen(transfer: FileTransfer, path: string): Promise<SkipReason | undefined> {
  try {
    return (await transfer.open(path)).type === 'file' ? undefined : 'unreadable';
  } catch (error) {
    if (isExecfleetError(error, 'unreadable', 'not_found', 'not_a_directory')) return 'unreadable';
    throw error;
  }
}
