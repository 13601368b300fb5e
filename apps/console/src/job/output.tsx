import type { JobSummary } from '@execfleet/protocol';
import { type ReactNode, useEffect, useLayoutEffect, useRef, useState } from 'react';
import { batched, follow, type StreamState } from '../gateway/event-stream.ts';
import { Panel } from '../parts/basics.tsx';
import { Empty, Loading, StreamStatus } from '../parts/states.tsx';
import { Pieces } from './output-text.tsx';
import { type Piece, Transcript } from './transcript.ts';

const SHOWN_EVERY_MS = 100;
const NEAR_THE_END_PX = 24;

interface OutputProps {
  path: string;
  job: JobSummary;
  /** The gateway or Redis is not answering, which a stream that waits does not show. */
  isCutOff: boolean;
  onEnd(): unknown;
}

export function Output({ path, job: { state, outcome }, isCutOff, onEnd }: OutputProps): ReactNode {
  const [reading] = useState(() => ({ transcript: new Transcript(), after: 0, followsEnd: true }));
  const [pieces, setPieces] = useState<Piece[]>([]);
  const [stream, setStream] = useState<StreamState>('connecting');
  const box = useRef<HTMLPreElement>(null);
  const isWanted = stream !== 'ended';

  useEffect(() => {
    if (!isWanted) return undefined;
    const stop = new AbortController();
    const { signal } = stop;
    const show = batched(() => setPieces([...reading.transcript.pieces]), signal, SHOWN_EVERY_MS);
    void follow({
      path: () => `${path}/output?after=${reading.after}`,
      onEvent(seq, data) {
        reading.after = seq;
        if (data) reading.transcript.add(JSON.parse(data));
        show();
      },
      onState(next) {
        setStream(next);
        if (next !== 'ended') return;
        reading.transcript.end();
        show();
        onEnd();
      },
      signal,
    });
    return () => stop.abort();
  }, [isWanted, path, reading, onEnd]);

  useLayoutEffect(() => {
    if (pieces.length > 0 && reading.followsEnd) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [pieces, reading]);

  function onScroll(): void {
    const { scrollHeight, scrollTop, clientHeight } = box.current as HTMLElement;
    reading.followsEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX;
  }

  function whyEmpty(): ReactNode {
    if (stream instanceof Error) return <Empty title="The output cannot be read" />;
    if (outcome === 'worker_lost' && stream === 'ended') return <Empty title="None of it reached the fleet" />;
    if (stream === 'ended' && reading.transcript.pieces.length === 0) return <Empty title="It wrote nothing" />;
    if (stream === 'connecting' || state === 'finished') return <Loading />;
    return <Empty title={state === 'waiting' ? 'It has not started' : 'It has written nothing yet'} />;
  }

  const aside = (
    <>
      {pieces.some(({ kind }) => kind === 'stderr') && <span className="dot warn">stderr</span>}
      {outcome === 'worker_lost' && <span className="quiet">what its worker had not sent is lost</span>}
      <StreamStatus state={isCutOff && stream === 'live' ? 'stalled' : stream} />
    </>
  );
  return (
    <Panel title="Output" aside={aside}>
      {pieces.length === 0 ? (
        whyEmpty()
      ) : (
        <div className="body stack">
          <pre
            ref={box}
            className="sunken output"
            role="log"
            aria-live="off"
            aria-label="What the job wrote"
            // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must take the focus
            tabIndex={0}
            onScroll={onScroll}
          >
            <Pieces pieces={pieces} />
          </pre>
          {reading.transcript.isCut && (
            <p className="quiet">
              The start is left out here. <code>execfleet logs</code> prints all that is kept.
            </p>
          )}
        </div>
      )}
    </Panel>
  );
}
