import type { AuditEvent, JobHistory } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { detailOf, toneOf } from '../event-text.ts';
import { between, duration, time, visible } from '../format.ts';
import { Panel } from '../parts/basics.tsx';
import { Empty } from '../parts/states.tsx';

const NAMES = new Map([
  ['job.submitted', 'Submitted'],
  ['tool.call.dispatched', 'Started'],
  ['tool.call.denied', 'Denied'],
  ['egress.allowed', 'Connected'],
  ['egress.denied', 'Connection refused'],
  ['job.cancel_requested', 'Cancel requested'],
  ['job.retrying', 'To be retried'],
  ['job.finished', 'Finished'],
]);

export function Timeline({ history: { events } }: { history: JobHistory }): ReactNode {
  const first = events[0]?.time ?? null;
  return (
    <Panel title="Timeline">
      {events.length === 0 ? (
        <Empty title="Its events cannot be read">
          They have left Redis, and the gateway cannot reach the notary’s archive.
        </Empty>
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must take the focus
        <ol className="body timeline" tabIndex={0}>
          {events.map((event) => (
            <li key={event.seq}>
              <span className="quiet digits">{time(event.time, 'milli')}</span>
              <span className={`dot ${toneOf(event)}`}>{NAMES.get(event.kind) ?? visible(event.kind)}</span>
              <span>{remarkOn(event)}</span>
              <span className="quiet">+{duration(between(first, event.time) ?? 0)}</span>
            </li>
          ))}
        </ol>
      )}
    </Panel>
  );
}

function remarkOn(event: AuditEvent): string {
  const { worker } = event.payload;
  return event.kind === 'tool.call.dispatched' && typeof worker === 'string'
    ? visible(`on ${worker}`)
    : detailOf(event);
}
