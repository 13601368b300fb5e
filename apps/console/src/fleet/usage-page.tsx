import type { SubjectUsage } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { bytes, count, duration, NOTHING, time, visible } from '../format.ts';
import { withQuery } from '../frame/route.ts';
import { OfLimit } from '../parts/basics.tsx';
import { Empty } from '../parts/states.tsx';
import { SubjectsPage, type SubjectsPageProps } from '../parts/subjects-page.tsx';
import type { Column } from '../parts/table.tsx';

const figure = (name: string, width: string, cell: Column<SubjectUsage>['cell']): Column<SubjectUsage> => ({
  name,
  width,
  className: 'number',
  cell,
});

const COLUMNS: Column<SubjectUsage>[] = [
  {
    name: 'Subject',
    className: 'wrapped',
    narrow: 'line',
    cell: ({ subject }) => (
      <a className="row-link" href={withQuery('#/jobs', { subject })} data-stop>
        {visible(subject)}
      </a>
    ),
  },
  figure('Running', '8%', ({ running, limits }) => <OfLimit value={running} limit={limits.running} format={count} />),
  figure('Waiting', '11%', ({ waiting, limits }) => <OfLimit value={waiting} limit={limits.waiting} format={count} />),
  figure('Ended', '8%', ({ jobs, since }) => (
    <span title={since ? `Since ${time(since)}` : undefined}>{count(jobs)}</span>
  )),
  figure('CPU time', '8%', ({ cpuMs }) => duration(cpuMs)),
  figure('Run time', '8%', ({ wallMs }) => duration(wallMs)),
  figure('CPU quota', '15%', ({ cpuQuota }) =>
    cpuQuota ? (
      <>
        <OfLimit value={cpuQuota.usedMs} limit={cpuQuota.limitMs} format={duration} />
        <div className="quiet">until {time(cpuQuota.resetsAt)}</div>
      </>
    ) : (
      NOTHING
    ),
  ),
  figure('In Redis', '9%', ({ storedBytes: { inputs, results, records } }) => bytes(inputs + results + records)),
  figure('Blobs', '15%', ({ storedBytes, limits }) => (
    <OfLimit value={storedBytes.blobs} limit={limits.blobBytes} format={bytes} />
  )),
];

export function UsagePage(props: SubjectsPageProps): ReactNode {
  return (
    <SubjectsPage
      {...props}
      title="Usage"
      path="usage"
      field="subjects"
      columns={COLUMNS}
      keyOf={({ subject }) => subject}
    >
      <Empty title="No subject has submitted a job yet" />
    </SubjectsPage>
  );
}
