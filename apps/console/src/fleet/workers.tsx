import type { WorkerStatus } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { bytes, counted, NOTHING, visible } from '../format.ts';
import { Bar, IsolationTags } from '../parts/basics.tsx';
import { Empty } from '../parts/states.tsx';
import { type Column, Table } from '../parts/table.tsx';

const COLUMNS: Column<WorkerStatus>[] = [
  {
    name: 'Worker',
    width: '15rem',
    className: 'wrapped',
    narrow: 'line',
    cell: ({ id, ready, node, labels = {} }) => (
      <>
        <code>{visible(id)}</code>
        <div className={`dot ${ready === false ? 'warn' : 'good'}`}>
          {ready === false ? 'not taking jobs' : 'ready'}
        </div>
        {node && <div className="quiet">node {visible(node)}</div>}
        <div className="quiet">
          {visible(
            Object.entries(labels)
              .map((pair) => pair.join('='))
              .join(', '),
          )}
        </div>
      </>
    ),
  },
  {
    name: 'Load',
    width: '12rem',
    narrow: 'bare',
    cell: ({ running, slots, sessions }) => (
      <>
        <span className="load">
          <Bar share={running / slots} tone="accent" />
          {running} of {slots}
        </span>
        {sessions ? <div className="quiet">and {counted(sessions, 'session')}</div> : null}
      </>
    ),
  },
  {
    name: 'Memory budget',
    width: '9rem',
    className: 'number',
    cell: ({ memoryBytes }) => (memoryBytes === undefined ? NOTHING : bytes(memoryBytes)),
  },
  {
    name: 'Isolation',
    className: 'wrapped',
    narrow: 'line',
    cell: ({ isolation }) => <IsolationTags isolation={isolation} />,
  },
];

export function Workers({ workers }: { workers: WorkerStatus[] }): ReactNode {
  if (workers.length === 0) {
    return (
      <Empty title="There is no worker">
        Jobs wait until one joins. Start one with <code>execfleet worker</code>.
      </Empty>
    );
  }
  const rows = workers.toSorted((one, other) => one.id.localeCompare(other.id));
  return <Table className="workers" columns={COLUMNS} rows={rows} keyOf={({ id }) => id} />;
}
