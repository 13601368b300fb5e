import type { Activity, FleetStatus } from '@execfleet/protocol';
import { Fragment, type ReactNode } from 'react';
import { usePolled, useStatus } from '../api.ts';
import { amount, bytes, count, counted, duration, NOTHING, percent, sentence } from '../format.ts';
import { Bar, Panel } from '../parts/basics.tsx';
import { Chart } from '../parts/chart.tsx';
import { CoverageNote, Empty, Notice, Pending, Trouble } from '../parts/states.tsx';
import { PERIODS } from '../periods.ts';
import { changeQuery, withQuery } from '../route.ts';
import { lookOf, standingOf } from '../standing.ts';
import { Workers } from './workers.tsx';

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
      <Trouble queries={[status, activity]} />
      {status.data && <Warnings status={status.data} />}
      <CoverageNote coverage={data?.coverage} />
      <Figures status={status.data} activity={data} />
      <div className="charts">
        <Panel title="Throughput" aside={<span className="quiet">jobs a second</span>}>
          {data ? (
            <Chart
              label="Throughput"
              times={times}
              format={amount}
              isFilled
              series={[
                { label: 'ok', tone: 'accent', values: data.throughput.ok },
                { label: 'not ok', tone: 'warn', values: data.throughput.other },
              ]}
            />
          ) : (
            pending
          )}
        </Panel>
        <Panel title="Depth" aside={<span className="quiet">jobs, on average</span>}>
          {data ? (
            <Chart
              label="Depth"
              times={times}
              format={amount}
              isFilled
              series={[
                { label: 'waiting', tone: 'warn', values: data.depth.waiting },
                { label: 'running', tone: 'accent', values: data.depth.running },
              ]}
            />
          ) : (
            pending
          )}
        </Panel>
        <Panel title="Latency" aside={<span className="quiet">submission to result</span>}>
          {data ? (
            <Chart
              label="Latency"
              times={times}
              format={duration}
              series={[
                { label: 'p50', tone: 'accent', values: data.latency.p50 },
                { label: 'p95', tone: 'warn', values: data.latency.p95 },
              ]}
            />
          ) : (
            pending
          )}
        </Panel>
      </div>
      <div className="split">
        <Panel title="Workers" aside={<span className="quiet">as each last reported</span>}>
          {status.data ? <Workers workers={status.data.workers} /> : <Pending query={status} />}
        </Panel>
        <Panel title="Outcomes">{data ? <Outcomes outcomes={data.outcomes} /> : pending}</Panel>
      </div>
    </>
  );
}

function Warnings({ status: { notary, workers, waiting } }: { status: FleetStatus }): ReactNode {
  return (
    <>
      {workers.length === 0 && waiting > 0 && <Notice tone="warn" title="Jobs are waiting, and there is no worker." />}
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
  const sum = (values: number[] = []): number => values.reduce((total, value) => total + value, 0);
  const ended = sum(activity?.outcomes.map(({ jobs }) => jobs));
  const fine = activity?.outcomes.find(({ ok }) => ok)?.jobs ?? 0;
  const { p50 = null, p95 = null } = activity?.overall ?? {};
  const slots = sum(status?.workers.map((worker) => worker.slots));
  const figures: Record<string, [figure: string, remark: string] | undefined> = {
    Running: status && [
      count(status.running),
      `of ${counted(slots, 'slot')} on ${counted(status.workers.length, 'worker')}`,
    ],
    Waiting: status && [
      count(status.waiting),
      status.waiting > 0 ? `the oldest for ${duration(status.oldestWaitingMs)}` : 'the queue is empty',
    ],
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

function Outcomes({ outcomes }: { outcomes: Activity['outcomes'] }): ReactNode {
  const total = outcomes.reduce((sum, { jobs }) => sum + jobs, 0);
  if (total === 0) return <Empty title="No job has ended in this period" />;
  return (
    <div className="body outcomes">
      {outcomes.map(({ jobs, ...ending }) => {
        const standing = standingOf(ending);
        const { label, tone } = lookOf(standing);
        return (
          <Fragment key={standing}>
            <a href={withQuery('#/jobs', { outcome: standing })}>{label}</a>
            <Bar share={jobs / total} tone={tone} />
            <span className="number">{count(jobs)}</span>
            <span className="number quiet">{percent(jobs, total)}</span>
          </Fragment>
        );
      })}
    </div>
  );
}
