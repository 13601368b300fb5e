import { DISK_BLOCK_BYTES } from '@execfleet/blobs';
import {
  appendAtOf,
  type CommandPlan,
  ExecfleetError,
  formatBytes,
  innermost,
  isExecfleetError,
  type OperationPlan,
} from '@execfleet/protocol';
import { pacer } from '@execfleet/runtime';
import { directoriesFor } from '../files/directories.ts';
import type { FileTransfer } from '../files/file-transfer.ts';

/** As launcher/monitor/quota.c counts an entry. */
const onDisk = (bytes: number): number => Math.max(Math.ceil(bytes / DISK_BLOCK_BYTES), 1) * DISK_BLOCK_BYTES;

/**
 * Throws, before anything is written, if a job's files would take a workspace past its quota. Resolves to the
 * most that the workspace can hold afterwards.
 */
export async function checkQuota(
  transfer: FileTransfer,
  plan: CommandPlan | OperationPlan,
  usedBytes: number,
  quotaBytes: number,
): Promise<number> {
  const { treeEntries = [] } = plan;
  // What a session writes elsewhere is mostly in memory, and init watches the rest.
  const lasts = (path: string): boolean => !path.startsWith('/') || innermost(plan.mounts, path)?.kind === 'workspace';
  const files = Object.fromEntries(Object.entries(plan.files ?? {}).filter(([path]) => lasts(path)));
  let more = Object.values(files).reduce((sum, { bytes }) => sum + onDisk(bytes), 0);
  more += treeEntries.filter(({ target }) => target !== undefined).length * DISK_BLOCK_BYTES;
  const pace = pacer();
  for (const _ of directoriesFor(plan)) {
    more += DISK_BLOCK_BYTES;
    if (pace.isDue()) await pace.pause();
  }

  // Overwritten files free their space. They are looked up only while that could change the answer.
  for (const paths of more > quotaBytes || appendAtOf(plan) ? [] : [Object.keys(files), directoriesFor(plan)]) {
    for (const path of paths) {
      if (usedBytes + more <= quotaBytes) return usedBytes + more;
      const found = await transfer
        .stat(path)
        .catch((error: unknown) => (isExecfleetError(error) ? undefined : Promise.reject(error)));
      if (found) more -= onDisk(found.bytes);
    }
  }
  if (usedBytes + more <= quotaBytes) return usedBytes + more;
  throw new ExecfleetError(
    'too_large',
    `the workspace holds ${formatBytes(usedBytes)}, and these files would take it past its quota of ${formatBytes(quotaBytes)}; remove some, or raise workspaces.quota in the policy`,
    { tooLarge: true },
  );
}
