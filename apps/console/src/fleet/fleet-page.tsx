import type { Activity, FleetStatus } from '@execfleet/protocol';
import { Fragment, type ReactNode } from 'react';
import { amount, bytes, count, counted, duration, NOTHING, percent, sentence, sum } from '../format.ts';
import { changeQuery, withQuery } from '../frame/route.ts';
import { usePolled, useStatus } from '../gateway/api.ts';
import { badgeKindOf, badgeStyleOf } from '../job-badge.ts';
import { Bar, Panel } from '../parts/basics.tsx';
import { Chart, type Series } from '../parts/chart.tsx';
import { CoverageNote, Empty, Notice, Pending, QueryError } from '../parts/states.tsx';
import { PERIODS } from '../periods.ts';
import { Pools } from './pools.tsx';
import { Workers } from './workers.tsx';

const CHARTS = [
  {
    label: 'Throughput',
    unit: 'jobs a second',
    format: amount,
    isFilled: true,
    seriesOf: ({ throughput }: Activity): Series[] => [
      { label: 'ok', tone: 'accent', values: throughput.ok },
      { label: 'not ok', tone: 'warn', values: throughput.other },
    ],
  },
  {
    label: 'Depth',
    unit: 'jobs, on average',
    format: amount,
    isFilled: true,
    seriesOf: ({ depth }: Activity): Series[] => [
      { label: 'waiting', tone: 'warn', values: depth.waiting },
      { label: 'running', tone: 'accent', values: depth.running },
    ],
  },
  {
    label: 'Latency',
    unit: 'submission to result',
    format: duration,
    seriesOf: ({ latency }: Activity): Series[] => [
      { label: 'p50', tone: 'accent', values: latency.p50 },
      { label: 'p95', tone: 'warn', values: latency.p95 },
    ],
  },
];

export function FleetPage({ query }: { query: URLSearchParams }): ReactNode {
  const period = PERIODS.find(({ name }) => name === query.get('period'))?.name ?? '5m';
  const [status, activity] = [useStatus(), usePolled<Activity>(`activity?period=${period}`)];
  const { data } = activity;
  const times = data?.depth.waiting.map((_, step) => Date.parse(data.from) + step * data.stepMs) ?? [];
  const pending = <Pending query={activity} />;
  return (
    <>
      <div className="row">
        <h1>Fleet</h1>
        <label className="end">
          Period
          <select value={period} onChange={({ target }) => changeQuery({ period: target.value })}>
            {PERIODS.map(({ name, label }) => (
              <option key={name} value={name}>
                {label}
              </option>
            ))}
          </select>
        </label>
      </div>
      <QueryError queries={[status, activity]} />
      {status.data && <Warnings status={status.data} />}
      <CoverageNote coverage={data?.coverage} />
      <Figures status={status.data} activity={data} />
      <div className="charts">
        {CHARTS.map(({ unit, seriesOf, ...chart }) => (
          <Panel key={chart.label} title={chart.label} aside={<span className="quiet">{unit}</span>}>
            {data ? <Chart {...chart} times={times} series={seriesOf(data)} /> : pending}
          </Panel>
        ))}
      </div>
      <div className="split">
        <Panel title="Workers" aside={<span className="quiet">as each last reported</span>}>
          {status.data ? <Workers workers={status.data.workers} /> : <Pending query={status} />}
        </Panel>
        <div className="stack">
          <Panel title="Outcomes">{data ? <Outcomes {...data} /> : pending}</Panel>
          <Panel title="Pools">{status.data ? <Pools pools={status.data.pools} /> : <Pending query={status} />}</Panel>
        </div>
      </div>
    </>
  );
}

function Warnings({ status: { notary, workers, waiting, waitingWithoutWorker } }: { status: FleetStatus }): ReactNode {
  return (
    <>
      {workers.length === 0 && waiting > 0 && <Notice tone="warn" title="Jobs are waiting, and there is no worker." />}
      {workers.length > 0 && waitingWithoutWorker > 0 && (
        <Notice tone="warn" title={`No worker can run ${counted(waitingWithoutWorker, 'waiting job')}.`}>
          The pools below say what they need.
        </Notice>
      )}
      {notary?.problem && (
        <Notice tone="bad" title="The notary has stopped signing.">
          {sentence(notary.problem)}
        </Notice>
      )}
      {!notary?.running && (
        <Notice tone="warn" title="No notary is running.">
          New events are not being sealed. Start one with <code>execfleet notary</code>.
        </Notice>
      )}
    </>
  );
}

function Figures({ status, activity }: { status: FleetStatus | undefined; activity: Activity | undefined }): ReactNode {
  const ended = sum(activity?.outcomes.map(({ jobs }) => jobs));
  const fine = activity?.outcomes.find(({ ok }) => ok)?.jobs ?? 0;
  const { p50 = null, p95 = null } = activity?.overall ?? {};
  const slots = sum(status?.workers.map((worker) => worker.slots));
  const sessions = sum(status?.workers.map((worker) => worker.sessions ?? 0));
  const figures: Record<string, [figure: string, remark: string] | undefined> = {
    Running: status && [
      count(status.running),
      // These take no slots.
      sessions > 0
        ? `counting ${counted(sessions, 'session')} and the jobs there`
        : `of ${counted(slots, 'slot')} on ${counted(status.workers.length, 'worker')}`,
    ],
    Waiting: status && [count(status.waiting), remarkOnWaiting(status)],
    Finished: activity && [count(ended), ended > 0 ? `${percent(fine, ended)} ok in this period` : 'in this period'],
    'Median latency': p50 === null || p95 === null ? undefined : [duration(p50), `p95 ${duration(p95)}`],
    Storage: status && [bytes(sum(Object.values(status.storedBytes))), `of ${bytes(status.bounds.bytes)}`],
    'Audit lag': status && [duration(status.auditLagMs), counted(status.auditEvents, 'event')],
  };
  return (
    <dl className="figures">
      {Object.entries(figures).map(([name, [figure, remark] = [NOTHING, '\u00a0']]) => (
        <div key={name} className="panel">
          <dt className="quiet">{name}</dt>
          <dd className="figure">{figure}</dd>
          <dd className="quiet">{remark}</dd>
        </div>
      ))}
    </dl>
  );
}

function remarkOnWaiting({ waiting, oldestWaitingMs }: FleetStatus): string {
  if (waiting === 0) return 'the queue is empty';
  return oldestWaitingMs > 0 ? `the oldest for ${duration(oldestWaitingMs)}` : 'none is due yet';
}

function Outcomes({ outcomes, from }: Activity): ReactNode {
  const total = sum(outcomes.map(({ jobs }) => jobs));
  if (total === 0) return <Empty title="No job has ended in this period" />;
  return (
    <div className="body outcomes">
      {outcomes.map(({ jobs, ...ending }) => {
        const badgeKind = badgeKindOf(ending);
        const { label, tone } = badgeStyleOf(badgeKind);
        return (
          <Fragment key={badgeKind}>
            <a className="touch" href={withQuery('#/jobs', { outcome: badgeKind, ended: from })}>
              {label}
            </a>
            <Bar share={jobs / total} tone={tone} />
            <span className="number">{count(jobs)}</span>
            <span className="number quiet">{percent(jobs, total)}</span>
          </Fragment>
        );
      })}
    </div>
  );
}
