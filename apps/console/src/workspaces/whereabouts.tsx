import type { WorkspaceOverview } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { visible } from '../format.ts';
import { useStatus } from '../gateway/api.ts';

const LOSSES = { expired: 'expired', node_away: 'its node is away', missing: 'its files are gone' };

/** Where a workspace's files are, or why they are lost. */
export function Whereabouts({ workspace }: { workspace: WorkspaceOverview }): ReactNode {
  const { node, lost, snapshot } = workspace;
  const isAway = useIsAway(workspace);
  return (
    <>
      {node && <code>{visible(node)}</code>} {lost && <span className="badge bad">lost: {LOSSES[lost]}</span>}
      {isAway && <span className="badge warn">no worker</span>}
      {!node && !lost && <span className="quiet">{snapshot ? 'in the blob store' : 'not made yet'}</span>}
    </>
  );
}

/** True while its node has no worker, and the fleet has not yet given it up as lost. */
export function useIsAway(workspace: WorkspaceOverview | undefined): boolean {
  const workers = useStatus().data?.workers;
  if (!workers || !workspace?.node || workspace.lost) return false;
  return !workers.some(({ node }) => node === workspace.node);
}
