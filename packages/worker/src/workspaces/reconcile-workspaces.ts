import type { WorkerContext } from '../context.ts';

/** Removes the workspaces that have expired or been deleted, and tells Redis of the others, in case it has them as lost or not at all. */
export async function reconcileWorkspaces({ store, workspaces, log }: WorkerContext): Promise<void> {
  if (!workspaces) return;
  const onDisk = workspaces.all().filter(({ isPending, isReplaced }) => !isPending && !isReplaced);
  // The operator may have put the files back.
  for (const workspace of onDisk) if (workspace.isMissing) workspaces.isIntact(workspace);
  const verdicts = await store.reconcileWorkspaces(workspaces.node, onDisk);
  for (const [index, workspace] of onDisk.entries()) {
    const { subject, name, directory } = workspace;
    const verdict = verdicts[index];
    if (verdict === 'drop') await workspaces.remove(workspace);
    if (!workspaces.has(workspace.generation)) continue;
    if (workspace.isUnconfirmed) workspaces.update(workspace, { isUnconfirmed: undefined });
    if (verdict === 'replaced') workspaces.update(workspace, { isReplaced: true });
    const isNews = verdict !== 'keep' && !workspace.isSuperseded;
    workspace.isSuperseded = verdict !== 'keep';
    if (isNews)
      log.warn(
        { subject, name, directory },
        'Redis knows another workspace by this name; these files are kept, and not used',
      );
  }
}
