import type { WorkspaceOverview } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { bytes, count, NOTHING, time, visible } from '../format.ts';
import { linkTo } from '../frame/route.ts';
import { Empty } from '../parts/states.tsx';
import { SubjectsPage, type SubjectsPageProps } from '../parts/subjects-page.tsx';
import type { Column } from '../parts/table.tsx';
import { Whereabouts } from './whereabouts.tsx';

const COLUMNS: Column<WorkspaceOverview>[] = [
  {
    name: 'Workspace',
    className: 'wrapped',
    narrow: 'line',
    cell: ({ name, subject }) => (
      <a className="row-link" href={linkTo('workspaces', name, subject)} data-stop>
        {visible(name)}
      </a>
    ),
  },
  { name: 'Subject', className: 'wrapped', cell: ({ subject }) => visible(subject) },
  { name: 'Node', className: 'wrapped', cell: (workspace) => <Whereabouts workspace={workspace} /> },
  {
    name: 'Size',
    width: '7rem',
    className: 'number',
    cell: (each) => (each.bytes === null ? NOTHING : bytes(each.bytes)),
  },
  { name: 'Snapshots', width: '7rem', className: 'number', cell: ({ snapshots }) => count(snapshots) },
  { name: 'Unfinished jobs', width: '9.5rem', className: 'number', cell: ({ jobs }) => count(jobs) },
  { name: 'Last used', width: '11.5rem', className: 'number quiet', cell: ({ usedAt }) => time(usedAt) },
];

export function WorkspacesPage(props: SubjectsPageProps): ReactNode {
  return (
    <SubjectsPage
      {...props}
      title="Workspaces"
      path="workspaces"
      columns={COLUMNS}
      keyOf={({ name, subject }) => `${name}:${subject}`}
    >
      <Empty title="There are no workspaces">
        Try <code>execfleet run --workspace demo -- touch a.txt</code>, and it will appear here.
      </Empty>
    </SubjectsPage>
  );
}
