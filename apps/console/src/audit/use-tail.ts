import type { AuditEvent, FleetStatus } from '@execfleet/protocol';
import { useEffect, useState } from 'react';
import { withQuery } from '../frame/route.ts';
import { fetchJson, hasCode } from '../gateway/api.ts';
import { batched, follow, readEvents, type StreamState } from '../gateway/event-stream.ts';

const SHOWN_EVENTS = 100;
const SHOWN_EVERY_MS = 400;
/** How far back to look for the events that a filter or an ordinary token lets through. */
export const SEARCHED_EVENTS = 10_000;

interface Tail {
  /** Newest first, or undefined until the first have come. */
  events: AuditEvent[] | undefined;
  /** Why those from before the page was opened are missing. */
  problem: string | undefined;
  state: StreamState;
}

export function useTail(kind: string, seesAll: boolean, isPaused: boolean): Tail {
  const [shown, setShown] = useState<{ kind: string; events: AuditEvent[]; problem?: string }>();
  const [state, setState] = useState<StreamState>('connecting');

  useEffect(() => {
    if (isPaused) return undefined;
    const stop = new AbortController();
    const { signal } = stop;
    let lines: string[] = [];
    let problem: string | undefined;
    let after = 0;
    // Only those that are shown are parsed, however fast they come.
    const show = batched(
      () => setShown({ kind, problem, events: lines.slice(-SHOWN_EVENTS).flatMap(asEvent).reverse() }),
      signal,
      SHOWN_EVERY_MS,
    );

    function keep(seq: number, data: string | undefined): void {
      after = seq;
      if (data !== undefined) lines.push(data);
      if (lines.length > 2 * SHOWN_EVENTS) lines = lines.slice(-SHOWN_EVENTS);
    }
    // Past events are read in a separate request, because a followed stream would hang if the archive were unavailable.
    async function path(): Promise<string> {
      const { auditEvents: newest } = await fetchJson<FleetStatus>('status', { signal });
      const readFrom = (from: number): Promise<void> =>
        readEvents(withQuery('audit', { from, kind }), { onEvent: keep, signal });
      [lines, problem, after] = [[], undefined, 0];
      try {
        await readFrom(Math.max(newest - (seesAll && !kind ? SHOWN_EVENTS : SEARCHED_EVENTS), 0) + 1);
      } catch (error) {
        if (signal.aborted || !hasCode(error, 'behind_retention', 'unavailable', 'not_verified')) throw error;
        [lines, problem] = [[], error.message];
        await readFrom(error.reason.oldest ?? newest + 1);
      }
      show();
      return withQuery('audit', { follow: 'true', from: Math.max(after, newest) + 1, kind });
    }
    function onEvent(seq: number, data: string | undefined): void {
      keep(seq, data);
      if (data !== undefined) show();
    }
    void follow({ path, onEvent, onState: setState, signal });
    return () => stop.abort();
  }, [isPaused, kind, seesAll]);

  const { events, problem } = shown?.kind === kind ? shown : {};
  return { events, problem, state };
}

/** Skips lines that are not events. They make verification fail, and are reported there. */
function asEvent(line: string): AuditEvent[] {
  try {
    const event: AuditEvent = JSON.parse(line);
    const isSound = typeof event.seq === 'number' && typeof event.kind === 'string' && typeof event.time === 'string';
    return isSound && event.payload && typeof (event.jobId ?? '') === 'string' ? [event] : [];
  } catch {
    return [];
  }
}
