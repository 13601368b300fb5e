import type { JobList, JobSummary } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { between, count, duration, NOTHING, time, visible } from '../format.ts';
import { jobLink, linkTo, type Query, route } from '../frame/route.ts';
import { JobBadge } from '../parts/basics.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { RowHandlers } from '../parts/use-row-navigation.ts';
import type { Scope } from './job-query.ts';

const SHOWN_LABELS = 8;
const SELF_EXPLAINING_KINDS = ['argv', 'shell', 'openSession', 'steps'];

interface JobTableProps {
  list: JobList;
  scope: Scope;
  handlers: RowHandlers;
  /** The address of the list with one more filter. */
  narrow(filter: Query): string;
}

export function JobTable({ list: { jobs, now }, scope, handlers, narrow }: JobTableProps): ReactNode {
  const startOf = (job: JobSummary): string | null => (job.state === 'waiting' ? null : job.startedAt);
  const orNothing = (ms: number | undefined): string => (ms === undefined ? NOTHING : duration(ms));
  const subject: Column<JobSummary> = {
    name: 'Subject',
    width: '10rem',
    className: 'clipped',
    cell: (job) => visible(job.subject),
  };
  const columns: Column<JobSummary>[] = [
    {
      name: 'Job',
      width: '7rem',
      narrow: 'bare',
      cell: ({ id }) => (
        <a className="mono row-link" href={jobLink(id)} data-stop>
          {visible(id.slice(0, 8))}
        </a>
      ),
    },
    { name: 'Outcome', width: '8.5rem', narrow: 'bare', className: 'clipped', cell: (job) => <JobBadge job={job} /> },
    { name: 'Command', narrow: 'line', cell: (job) => <CommandCell job={job} scope={scope} narrow={narrow} /> },
    ...(scope.subject ? [] : [subject]),
    {
      name: 'Submitted',
      width: '10rem',
      narrow: 'bare',
      className: 'quiet digits',
      cell: (job) => time(job.submittedAt),
    },
    {
      name: 'Waited',
      width: '6rem',
      className: 'number quiet',
      cell: (job) => orNothing(between(job.submittedAt, startOf(job) ?? job.finishedAt ?? now)),
    },
    {
      name: 'Ran',
      width: '6.5rem',
      className: 'number',
      cell: (job) => orNothing(job.finishedAt === null ? between(startOf(job), now) : job.wallMs || undefined),
    },
  ];
  return <Table className="jobs" columns={columns} rows={jobs} keyOf={({ id }) => id} handlers={handlers} />;
}

function CommandCell({ job, scope, narrow }: Pick<JobTableProps, 'scope' | 'narrow'> & { job: JobSummary }): ReactNode {
  const { kind, command, subject, tags = {}, metadata = {}, pool } = job;
  const places = {
    workspace: job.workspace,
    session: job.session,
    image: job.image,
    pool: pool === 'any' ? undefined : pool,
  };
  const labels = [
    ...Object.entries(tags)
      .map((pair) => pair.join(':'))
      .filter((tag) => tag !== scope.hasTag)
      .map((tag) => ({ className: 'badge accent', text: tag, href: linkTo('tags', tag, subject) })),
    ...Object.entries(places)
      .filter(([name, value]) => value && !Object.hasOwn(scope, name))
      .map(([name, value = '']) => ({
        className: 'badge other',
        text: `${name} ${name === 'session' ? value.slice(0, 8) : value}`,
        href: narrow({ [name]: value }),
      })),
    ...Object.entries(metadata)
      .filter(([, value]) => value)
      .map(([name, value]) => ({
        className: 'tag',
        text: `${name}: ${value}`,
        href: narrow({ metadata: `${name}:${value}` }),
      })),
  ];
  if (labels.length > SHOWN_LABELS)
    labels.sort((one, other) => Number(isSought(other.text)) - Number(isSought(one.text)));
  return (
    <>
      <div className="clipped">
        {kind && !SELF_EXPLAINING_KINDS.includes(kind) && <span className="quiet">{visible(kind)} </span>}
        {command === null ? <span className="quiet">not recorded</span> : <code>{visible(command)}</code>}
      </div>
      {labels.length > 0 && (
        <div className="tags labels">
          {labels.slice(0, SHOWN_LABELS).map(({ text, ...link }) => (
            <a key={link.href} {...link}>
              {visible(text)}
            </a>
          ))}
          {labels.length > SHOWN_LABELS && (
            <span className="quiet">and {count(labels.length - SHOWN_LABELS)} more</span>
          )}
        </div>
      )}
    </>
  );
}

/** So that the label by which a job was found is not among those that are left out. */
function isSought(label: string): boolean {
  const typed = ['search', 'metadata'].map((name) => route.get().query.get(name) ?? '').join(' ');
  return (typed.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).some((word) => label.toLowerCase().includes(word));
}
