import type { JobList } from '@execfleet/protocol';
import { useQueries } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { counted } from '../format.ts';
import { linkWith } from '../frame/route.ts';
import { fetchJson } from '../gateway/api.ts';
import { Empty } from '../parts/states.tsx';
import { WITH_ANY_FILTER } from './filters.tsx';
import { activeFilters, FILTERS, jobListPath, type Scope } from './job-query.ts';

const IN_FULL = ['subject', 'tag', 'metadata', 'workspace', 'session', 'image'];

/** Finds out which of the filters is to blame, by asking for the list without each. */
export function NoMatch({ query, scope }: { query: URLSearchParams; scope: Scope }): ReactNode {
  const active = activeFilters(query, scope);
  const others = useQueries({
    queries: active.map((name) => {
      const rest = new URLSearchParams([...query].filter(([each]) => each !== name));
      return {
        queryKey: ['jobs without', String(rest), scope],
        queryFn: ({ signal }: { signal: AbortSignal }) =>
          fetchJson<JobList>(jobListPath(rest, scope, { limit: 1 }), { signal }),
      };
    }),
  });
  const [only = ''] = active.length === 1 ? active : [];
  return (
    <Empty title="No job matches">
      {IN_FULL.includes(only) && <span className="line">Give {FILTERS[only]} in full, with its capitals.</span>}
      {active.map((name, at) => {
        const total = others[at]?.data?.total;
        return total ? (
          <a key={name} className="line touch" href={linkWith({ [name]: null, ...WITH_ANY_FILTER })}>
            Ignore {FILTERS[name]}, and see {counted(total, 'job')}
          </a>
        ) : null;
      })}
    </Empty>
  );
}
