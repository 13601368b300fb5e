import type { AuditEvent } from '@execfleet/protocol';
import { type ReactNode, useState } from 'react';
import { detailOf, toneOf } from '../event-text.ts';
import { count, sentence, time, visible } from '../format.ts';
import { jobLink } from '../frame/route.ts';
import { Panel, TextBox } from '../parts/basics.tsx';
import { Expander } from '../parts/buttons.tsx';
import { Empty, Loading, StreamStatus } from '../parts/states.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { useRowNavigation } from '../parts/use-row-navigation.ts';
import { SEARCHED_EVENTS, useTail } from './use-tail.ts';

const KINDS = {
  All: '',
  Commands: 'tool.call',
  Refusals: 'tool.call.denied,egress.denied,job.refused',
  Network: 'egress',
  Endings: 'job.finished,job.cancel_requested,job.retrying',
  Fleet: 'worker,policy,keys,token,workspace,audit',
};

const COLUMNS: Column<AuditEvent>[] = [
  {
    name: 'Time',
    width: '8rem',
    className: 'quiet digits',
    narrow: 'bare',
    cell: (event) => <span title={time(event.time)}>{time(event.time, 'milli')}</span>,
  },
  {
    name: 'Kind',
    width: '14rem',
    className: 'clipped',
    narrow: 'bare',
    cell: (event) => <span className={`dot ${toneOf(event)}`}>{visible(event.kind)}</span>,
  },
  {
    name: 'Job',
    width: '7rem',
    cell: ({ jobId }) =>
      jobId && (
        <a className="mono touch" href={jobLink(jobId)}>
          {visible(jobId.slice(0, 8))}
        </a>
      ),
  },
  {
    name: 'Subject',
    width: '10rem',
    className: 'clipped',
    cell: ({ payload }) => typeof payload.subject === 'string' && visible(payload.subject),
  },
  { name: 'Detail', className: 'clipped mono', narrow: 'line', cell: detailOf },
];

export function Tail({ seesAll, isCutOff }: { seesAll: boolean; isCutOff: boolean }): ReactNode {
  const [kind, setKind] = useState('');
  const [isPaused, setPaused] = useState(false);
  const [opened, setOpened] = useState<number>();
  const [hasKeyboardFocus, rowHandlers] = useRowNavigation();
  const canResume = isPaused || opened !== undefined;
  // What is being read must not scroll away.
  const isHeld = canResume || hasKeyboardFocus;
  const { events, problem, state } = useTail(kind, seesAll, isHeld);
  function release(): void {
    setOpened(undefined);
    setPaused(false);
  }

  const expander = ({ seq }: AuditEvent): ReactNode => (
    <Expander isOpen={opened === seq} onToggle={() => setOpened(opened === seq ? undefined : seq)}>
      {seq}
    </Expander>
  );
  const controls = (
    <>
      <StreamStatus state={isHeld ? 'paused' : isCutOff ? 'stalled' : state} />
      <select
        aria-label="Kinds of event"
        value={kind}
        onChange={({ target }) => {
          setKind(target.value);
          release();
        }}
      >
        {Object.entries(KINDS).map(([name, kinds]) => (
          <option key={name} value={kinds}>
            {name}
          </option>
        ))}
      </select>
      <button type="button" onClick={() => (canResume ? release() : setPaused(true))}>
        {canResume ? 'Resume' : 'Pause'}
      </button>
    </>
  );
  return (
    <Panel title={seesAll ? 'Live tail' : 'Your events'} aside={controls}>
      {!events && (state instanceof Error ? <Empty title="The trail cannot be read" /> : <Loading />)}
      {problem && <p className="body warn">Earlier events cannot be read. {sentence(problem)}</p>}
      {events?.length === 0 && !problem && (
        <Empty title="Nothing yet">
          There is none among the latest {count(SEARCHED_EVENTS)} events. New ones appear here.
        </Empty>
      )}
      {events && events.length > 0 && (
        <Table
          className="events"
          columns={[
            { name: 'Event', width: '7.5rem', className: 'digits', narrow: 'bare', cell: expander },
            ...COLUMNS,
          ]}
          rows={events}
          keyOf={({ seq }) => seq}
          below={(event) =>
            event.seq === opened && (
              <TextBox label={`Event ${event.seq} as JSON`} text={JSON.stringify(event, null, 2)} />
            )
          }
          handlers={rowHandlers}
        />
      )}
    </Panel>
  );
}
