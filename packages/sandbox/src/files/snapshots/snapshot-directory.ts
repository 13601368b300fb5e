import { constants } from 'node:fs';
import type { TreeWriter } from '@execfleet/blobs';
import { ExecfleetError, quote, type SkipReason } from '@execfleet/protocol';
import { SecretMasks } from '../../output/secret-masks.ts';
import type { BlobOutput } from '../../sandbox.ts';
import { ID_RANGE } from '../../steps/process.ts';
import { storeTree, type TreeRules } from '../outputs/store-tree.ts';
import { type OwnDirectory, withAllFiles } from './all-files.ts';

export interface SnapshotRules {
  /** The directory holds an overlay's changes to an image. */
  isLayer: boolean;
  /** For FIFOs and sockets, which mean nothing once their processes have gone. */
  onSkip(path: string, reason: SkipReason): void;
}

/** Nothing is masked. Resolves to a writer that has every entry, for the caller to end. */
export function snapshotDirectory(
  place: OwnDirectory,
  toBlobs: BlobOutput,
  { isLayer, onSkip }: SnapshotRules,
): Promise<TreeWriter> {
  return withAllFiles(place, (transfer) => {
    const hardLinks = new Map<string, number>();
    const rules: TreeRules = {
      attributes({ mode, uid, gid, inode }) {
        // Numbered in the tree's order, so that a fork's snapshot is the same as its original's.
        if (inode && !hardLinks.has(inode)) hardLinks.set(inode, hardLinks.size);
        const owner: [number, number] = [idInJob(uid), idInJob(gid)];
        return {
          mode: mode & 0o7777,
          ...(owner.some(Boolean) && { owner }),
          ...(inode && { hardLink: hardLinks.get(inode) }),
        };
      },
      async describe({ type, mode, path }, facts) {
        if (!isLayer) return undefined;
        // No job can make any other device.
        if ((mode & constants.S_IFMT) === constants.S_IFCHR) return { ...facts, type: 'whiteout' };
        return type === 'directory' && (await transfer.isOpaque(path)) ? { ...facts, type, opaque: true } : undefined;
      },
      onSkip(path, reason) {
        if (reason === 'special') return onSkip(path, reason);
        const problem = reason === 'bad_name' ? "its name or its link's target is not UTF-8" : 'it cannot be read';
        throw new ExecfleetError('unreadable', `a snapshot would lose ${quote(path)}: ${problem}`, { path });
      },
    };
    return storeTree({ transfer, toBlobs, masks: new SecretMasks(), keep: async () => {} }, '.', rules);
  });
}

function idInJob(id: number): number {
  return id >= ID_RANGE.first && id < ID_RANGE.first + ID_RANGE.count ? id - ID_RANGE.first + 1 : 0;
}
