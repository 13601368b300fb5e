// Stores a directory of a sandbox as a tree.
import { isUtf8 } from 'node:buffer';
import { type TreeEntry, type TreeFile, TreeWriter } from '@execfleet/blobs';
import { BLOB_BOUNDS, formatFileTime, pathIn, type SkipReason } from '@execfleet/protocol';
import type { BlobOutput } from '../../sandbox.ts';
import { type TransferContext, transferTooLarge, tryToOpen } from './collect.ts';
import { MaskedFile } from './masked-file.ts';
import { readAhead } from './read-ahead.ts';
import type { Match } from './search.ts';
import { walk } from './walk.ts';

type Facts = Pick<TreeFile, 'path' | 'mode' | 'modifiedAt' | 'owner' | 'hardLink'>;

export interface TreeRules {
  /** May throw, to refuse the whole tree. */
  onSkip(path: string, reason: SkipReason): void;
  /** Gives the entry for a directory or a special file, where a tree is to keep more about those. */
  describe?(found: Match, facts: Facts): Promise<TreeEntry | undefined>;
  /** What a tree is to keep about every entry, in place of its plain mode. */
  attributes?(found: Match): Partial<Facts>;
}

/** Resolves to a writer that has every entry, for the caller to end. */
export async function storeTree(
  context: TransferContext & { toBlobs: BlobOutput },
  under: string,
  { onSkip, describe, attributes }: TreeRules,
): Promise<TreeWriter> {
  const { transfer, masks, toBlobs } = context;
  const tree = new TreeWriter(toBlobs.writer);
  let room = toBlobs.maxBytes;

  async function addFile(found: Match, facts: Facts, content?: Buffer): Promise<SkipReason | undefined> {
    room -= found.bytes;
    if (room < 0 || found.bytes > BLOB_BOUNDS.blobBytes) throw transferTooLarge(context, found.path);
    const obstacle = content ? undefined : await tryToOpen(transfer, found.path);
    if (obstacle) return obstacle;
    const file = new MaskedFile(transfer, masks, found, content);
    const allFacts = () => ({ ...facts, ...(file.hasMasked && { masked: true as const }) });
    await tree.addFile(found.bytes, () => file.read(), allFacts);
    return undefined;
  }

  async function add(found: Match, content?: Buffer): Promise<SkipReason | undefined> {
    const facts: Facts = {
      path: found.path.slice(pathIn(under, '').length),
      mode: found.mode & 0o777,
      modifiedAt: formatFileTime(found.modifiedNs),
      ...attributes?.(found),
    };
    if (found.type === 'file') return addFile(found, facts, content);
    if (found.type === 'link') {
      const raw = await transfer.readLink(found.path);
      const target = raw.toString();
      if (!isUtf8(raw) || masks.inText(target) !== target) return 'bad_name';
      return void (await tree.add({ ...facts, type: 'link', target }));
    }
    const entry = await describe?.(found, facts);
    if (!entry && found.type !== 'directory') return 'special';
    return void (await tree.add(entry ?? { ...facts, type: 'directory' }));
  }

  for await (const [found, content] of readAhead(transfer, walk(context, under))) {
    const reason = found.fault ?? (await add(found, content));
    if (reason) onSkip(found.path, reason);
  }
  return tree;
}
