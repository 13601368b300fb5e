// The filters in a page's address, and what the gateway is asked for them.
import type { JobList } from '@execfleet/protocol';
import { keepPreviousData, type UseQueryResult, useQuery } from '@tanstack/react-query';
import { type Query, withQuery } from '../frame/route.ts';
import { fetchJson, POLL_MS } from '../gateway/api.ts';
import { filterFor } from '../job-badge.ts';
import { PERIODS } from '../periods.ts';

const MINUTE_MS = 60_000;
const WHILE_READING_MS = 300;
/** In the year 9892. */
const LATEST_MS = 2.5e14;

/** By their parameters in the address. */
export const FILTERS: Record<string, string> = {
  search: 'the search',
  id: 'the id',
  subject: 'the subject',
  outcome: 'the outcome',
  period: 'the time of submission',
  ended: 'the time of ending',
  tag: 'the tag',
  metadata: 'the metadata',
  workspace: 'the workspace',
  session: 'the session',
  image: 'the image',
  pool: 'the pool',
};

/** What a page adds to the filters that its reader chooses. */
export type Scope = Partial<Record<'subject' | 'hasTag' | 'workspace' | 'session', string>>;

export function activeFilters(query: URLSearchParams, scope: Scope): string[] {
  return Object.keys(FILTERS).filter((name) => query.get(name) && !Object.hasOwn(scope, name));
}

/** An id or its start, as it may have been copied: in capitals, or with quotes and a comma around it. */
export function idIn(text: string): string | undefined {
  return /^[\s\p{P}`]*([\da-f]{6}[\da-f-]*)[\s\p{P}`]*$/iu.exec(text)?.[1]?.toLowerCase();
}

/** The times of "Between…". Its last minute counts whole, so that a minute can be both its start and its end. */
export function chosenTimes(query: URLSearchParams): { from: number; until: number } {
  const read = (name: string): number => Date.parse((query.get('period') === 'between' && query.get(name)) || '');
  return { from: read('from'), until: read('to') + MINUTE_MS };
}

/** One that is still being typed is not sent. */
export function isWholeField(filter: string, field: string): boolean {
  return (filter === 'tag' ? /^[^:\s]+:./ : /^[^:]+:./).test(field.trim());
}

export function jobListPath(query: URLSearchParams, scope: Scope, more: Query = {}): string {
  const text = (name: string): string => query.get(name)?.trim() ?? '';
  const field = (name: string): string | undefined => (isWholeField(name, text(name)) ? text(name) : undefined);
  const iso = (ms: number): string | undefined => (ms >= 0 && ms < LATEST_MS ? new Date(ms).toISOString() : undefined);
  const period = PERIODS.find(({ name }) => name === text('period'));
  const { from, until } = chosenTimes(query);
  return withQuery('jobs', {
    search: idIn(text('search')) ?? text('search'),
    id: idIn(text('id')) ?? text('id'),
    session: idIn(text('session')) ?? text('session'),
    ...Object.fromEntries(['subject', 'workspace', 'image', 'pool', 'before'].map((name) => [name, text(name)])),
    ...filterFor(text('outcome')),
    since: iso(period ? Date.now() - period.ms : from),
    until: iso(until),
    endedSince: iso(Date.parse(text('ended'))),
    hasMetadata: field('metadata')?.replace(/^([^:]+:)\s+/, '$1'),
    ...scope,
    hasTag: [scope.hasTag, field('tag')],
    ...more,
  });
}

export function useJobList(
  query: URLSearchParams,
  scope: Scope,
  isHeld: boolean,
  limit?: number,
): UseQueryResult<JobList> {
  return useQuery({
    queryKey: ['jobs', String(query), scope, limit],
    queryFn: ({ signal }) => fetchJson<JobList>(jobListPath(query, scope, { limit }), { signal }),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => (isReading(state.data) ? WHILE_READING_MS : !isHeld && POLL_MS),
  });
}

export function isReading(list: JobList | undefined): boolean {
  return list !== undefined && list.coverage.progress < 1 && !list.coverage.problem;
}
