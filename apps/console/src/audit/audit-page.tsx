import type { ReactNode } from 'react';
import { useStatus } from '../gateway/api.ts';
import { Panel } from '../parts/basics.tsx';
import { Empty, Pending, QueryError } from '../parts/states.tsx';
import { Checkpoint } from './checkpoint.tsx';
import { Tail } from './tail.tsx';
import { VerificationPanel } from './verification-panel.tsx';

export function AuditPage({ seesAll }: { seesAll: boolean }): ReactNode {
  const status = useStatus();
  return (
    <>
      <h1>Audit</h1>
      <QueryError queries={[status]} />
      <div className="halves">
        {seesAll ? (
          <VerificationPanel />
        ) : (
          <Panel title="Verification">
            <Empty title="It takes the auditor or operator role">
              Verifying reads every subject’s events. Each of your jobs has a receipt, which proves its own.
            </Empty>
          </Panel>
        )}
        <Panel title="Latest checkpoint">
          {status.data ? <Checkpoint status={status.data} /> : <Pending query={status} />}
        </Panel>
      </div>
      <Tail seesAll={seesAll} isCutOff={status.isError} />
    </>
  );
}
