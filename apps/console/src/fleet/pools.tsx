import type { FleetStatus } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { count, visible } from '../format.ts';
import { withQuery } from '../frame/route.ts';
import { Empty } from '../parts/states.tsx';
import { type Column, Table } from '../parts/table.tsx';

type Pool = FleetStatus['pools'][number];

const COLUMNS: Column<Pool>[] = [
  {
    name: 'Its jobs need',
    className: 'wrapped',
    narrow: 'line',
    cell: ({ name }) => (
      <a className="row-link" href={withQuery('#/jobs', { pool: name })} data-stop>
        {name === 'any' ? 'any worker' : <code>{visible(name)}</code>}
      </a>
    ),
  },
  { name: 'Waiting', width: '5.5rem', className: 'number', cell: ({ waiting }) => count(waiting) },
  {
    name: 'Workers',
    width: '6.5rem',
    className: 'number',
    cell: ({ workers }) => (workers > 0 ? count(workers) : <span className="badge warn">none</span>),
  },
];

export function Pools({ pools }: { pools: Pool[] }): ReactNode {
  if (pools.length === 0) return <Empty title="There is no worker, and no job is queued" />;
  return <Table className="pools" columns={COLUMNS} rows={pools} keyOf={({ name }) => name} />;
}
