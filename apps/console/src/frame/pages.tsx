import type { Identity } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { AuditPage } from '../audit/audit-page.tsx';
import { FleetPage } from '../fleet/fleet-page.tsx';
import { UsagePage } from '../fleet/usage-page.tsx';
import { visible } from '../format.ts';
import { JobPage } from '../job/job-page.tsx';
import { idIn } from '../jobs/job-query.ts';
import { JobsPage } from '../jobs/jobs-page.tsx';
import { TagPage } from '../jobs/tag-page.tsx';
import { Empty } from '../parts/states.tsx';
import { SessionPage } from '../sessions/session-page.tsx';
import { SessionsPage } from '../sessions/sessions-page.tsx';
import { WorkspacePage } from '../workspaces/workspace-page.tsx';
import { WorkspacesPage } from '../workspaces/workspaces-page.tsx';
import type { Route } from './route.ts';

/** Those in the header. */
export const PAGES: Record<string, string> = {
  fleet: 'Fleet',
  jobs: 'Jobs',
  workspaces: 'Workspaces',
  sessions: 'Sessions',
  usage: 'Usage',
  audit: 'Audit',
};

export function titleOf(page: string, id: string): string | undefined {
  if (!id) return Object.hasOwn(PAGES, page) ? PAGES[page] : undefined;
  if (page === 'jobs' || page === 'sessions') return `${page === 'jobs' ? 'Job' : 'Session'} ${id.slice(0, 8)}`;
  return visible(id);
}

export function Page({ page, id, query, me }: Route & { me: Identity }): ReactNode {
  const seesAll = me.roles.length > 0;
  const subject = query.get('subject') ?? me.subject;
  if (page === 'jobs')
    return id ? <JobPage id={idIn(id) ?? id} me={me} /> : <JobsPage query={query} seesAll={seesAll} />;
  if (page === 'tags' && id) return <TagPage key={subject} tag={id} subject={subject} query={query} me={me} />;
  if (page === 'workspaces' && id)
    return <WorkspacePage key={subject} name={id} subject={subject} query={query} me={me} />;
  if (page === 'workspaces') return <WorkspacesPage query={query} seesAll={seesAll} />;
  if (page === 'sessions' && id) return <SessionPage id={idIn(id) ?? id} me={me} />;
  if (page === 'sessions') return <SessionsPage query={query} seesAll={seesAll} />;
  if (page === 'usage') return <UsagePage query={query} seesAll={seesAll} />;
  if (page === 'audit') return <AuditPage seesAll={seesAll} />;
  if (page === 'fleet' && seesAll) return <FleetPage query={query} />;
  const refusal = 'It takes a token with the auditor or operator role to see the fleet';
  return (
    <Empty title={page === 'fleet' ? refusal : 'There is no such page'}>
      Go to <a href="#/jobs">the jobs</a>.
    </Empty>
  );
}
