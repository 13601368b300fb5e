import type { AuditEvent, FleetStatus } from '@execfleet/protocol';
import { useEffect, useState } from 'react';
import { type ApiError, ask } from '../api.ts';
import { batched, follow, isVisible, type StreamState } from '../event-stream.ts';
import { withQuery } from '../route.ts';

const SHOWN_EVENTS = 100;
const SHOWN_EVERY_MS = 400;
/** How far back to look for the events that a filter or an ordinary token lets through. */
export const SEARCHED_EVENTS = 10_000;

interface Tail {
  /** Newest first, or undefined until the first have come. */
  events: AuditEvent[] | undefined;
  state: StreamState;
}

export function useTail(kind: string, seesAll: boolean, isPaused: boolean): Tail {
  const [shown, setShown] = useState<{ kind: string; events: AuditEvent[] }>();
  const [state, setState] = useState<StreamState>('connecting');
  const isWanted = isVisible.use() && !isPaused;

  useEffect(() => {
    if (!isWanted) return undefined;
    const stop = new AbortController();
    const { signal } = stop;
    let lines: string[] = [];
    let [after, newest] = [0, 0];
    // Only those that are shown are parsed, however fast they come.
    const show = batched(
      () => setShown({ kind, events: lines.slice(-SHOWN_EVENTS).flatMap(asEvent).reverse() }),
      signal,
      SHOWN_EVERY_MS,
    );

    async function path(failure: ApiError | undefined): Promise<string> {
      if (failure?.reason.code !== 'behind_retention') {
        newest = (await ask<FleetStatus>('status', { signal })).auditEvents;
        after = Math.max(newest - (seesAll && !kind ? SHOWN_EVENTS : SEARCHED_EVENTS), 0);
        lines = [];
        if (newest === 0) show();
      }
      return withQuery('audit', { follow: 'true', from: after + 1, kind });
    }
    function onEvent(seq: number, data: string | undefined): void {
      after = seq;
      if (data !== undefined) lines.push(data);
      if (lines.length > 2 * SHOWN_EVENTS) lines = lines.slice(-SHOWN_EVENTS);
      if (seq >= newest) show();
    }
    void follow({ path, onEvent, onState: setState, signal });
    return () => stop.abort();
  }, [isWanted, kind, seesAll]);

  return { events: shown?.kind === kind ? shown.events : undefined, state };
}

/** Whatever else is in the stream makes the log fail to verify, which is where it is reported. */
function asEvent(line: string): AuditEvent[] {
  try {
    const event: AuditEvent = JSON.parse(line);
    const isSound = typeof event.seq === 'number' && typeof event.kind === 'string' && typeof event.time === 'string';
    return isSound && event.payload && typeof (event.jobId ?? '') === 'string' ? [event] : [];
  } catch {
    return [];
  }
}
