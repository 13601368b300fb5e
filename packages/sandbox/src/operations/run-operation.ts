import { BLOB_BOUNDS, type DirectoryEntry, MIB, type Operation, startGlobs } from '@execfleet/protocol';
import { fileError, hasErrno } from '../files/file-transfer.ts';
import { followLinks } from '../files/follow-links.ts';
import {
  collectMatches,
  readOpenFile,
  roomIn,
  type TransferContext,
  transferTooLarge,
} from '../files/outputs/collect.ts';
import { asEntry, search } from '../files/outputs/search.ts';
import { SkippedFiles } from '../files/outputs/skipped-files.ts';
import { storeTree } from '../files/outputs/store-tree.ts';
import { walk } from '../files/outputs/walk.ts';
import type { BlobOutput, CollectedFiles } from '../sandbox.ts';
import { removePath } from './remove-path.ts';
import { statPaths } from './stat-paths.ts';
import { watchPath } from './watch-path.ts';

/** About how much of a long listing goes in one blob. */
const PAGE_BYTES = MIB;
const ENTRY_BYTES = 100;

type BlobContext = TransferContext & { toBlobs: BlobOutput };

/** Runs a file operation, after its input files have been written. It returns all that was asked for, or throws. */
export async function runOperation(
  context: TransferContext,
  { kind, path = '.', recursive = false, depth = 0 }: Operation,
  writeStdout: (piece: Buffer) => void = () => {},
): Promise<CollectedFiles> {
  if (kind === 'stat') return { files: {}, entries: await statPaths(context, path, depth) };
  if (kind === 'remove') await removePath(context.transfer, path);
  if (kind === 'watch') await watchPath(context, path, recursive, writeStdout);
  if (kind !== 'read' && kind !== 'list' && kind !== 'download') return { files: {} };
  const { transfer, masks, toBlobs } = context;
  if (transfer.reachesAnywhere) transfer.alias(path, await followLinks(transfer, path, 'read'));
  if (kind === 'read') return read(context, path);
  if ((await transfer.open(path)).type !== 'directory') throw fileError('read', path, 'ENOTDIR');
  if (toBlobs && kind === 'list') return listToBlobs({ ...context, toBlobs }, path, recursive);
  if (toBlobs) return downloadToBlobs({ ...context, toBlobs }, path);

  const whole = { under: path, globs: startGlobs(['.']), recursive: recursive || kind === 'download', masks };
  const matches = await search(transfer, whole);
  if (kind === 'list') {
    const closed = matches.filter(({ fault }) => fault);
    return { ...(await collectMatches(context, closed)), entries: matches.map(asEntry) };
  }
  let total = 0;
  for (const match of matches) {
    total += match.bytes;
    if (total > roomIn(context)) throw transferTooLarge(context, match.path);
  }
  const directories = matches.filter((match) => match.type === 'directory' && !match.fault);
  return { ...(await collectMatches(context, matches)), entries: directories.map(asEntry) };
}

async function read(context: TransferContext, path: string): Promise<CollectedFiles> {
  const { transfer } = context;
  const open = async (real: string) => ({ ...(await transfer.open(real)), path: real });
  const found = await open(path).catch(async (error: unknown) =>
    hasErrno(error, 'ELOOP') ? open(await followLinks(transfer, path, 'read')) : Promise.reject(error),
  );
  if (found.type === 'directory') throw fileError('read', path, 'EISDIR');
  if (found.bytes > Math.min(roomIn(context), BLOB_BOUNDS.blobBytes)) throw transferTooLarge(context, path);
  return { files: Object.fromEntries([[path, await readOpenFile(context, found)]]) };
}

async function downloadToBlobs(context: BlobContext, path: string): Promise<CollectedFiles> {
  const skipped = new SkippedFiles();
  const tree = await storeTree(context, path, { onSkip: (each, why) => skipped.add(each, why) });
  const stored = { ...(await tree.end()), storedBytes: context.toBlobs.writer.progress.transferredBytes };
  return { files: {}, stored, ...skipped.forResult() };
}

async function listToBlobs(context: BlobContext, path: string, recursive: boolean): Promise<CollectedFiles> {
  const [skipped, entryBlobs, page] = [new SkippedFiles(), [] as string[], [] as DirectoryEntry[]];
  let pageBytes = 0;
  async function endPage(): Promise<void> {
    entryBlobs.push(await context.toBlobs.writer.add(Buffer.from(JSON.stringify(page.splice(0)))));
    pageBytes = 0;
  }
  for await (const found of walk(context, path, recursive ? Infinity : 1)) {
    if (found.fault) skipped.add(found.path, found.fault);
    page.push(asEntry(found));
    pageBytes += ENTRY_BYTES + found.path.length;
    if (pageBytes > PAGE_BYTES) await endPage();
  }
  if (page.length > 0) await endPage();
  return { files: {}, entryBlobs, ...skipped.forResult() };
}
