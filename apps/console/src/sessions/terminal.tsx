import type { JobHistory } from '@execfleet/protocol';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { sentence } from '../format.ts';
import { jobLink } from '../frame/route.ts';
import { POLL_MS, usePolled } from '../gateway/api.ts';
import type { StreamState } from '../gateway/event-stream.ts';
import { JobBadge } from '../parts/basics.tsx';
import { Notice, StreamStatus } from '../parts/states.tsx';
import { connectTerminal } from './terminal-connection.ts';

interface TerminalProps {
  job: string;
  /** It has not drawn anything for another screen yet. */
  isNew: boolean;
  token: string;
}

export function Terminal({ job, isNew, token }: TerminalProps): ReactNode {
  const [box, footer] = [useRef<HTMLDivElement>(null), useRef<HTMLAnchorElement>(null)];
  const [state, setState] = useState<StreamState>('connecting');
  const [problem, setProblem] = useState<Error>();

  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    async function start(): Promise<void> {
      // It is as large as the rest of the console, so it is loaded only when it is needed.
      const { openScreen } = await import('./xterm.ts');
      if (signal.aborted || !box.current) return;
      const screen = await openScreen(box.current, signal, () => footer.current?.focus());
      await connectTerminal(screen, { job, isNew, token, signal, onState: setState, onProblem: setProblem });
    }
    start().catch((error: Error) => signal.aborted || setProblem(error));
    return () => stop.abort();
  }, [job, isNew, token, box, footer]);

  return (
    <>
      <div className="terminal-frame">
        <div ref={box} className="terminal-box" />
      </div>
      {problem && state !== 'ended' && <Notice tone="bad" title={sentence(problem.message)} />}
      <div className="row">
        {state === 'ended' ? <Ending job={job} /> : <StreamStatus state={state} />}
        <span className="quiet end">Shift+Tab takes the keyboard out.</span>
        <a ref={footer} className="touch" href={jobLink(job)}>
          Its job
        </a>
      </div>
    </>
  );
}

function Ending({ job }: { job: string }): ReactNode {
  const { data } = usePolled<JobHistory>(`jobs/${job}/history`, (history) => !history?.result && POLL_MS);
  const { message } = data?.result?.error ?? {};
  return (
    <span role="status">
      {data && <JobBadge job={data.job} />} The terminal has ended. {message && sentence(message)}
    </span>
  );
}
