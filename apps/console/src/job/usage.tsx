import type { JobHistory } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { between, bytes, counted, duration } from '../format.ts';
import { Bar, Panel } from '../parts/basics.tsx';
import { Empty } from '../parts/states.tsx';

const NEAR_THE_LIMIT = 0.9;
/** A job of steps, or a session, has years of CPU time, which is as good as no limit. */
const UNLIMITED_CPU_MS = 365 * 86_400_000;

export function Usage({ history }: { history: JobHistory }): ReactNode {
  const { job, limits, result, now } = history;
  if (!limits) {
    return (
      <Panel title="Usage">
        <Empty
          title={job.state === 'waiting' ? 'It has not started' : result?.attempt === 0 ? 'It never ran' : 'Not known'}
        />
      </Panel>
    );
  }
  const used = measuredOf(history);
  const wallMs = job.state === 'running' ? between(job.startedAt, now) : used?.wallMs;
  const written = used && result;
  const rows: [name: string, used: unknown, limit: number | null, format: (value: number) => string][] = [
    ['Time', wallMs, limits.timeoutMs, duration],
    ['CPU time', used?.cpuMs, limits.cpuMs < UNLIMITED_CPU_MS ? limits.cpuMs : null, duration],
    // 0 is what a job has that was in no cgroup, such as an http job.
    ['Peak memory', used?.peakMemoryBytes || undefined, limits.memoryBytes, bytes],
    ['Stdout', written?.stdoutBytes, limits.outputBytes, bytes],
    ['Stderr', written?.stderrBytes, limits.outputBytes, bytes],
  ];
  const others = [
    counted(limits.cpus, 'core'),
    `${limits.processes} processes`,
    `${limits.openFiles} open files`,
    `${bytes(limits.fileBytes)} a file`,
    `${bytes(limits.scratchBytes)} of scratch space`,
    ...(limits.stackBytes ? [`${bytes(limits.stackBytes)} of stack`] : []),
  ];
  return (
    <Panel
      title="Usage"
      aside={job.state !== 'finished' && <span className="quiet">the rest is known at the end</span>}
    >
      <div className="body stack">
        {rows.map(([name, value, limit, format]) => {
          const share = typeof value === 'number' && limit ? value / limit : 0;
          return (
            <div key={name} className="usage">
              <span>{name}</span>
              <span className="number">
                {typeof value === 'number' && `${format(value)} `}
                <span className="quiet">
                  {limit === null
                    ? 'with no overall limit'
                    : `${typeof value === 'number' ? 'of' : 'up to'} ${format(limit)}`}
                </span>
              </span>
              <Bar share={share} tone={share >= NEAR_THE_LIMIT ? 'warn' : 'accent'} />
            </div>
          );
        })}
        <p className="quiet">Also limited to {others.join(', ')}.</p>
      </div>
    </Panel>
  );
}

/** A lost worker has reported nothing, and its result's zeros are not measurements. */
function measuredOf({ job, result, events }: JobHistory): Record<string, unknown> | undefined {
  if (job.state !== 'finished' || (job.outcome === 'worker_lost' && !job.wallMs)) return undefined;
  return result?.usage ?? Object(events.findLast(({ kind }) => kind === 'job.finished')?.payload.usage);
}
