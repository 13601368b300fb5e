import { keepPreviousData, useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { changeQuery, type Query, withQuery } from '../frame/route.ts';
import { fetchJson, POLL_MS } from '../gateway/api.ts';
import { Empty, Pending, QueryError } from './states.tsx';
import { type Column, Pager, Table } from './table.tsx';

export interface SubjectsPageProps {
  query: URLSearchParams;
  seesAll: boolean;
}

interface ListProps<Row> extends SubjectsPageProps {
  title: string;
  /** The route, and the field of its answer that has the rows. */
  path: string;
  field?: string;
  parameters?: Query;
  columns: Column<Row>[];
  keyOf(row: Row): string;
  /** What stands in for an empty list. */
  children: ReactNode;
}

/** A page that lists one subject's things, or for a role every subject's. */
export function SubjectsPage<Row>({
  query,
  seesAll,
  title,
  path,
  field = path,
  parameters,
  columns,
  keyOf,
  children,
}: ListProps<Row>): ReactNode {
  const [subject, after] = [seesAll ? query.get('subject')?.trim() : undefined, query.get('after')];
  const asked = withQuery(path, { subject, after, ...parameters });
  const list = useQuery({
    queryKey: [asked],
    queryFn: ({ signal }) => fetchJson<Record<string, Row[]> & { next: string | null }>(asked, { signal }),
    placeholderData: keepPreviousData,
    refetchInterval: POLL_MS,
  });
  const rows = list.data?.[field];

  function content(): ReactNode {
    if (!rows) return <Pending query={list} />;
    if (rows.length > 0) return <Table columns={columns} rows={rows} keyOf={keyOf} />;
    if (subject) return <Empty title="That subject has none">Give the subject in full, with its capitals.</Empty>;
    return after ? <Empty title="There are no more" /> : children;
  }
  return (
    <>
      <div className="row">
        <h1>{seesAll ? title : `Your ${title.toLowerCase()}`}</h1>
        {seesAll && (
          <label className="end">
            Subject
            <input
              type="search"
              placeholder="Any"
              spellCheck={false}
              autoCapitalize="off"
              value={query.get('subject') ?? ''}
              onChange={({ target }) => changeQuery({ subject: target.value, after: null })}
            />
          </label>
        )}
      </div>
      <QueryError queries={[list]} />
      <section className="panel" aria-label={title}>
        {content()}
        {list.data && <Pager parameter="after" at={after} next={list.data.next} />}
      </section>
    </>
  );
}
