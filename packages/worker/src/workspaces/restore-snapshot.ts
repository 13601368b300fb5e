import { mkdirSync } from 'node:fs';
import { innerTreesOf, mayFit, readRoot, readUnpackPlan, sizeCheck, sizeOfAll, type Tree } from '@execfleet/blobs';
import { ExecfleetError, formatBytes } from '@execfleet/protocol';
import type { Defer } from '@execfleet/runtime';
import { changedFilesOf, lastingTmp, recordImage, unpackTree } from '@execfleet/sandbox';
import type { WorkspaceIdentity } from '@execfleet/store';
import { holdInCache, requireBlobs } from '../blobs/worker-blobs.ts';
import type { WorkerContext } from '../context.ts';
import { SNAPSHOT_GROWTH } from './take-snapshot.ts';
import type { WorkspaceCopy, WorkspaceDisk } from './workspace-disk.ts';

/** Unless the copy is adopted, the step that is given to `defer` removes it. */
export async function copySnapshot(
  worker: WorkerContext,
  workspaces: WorkspaceDisk,
  identity: WorkspaceIdentity,
  snapshot: string,
  { signal, defer }: { signal: AbortSignal; defer: Defer },
): Promise<WorkspaceCopy> {
  const { store, rules } = worker;
  const { subject, name } = identity;
  const [blobs, hold] = [requireBlobs(worker).of(subject), holdInCache(defer, signal)];
  const root = await readRoot(blobs, snapshot);
  const inner = new Map<string, Tree>();
  for (const ref of innerTreesOf(root)) inner.set(ref, await readRoot(blobs, ref));
  checkQuota([root, ...inner.values()], rules.policy.workspaceQuotaBytes);

  async function copyPart(tree: Tree | undefined, directory: string): Promise<void> {
    if (!tree) return;
    const plan = await readUnpackPlan(await hold(() => blobs.unpackPlan(tree)));
    mkdirSync(directory, { recursive: true });
    await unpackTree({ sandbox: rules.sandbox, directory, signal }, plan, {
      fetch: (blob) => hold(() => blobs.file(blob.ref, sizeCheck(tree.ref, blob))),
      isSnapshot: root.workspace !== undefined,
    });
  }

  const { secrets = [], changes } = root.workspace ?? {};
  const workspace = await workspaces.create({ ...identity, secrets }, async (draft) => {
    await copyPart(root, draft.directory);
    if (!changes) return;
    await copyPart(inner.get(changes.tmp), lastingTmp(draft.changes));
    for (const [digest, ref] of Object.entries(changes.layers))
      await copyPart(inner.get(ref), changedFilesOf(draft.changes, digest));
    for (const [name, sha256] of changes.images) recordImage(draft.changes, { name, sha256 });
  });

  let mayBeAdopted = false;
  defer(async () => {
    if (!mayBeAdopted) await workspaces.remove(workspace);
    workspace.isPending = false;
  });
  return {
    workspace,
    snapshot,
    async adopt(attempt, reason) {
      // If Redis's answer is lost, the next reconciliation tells whether the copy is to be kept.
      mayBeAdopted = true;
      await store.adoptWorkspace(attempt, { subject, workspace: name, node: workspaces.node, snapshot, reason });
      workspaces.update(workspace, { isUnconfirmed: undefined });
    },
  };
}

function checkQuota(trees: Tree[], quotaBytes: number): void {
  const { bytes, entries } = sizeOfAll(trees);
  if (mayFit({ bytes, entries }, quotaBytes * (trees[0]?.workspace ? SNAPSHOT_GROWTH : 1))) return;
  const message = `the snapshot has ${formatBytes(bytes)} in ${entries} entries, which is too much for a quota of ${formatBytes(quotaBytes)}; raise workspaces.quota in the policy`;
  throw new ExecfleetError('too_large', message, { tooLarge: true });
}
