// The fleet's own reading and writing of a workspace's files, whichever of a root job's users they belong to. It is done
// in a sandbox, because a worker that is not root has no other way to act for those users.
import { constants } from 'node:fs';
import type { TreeEntry, TreeWriter } from '@execfleet/blobs';
import { DAY_MS, ExecfleetError, type OperationPlan, quote, type SkipReason, WORKSPACE } from '@execfleet/protocol';
import { Lease } from '../lease.ts';
import { SecretMasks } from '../output/secret-masks.ts';
import { planOf } from '../probe/probe.ts';
import type { BlobOutput, Sandbox } from '../sandbox.ts';
import { ID_RANGE } from '../steps/process.ts';
import { type FileTransfer, hasErrno } from './file-transfer.ts';
import { storeTree, type TreeRules } from './outputs/store-tree.ts';

/** A directory of the host, whose path has no link in it. */
export interface OwnDirectory {
  sandbox: Sandbox;
  directory: string;
  signal: AbortSignal;
}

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

/** Gives the entries of a plain copy what that could not have. They must be in their tree's order. */
export function restoreAttributes(place: OwnDirectory, entries: TreeEntry[]): Promise<void> {
  return withAllFiles(place, async (transfer) => {
    for (const entry of entries.toReversed()) {
      const { path, type, owner, mode } = entry;
      if (type === 'whiteout') await transfer.makeWhiteout(path);
      if (type === 'directory' && entry.opaque) await transfer.setAttribute(path, 'opaque');
      // Before the mode, since a change of owner clears the set-id bits.
      if (owner) await transfer.setAttribute(path, 'owner', owner.map(idInSandbox).join(' ')).catch(explainOwners);
      if (type === 'file' || type === 'directory') await transfer.setAttribute(path, 'mode', mode);
    }
  });
}

function idInJob(id: number): number {
  return id >= ID_RANGE.first && id < ID_RANGE.first + ID_RANGE.count ? id - ID_RANGE.first + 1 : 0;
}

/** The copy is the job's own already, and -1 leaves it so. */
function idInSandbox(id: number): number {
  return id === 0 ? -1 : ID_RANGE.first + id - 1;
}

function explainOwners(error: unknown): never {
  if (!hasErrno(error, 'EINVAL', 'EPERM')) throw error;
  const message =
    "the snapshot has files of several users, and this worker's jobs have only one; `execfleet doctor` says why";
  throw new ExecfleetError('sandbox_unavailable', message);
}

async function withAllFiles<Value>(
  { sandbox, directory, signal }: OwnDirectory,
  work: (transfer: FileTransfer) => Promise<Value>,
): Promise<Value> {
  const { subject, limits } = planOf(sandbox.host, '', { timeoutMs: DAY_MS });
  const plan: OperationPlan = {
    ...{ kind: 'operation', operation: { kind: 'snapshot' }, allFiles: true, subject, limits },
    ...{ capabilities: [], requiredCapabilities: [] },
    mounts: [{ path: WORKSPACE, area: WORKSPACE, kind: 'workspace', writable: true }],
  };
  let done: { value: Value } | undefined;
  async function operate(transfer: FileTransfer): Promise<void> {
    done = { value: await work(transfer) };
  }
  const run = await sandbox
    .inWorkspace(directory)
    .run(plan, new Lease(DAY_MS), { signal, operate, audit: async () => {} });
  if (done) return done.value;
  signal.throwIfAborted();
  const { code, message, ...details } = run.error ?? { code: 'unavailable', message: `it ended as ${run.outcome}` };
  throw new ExecfleetError(code, message, details);
}
