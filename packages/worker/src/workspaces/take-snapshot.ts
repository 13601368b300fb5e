import { existsSync } from 'node:fs';
import { BlobWriter, forEachAtOnce, type SubjectBlobs, type WorkspaceState } from '@execfleet/blobs';
import { formatBytes, isExecfleetError } from '@execfleet/protocol';
import {
  changedFilesOf,
  changedImages,
  lastingTmp,
  type Run,
  SkippedFiles,
  snapshotDirectory,
} from '@execfleet/sandbox';
import type { SnapshotCause } from '@execfleet/store';
import { requireBlobs } from '../blobs/worker-blobs.ts';
import type { WorkerContext } from '../context.ts';
import type { Workspace } from './workspace-disk.ts';

/** Hard links and sparse files count in full, so a snapshot may be this much larger than its workspace's quota. */
export const SNAPSHOT_GROWTH = 2;

/** The caller must hold the workspace's lock. Resolves to undefined if Redis says that the workspace has moved on. */
export async function takeSnapshot(
  worker: WorkerContext,
  workspace: Workspace,
  cause: SnapshotCause,
  signal: AbortSignal,
  checkUnchanged?: () => Promise<void>,
): Promise<Pick<Run, 'stored' | 'skippedFiles'> | undefined> {
  requireBlobs(worker);
  const { store, rules, workspaces } = worker;
  const { subject, name, secrets, directory, changes } = workspace;
  const isDrain = cause.reason === 'drain';
  const blobs = store.blobs(subject, { takesSnapshots: true, ignoresQuota: isDrain });
  const writer = new BlobWriter(isDrain ? distrusting(blobs) : blobs, 'part');
  const maxBytes = SNAPSHOT_GROWTH * rules.policy.workspaceQuotaBytes;
  const [skipped, total] = [new SkippedFiles(), { entries: 0, bytes: 0 }];

  async function storePart(path: string, shownAs: string, state?: WorkspaceState): Promise<string> {
    const writing = await snapshotDirectory(
      { sandbox: rules.sandbox, directory: path, signal },
      { writer, maxBytes: maxBytes - total.bytes, limit: describeLimit(maxBytes) },
      { isLayer: shownAs === '/', onSkip: (inner, reason) => skipped.add(shownAs + inner, reason) },
    );
    const { tree, entries, bytes } = await writing.end(state);
    total.entries += entries;
    total.bytes += bytes;
    return tree;
  }

  async function storeChanges(): Promise<WorkspaceState['changes']> {
    if (!existsSync(lastingTmp(changes))) return undefined;
    const { digests, images } = changedImages(changes);
    const layers: Record<string, string> = {};
    for (const digest of digests) layers[digest] = await storePart(changedFilesOf(changes, digest), '/');
    return { tmp: await storePart(lastingTmp(changes), '/tmp/'), layers, images };
  }

  workspaces?.open(workspace, []);
  try {
    const tags = cause.reason === 'asked' ? cause.tags : undefined;
    const state = { name, secrets, ...(tags && { tags }), changes: await storeChanges() };
    const stored = { tree: await storePart(directory, '', state), ...total };
    await checkUnchanged?.();
    if (!(await store.recordSnapshot(workspace, stored, { ...cause, node: workspaces?.node ?? '' }))) return undefined;
    workspace.changedAt = undefined;
    return { stored: { ...stored, storedBytes: writer.progress.transferredBytes }, ...skipped.forResult() };
  } finally {
    await writer.release();
  }
}

/** A drain removes the files, so a blob that the store has already counts only once it has been read back. */
function distrusting(blobs: SubjectBlobs): SubjectBlobs {
  return {
    ...blobs,
    async missing(refs, purpose) {
      const missing = new Set(await blobs.missing(refs, purpose));
      await forEachAtOnce(
        refs.filter((ref) => !missing.has(ref)),
        async (ref) => {
          try {
            for await (const _ of blobs.read(ref));
          } catch (error) {
            if (!isExecfleetError(error, 'not_verified')) throw error;
            missing.add(ref);
          }
        },
      );
      return [...missing];
    },
  };
}

function describeLimit(maxBytes: number): string {
  return `the ${formatBytes(maxBytes)} that a snapshot may have, in which hard links and sparse files count in full`;
}
