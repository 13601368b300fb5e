import type { Identity, JobCounts } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { count, counted, percent, visible } from '../format.ts';
import { linkWith, withQuery } from '../frame/route.ts';
import { fetchJson, usePolled } from '../gateway/api.ts';
import { badgeStyleOf } from '../job-badge.ts';
import { Bar, Panel } from '../parts/basics.tsx';
import { ConfirmButton } from '../parts/buttons.tsx';
import { Empty, Pending, QueryError } from '../parts/states.tsx';
import { WITH_ANY_FILTER } from './filters.tsx';
import { JobFinder } from './job-finder.tsx';

interface TagPageProps {
  tag: string;
  subject: string;
  query: URLSearchParams;
  me: Identity;
}

export function TagPage({ tag, subject, query, me }: TagPageProps): ReactNode {
  const counts = usePolled<JobCounts>(withQuery('jobs/count', { tag, subject }));
  const { waiting = 0, running = 0 } = counts.data ?? {};
  const cancel = (): Promise<unknown> =>
    fetchJson(withQuery('jobs/cancel', { tag, subject }), { method: 'POST' }).then(() => counts.refetch());
  return (
    <>
      <div className="row">
        <h1>
          Tag <code className="job-id">{visible(tag)}</code>
        </h1>
        <span className="quiet clipped">{visible(subject)}</span>
        {waiting + running > 0 && (subject === me.subject || me.roles.includes('operator')) && (
          <ConfirmButton
            label="Cancel the batch"
            doing="Cancelling…"
            question="Cancel every unfinished job with this tag?"
            yes="Yes, cancel them"
            no="Keep them"
            act={cancel}
          >
            {counted(waiting, 'waiting job')} will not start, and {counted(running, 'running job')} will be killed. The
            filters below do not narrow this.
          </ConfirmButton>
        )}
      </div>
      <QueryError queries={[counts]} />
      <Panel title="Progress">
        {counts.data ? <Progress {...counts.data} tag={tag} /> : <Pending query={counts} />}
      </Panel>
      <JobFinder heading={<h2>Its jobs</h2>} query={query} scope={{ subject, hasTag: tag }} seesAll={false} />
    </>
  );
}

function Progress({ waiting, running, finished, ok, outcomes, tag }: JobCounts & { tag: string }): ReactNode {
  const all = waiting + running + finished;
  if (all === 0)
    return (
      <Empty title="This subject has no job with this tag">
        Jobs are counted here until their results expire. <a href={withQuery('#/jobs', { tag })}>Look among all jobs</a>
        .
      </Empty>
    );
  const byBadge = { waiting, running, ok, ...outcomes, exited: (outcomes.exited ?? 0) - ok };
  return (
    <div className="body stack">
      <p role="status">
        <span className="figure">{percent(finished, all)}</span> {count(finished)} of {counted(all, 'job')}{' '}
        {finished === 1 ? 'has' : 'have'} ended
      </p>
      <Bar share={finished / all} tone={ok < finished ? 'warn' : 'good'} />
      <div className="tags">
        {Object.entries(byBadge)
          .filter(([, jobs]) => jobs > 0)
          .map(([badgeKind, jobs]) => {
            const { label, tone } = badgeStyleOf(badgeKind);
            return (
              <a
                key={badgeKind}
                className={`badge ${tone}`}
                href={linkWith({ outcome: badgeKind, ...WITH_ANY_FILTER })}
              >
                {count(jobs)} {label}
              </a>
            );
          })}
      </div>
    </div>
  );
}
