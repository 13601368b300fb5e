import { type ReactNode, useState } from 'react';
import { counted, time } from '../format.ts';
import { linkWith, withQuery } from '../frame/route.ts';
import { Panel } from '../parts/basics.tsx';
import { CoverageNote, Empty, Loading, Pending, QueryError, StreamStatus } from '../parts/states.tsx';
import { Pager } from '../parts/table.tsx';
import { useRowNavigation } from '../parts/use-row-navigation.ts';
import { Filters, WITH_ANY_FILTER } from './filters.tsx';
import { activeFilters, isReading, type Scope, useJobList } from './job-query.ts';
import { JobTable } from './job-table.tsx';
import { NoMatch } from './no-match.tsx';

const LATEST_JOBS = 10;

interface JobFinderProps {
  heading: ReactNode;
  query: URLSearchParams;
  scope: Scope;
  seesAll: boolean;
}

/** A live list of jobs, with its filters. */
export function JobFinder({ heading, query, scope, seesAll }: JobFinderProps): ReactNode {
  const [isPaused, setPaused] = useState(false);
  const [hasKeyboardFocus, handlers] = useRowNavigation();
  const isHeld = isPaused || hasKeyboardFocus;
  const list = useJobList(query, scope, isHeld);
  const { data } = list;

  function content(): ReactNode {
    if (!data) return <Pending query={list} />;
    if (data.jobs.length > 0)
      return (
        <JobTable
          list={data}
          scope={scope}
          handlers={handlers}
          narrow={(filter) => linkWith({ ...filter, ...WITH_ANY_FILTER })}
        />
      );
    if (isReading(data) || list.isPlaceholderData) return <Loading />;
    if (data.coverage.problem) return <Empty title="There is none among the events that can be read" />;
    if (data.total > 0) return <Empty title="There are no older jobs" />;
    if (activeFilters(query, scope).length > 0 || scope.hasTag) return <NoMatch query={query} scope={scope} />;
    return (
      <Empty title="There are no jobs yet">
        Try <code>execfleet run -- echo hello</code>, and it will appear here.
      </Empty>
    );
  }

  return (
    <>
      <div className="row">
        {heading}
        {data && (
          <span className="quiet">
            {counted(data.total, 'job')}
            {data.coverage.since && ` since ${time(data.coverage.since)}`}
          </span>
        )}
        <div className="row end">
          {!list.error && <StreamStatus state={isHeld ? 'paused' : data ? 'live' : 'connecting'} />}
          <button type="button" onClick={() => setPaused(!isPaused)}>
            {isPaused ? 'Resume' : 'Pause'}
          </button>
        </div>
      </div>
      <Filters query={query} scope={scope} seesAll={seesAll} />
      <QueryError queries={[list]} />
      <CoverageNote coverage={data?.coverage} />
      <section className="panel" aria-label="Jobs" aria-busy={list.isPlaceholderData}>
        {content()}
        {data && <Pager parameter="before" at={query.get('before')} next={data.next} labels={['Newest', 'Older']} />}
      </section>
    </>
  );
}

/** The last few jobs of a workspace or a session, with a link to the rest. */
export function LatestJobs({ scope }: { scope: Scope }): ReactNode {
  const [hasKeyboardFocus, handlers] = useRowNavigation();
  const list = useJobList(new URLSearchParams(), scope, hasKeyboardFocus, LATEST_JOBS);
  const { data } = list;
  const all = data && data.total > 0 && (
    <a className="touch" href={withQuery('#/jobs', scope)}>
      {data.total > LATEST_JOBS ? `All ${counted(data.total, 'job')}` : 'Filter them'}
    </a>
  );
  function content(): ReactNode {
    if (!data) return <Pending query={list} />;
    if (data.jobs.length === 0)
      return isReading(data) ? <Loading /> : <Empty title="There is none among the latest jobs" />;
    return (
      <JobTable
        list={data}
        scope={scope}
        handlers={handlers}
        narrow={(filter) => withQuery('#/jobs', { ...scope, ...filter })}
      />
    );
  }
  return (
    <Panel title="Latest jobs" aside={all}>
      {content()}
    </Panel>
  );
}
