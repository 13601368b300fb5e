import type { SessionStatus } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { count, NOTHING, time, visible } from '../format.ts';
import { sessionLink } from '../frame/route.ts';
import { Empty } from '../parts/states.tsx';
import { SubjectsPage, type SubjectsPageProps } from '../parts/subjects-page.tsx';
import type { Column } from '../parts/table.tsx';

const named = (name: string, field: 'subject' | 'worker' | 'image' | 'workspace'): Column<SessionStatus> => ({
  name,
  className: 'wrapped',
  cell: (session) => visible(session[field] ?? NOTHING),
});

const COLUMNS: Column<SessionStatus>[] = [
  {
    name: 'Session',
    width: '7rem',
    narrow: 'bare',
    cell: ({ id }) => (
      <a className="mono row-link" href={sessionLink(id)} data-stop>
        {id.slice(0, 8)}
      </a>
    ),
  },
  { name: 'State', width: '6rem', narrow: 'bare', cell: ({ state }) => <SessionBadge state={state} /> },
  named('Subject', 'subject'),
  named('Worker', 'worker'),
  named('Image', 'image'),
  named('Workspace', 'workspace'),
  { name: 'Jobs', width: '4rem', className: 'number', cell: ({ jobs = [] }) => count(jobs.length) },
  { name: 'Opened', width: '10.5rem', className: 'number quiet', cell: ({ openedAt = null }) => time(openedAt) },
  { name: 'Ends by', width: '11rem', className: 'number quiet', cell: ({ expiresAt = null }) => time(expiresAt) },
];

export function SessionsPage(props: SubjectsPageProps): ReactNode {
  return (
    <SubjectsPage
      {...props}
      title="Sessions"
      path="sessions"
      parameters={{ own: 'false' }}
      columns={COLUMNS}
      keyOf={({ id }) => id}
    >
      <Empty title="No session is open">
        Try <code>execfleet session open</code>, and it will appear here.
      </Empty>
    </SubjectsPage>
  );
}

export function SessionBadge({ state }: Pick<SessionStatus, 'state'>): ReactNode {
  return <span className={`badge ${state === 'open' ? 'good' : 'quiet'}`}>{state}</span>;
}
