import type { Identity, JobHistory } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { sentence, time, visible } from '../format.ts';
import { pathSegment } from '../frame/route.ts';
import { fetchJson, hasCode, usePolled, useStatus } from '../gateway/api.ts';
import { badgeStyleOf } from '../job-badge.ts';
import { JobBadge, Panel, TextBox } from '../parts/basics.tsx';
import { ConfirmButton } from '../parts/buttons.tsx';
import { Empty, Notice, PendingPage, QueryError } from '../parts/states.tsx';
import { Command, stepCommandsOf } from './command.tsx';
import { CollectedFiles, Entries } from './files.tsx';
import { LimitNotices } from './limit-notices.tsx';
import { Output } from './output.tsx';
import { Provenance } from './provenance.tsx';
import { Receipt } from './receipt.tsx';
import { Steps } from './steps.tsx';
import { Timeline } from './timeline.tsx';
import { Usage } from './usage.tsx';

const WHILE_UNFINISHED_MS = 1000;
const WHILE_EVENTS_ARE_MISSING_MS = 5000;

export function JobPage({ id, me }: { id: string; me: Identity }): ReactNode {
  const path = `jobs/${pathSegment(id)}`;
  const query = usePolled<JobHistory>(`${path}/history`, pauseAfter);
  const history = query.data;
  if (!history && hasCode(query.error, 'not_found')) {
    return (
      <Empty title="There is no such job">
        It may be another subject’s, or of another fleet. Go to <a href="#/jobs">the jobs</a>.
      </Empty>
    );
  }
  if (!history) return <PendingPage query={query} />;

  const { job, isKept, metadata, result } = history;
  const operation = job.kind === 'operation' ? history.request?.argv[0] : undefined;
  // Of the operations, only a connection has output. A job's steps each have their own.
  const hasOutput = (operation ?? 'connect') === 'connect' && job.kind !== 'openSession' && job.kind !== 'steps';
  const cancel = (): Promise<unknown> =>
    fetchJson(`${path}/cancel?wait=10`, { method: 'POST' }).then(() => query.refetch());
  const mayCancel = job.subject === me.subject || me.roles.includes('operator');
  return (
    <>
      <div className="row">
        <h1>
          Job <code className="job-id">{job.id}</code>
        </h1>
        <span role="status">
          <JobBadge job={job} />
        </span>
        <span className="quiet clipped">
          {visible(job.subject)} · {time(job.submittedAt)}
        </span>
        {isKept && job.state !== 'finished' && mayCancel && (
          <ConfirmButton
            label="Cancel job"
            doing="Cancelling…"
            isUnderWay={history.events.some(({ kind }) => kind === 'job.cancel_requested')}
            question="Cancel this job?"
            yes="Yes, cancel it"
            no="Keep it"
            act={cancel}
          >
            {job.state === 'running'
              ? 'Its processes will be killed, and its output so far kept.'
              : 'It will not start.'}
          </ConfirmButton>
        )}
      </div>
      <QueryError queries={[query]} />
      <Reason history={history} />
      {job.pool && <NoWorker pool={job.pool} />}
      <LimitNotices history={history} />
      <div className="split">
        <div className="stack">
          <Command history={history} />
          {hasOutput && isKept && !result?.evicted && result?.attempt !== 0 && (
            <Output path={path} job={job} isCutOff={query.isError} onEnd={query.refetch} />
          )}
          {result?.steps && <Steps steps={result.steps} commands={stepCommandsOf(history)} />}
          {result?.ok && operation === 'list' && <Entries path={path} result={result} />}
          {result && <CollectedFiles path={path} result={result} />}
          <Timeline history={history} />
          {Object.keys(metadata).length > 0 && (
            <Panel title="Metadata">
              <div className="body">
                <TextBox label="Metadata as JSON" text={JSON.stringify(metadata, null, 2)} />
              </div>
            </Panel>
          )}
        </div>
        <div className="stack">
          <Usage history={history} />
          <Provenance history={history} />
          <Receipt path={path} history={history} />
        </div>
      </div>
    </>
  );
}

function pauseAfter(history: JobHistory | undefined): number | false {
  if (history?.job.state !== 'finished') return WHILE_UNFINISHED_MS;
  return history.job.seq > 0 && history.job.finishedAt !== null ? false : WHILE_EVENTS_ARE_MISSING_MS;
}

function Reason({ history: { job, result, events, isKept } }: { history: JobHistory }): ReactNode {
  // The trail keeps a denial's reason after the result has gone.
  const recorded: unknown = events.findLast(({ kind }) => kind === 'tool.call.denied')?.payload.error;
  const { code = job.errorCode, message }: Record<string, unknown> = { ...result?.error, ...Object(recorded) };
  const { label, tone } = badgeStyleOf(job.outcome ?? '');
  return (
    <>
      {typeof code === 'string' && (
        <Notice
          tone={tone}
          title={`${job.outcome === 'denied' ? 'Denied, and nothing ran' : sentence(label).slice(0, -1)} (${code}).`}
        >
          {typeof message === 'string' && sentence(message)}
        </Notice>
      )}
      {(!isKept || result?.evicted) && (
        <Notice tone="quiet" title="The fleet no longer keeps this job’s result.">
          What is shown comes from the audit trail.
        </Notice>
      )}
    </>
  );
}

function NoWorker({ pool }: { pool: string }): ReactNode {
  const workers = useStatus().data?.pools.find(({ name }) => name === pool)?.workers;
  if (workers !== 0) return null;
  return (
    <Notice tone="warn" title="No worker can run this job.">
      It waits for{' '}
      {pool === 'any' ? (
        'any worker'
      ) : (
        <>
          one that fits <code>{visible(pool)}</code>
        </>
      )}
      .
    </Notice>
  );
}
