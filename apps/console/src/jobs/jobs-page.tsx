import type { ReactNode } from 'react';
import { JobFinder } from './job-finder.tsx';

export function JobsPage({ query, seesAll }: { query: URLSearchParams; seesAll: boolean }): ReactNode {
  return <JobFinder heading={<h1>{seesAll ? 'Jobs' : 'Your jobs'}</h1>} query={query} scope={{}} seesAll={seesAll} />;
}
