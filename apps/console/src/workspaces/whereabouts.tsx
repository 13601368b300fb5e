import type { WorkspaceOverview } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { visible } from '../format.ts';

const LOSSES = { expired: 'expired', node_away: 'its node is away', missing: 'its files are gone' };

/** Where a workspace's files are, or why they are lost. */
export function Whereabouts({ workspace: { node, lost, snapshot } }: { workspace: WorkspaceOverview }): ReactNode {
  return (
    <>
      {node && <code>{visible(node)}</code>} {lost && <span className="badge bad">lost: {LOSSES[lost]}</span>}
      {!node && !lost && <span className="quiet">{snapshot ? 'in the blob store' : 'not made yet'}</span>}
    </>
  );
}
