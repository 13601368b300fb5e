import { Fragment, type ReactNode } from 'react';
import { linkWith } from '../frame/route.ts';
import { type RowHandlers, stepThroughRows } from './use-row-navigation.ts';

export interface Column<Row> {
  name: string;
  cell(row: Row): ReactNode;
  className?: string;
  /** Without one, it shares the room that is left. */
  width?: string;
  /** On a narrow screen a row is a card, and a cell has its column's name before it, unless it is `bare` or a whole `line`. */
  narrow?: 'bare' | 'line';
}

interface TableProps<Row> {
  className?: string;
  columns: Column<Row>[];
  rows: Row[];
  keyOf(row: Row): string | number;
  /** What a row that has been opened shows below itself. */
  below?(row: Row): ReactNode;
  handlers?: RowHandlers;
}

export function Table<Row>({ className, columns, rows, keyOf, below, handlers }: TableProps<Row>): ReactNode {
  return (
    <table className={className} onKeyDown={stepThroughRows} {...handlers}>
      <thead>
        <tr>
          {columns.map(({ name, className, width }) => (
            <th key={name} className={className?.includes('number') ? 'number' : undefined} style={{ width }}>
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => {
          const opened = below?.(row);
          return (
            <Fragment key={keyOf(row)}>
              <tr>
                {columns.map(({ name, cell, className, narrow }) => (
                  <td key={name} className={className} data-narrow={narrow} data-label={narrow ? undefined : name}>
                    {cell(row)}
                  </td>
                ))}
              </tr>
              {opened && (
                <tr className="opened">
                  <td colSpan={columns.length} data-narrow="line">
                    {opened}
                  </td>
                </tr>
              )}
            </Fragment>
          );
        })}
      </tbody>
    </table>
  );
}

interface PagerProps {
  /** The address's parameter that says where a page starts, its present value, and that of the next page. */
  parameter: string;
  at: string | null;
  next: string | number | null;
  labels?: [first: string, next: string];
}

/** Both links are always there and in sight, so that the one that was pressed keeps the focus. */
export function Pager({ parameter, at, next, labels = ['First', 'Next'] }: PagerProps): ReactNode {
  if (at === null && next === null) return null;
  return (
    <footer className="row pager">
      <nav className="row end" aria-label="More">
        <a href={linkWith({ [parameter]: null })} aria-disabled={at === null}>
          {labels[0]}
        </a>
        <a href={linkWith({ [parameter]: next ?? at })} aria-disabled={next === null}>
          {labels[1]}
        </a>
      </nav>
    </footer>
  );
}
