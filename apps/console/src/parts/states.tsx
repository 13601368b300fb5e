// What stands in for data that is on its way, missing, partial or stale.
import type { Coverage } from '@execfleet/protocol';
import type { UseQueryResult } from '@tanstack/react-query';
import { Component, type ReactNode } from 'react';
import { plainMessage, sentence, time } from '../format.ts';
import { hasCode } from '../gateway/api.ts';
import type { StreamState } from '../gateway/event-stream.ts';
import type { Tone } from '../job-badge.ts';

export function Loading(): ReactNode {
  return (
    <div className="loading" role="status">
      <span className="unseen">Loading</span>
      <i />
      <i />
      <i />
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Notice({ tone, title, children }: { tone: Tone; title: string; children?: ReactNode }): ReactNode {
  return (
    <div className={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <strong>{title}</strong> <span>{children}</span>
    </div>
  );
}

/** In place of a query's data, while it has none. */
export function Pending({ query }: { query: UseQueryResult }): ReactNode {
  return query.errorUpdateCount > 0 ? <Empty title="This could not be loaded" /> : <Loading />;
}

/** In place of a whole page, while its one query has no data. */
export function PendingPage({ query }: { query: UseQueryResult }): ReactNode {
  return (
    <>
      <QueryError queries={[query]} />
      <Pending query={query} />
    </>
  );
}

/** Says why, if any of a page's queries is failing. */
export function QueryError({ queries }: { queries: UseQueryResult[] }): ReactNode {
  const failing = queries.find(({ error }) => error);
  if (!failing?.error) return null;
  if (hasCode(failing.error, 'invalid_args', 'permission_denied'))
    return <Notice tone="bad" title={sentence(failing.error.message)} />;
  return (
    <Notice tone="bad" title={sentence(failing.error.message)}>
      {failing.dataUpdatedAt > 0 && `What is shown is from ${time(failing.dataUpdatedAt, 'second')}. `}Trying again.
    </Notice>
  );
}

export function CoverageNote({ coverage }: { coverage: Coverage | undefined }): ReactNode {
  if (!coverage || coverage.progress === 1) return null;
  const shown = `Jobs from before ${time(coverage.since)} are not counted`;
  return coverage.problem ? (
    <Notice tone="warn" title={`${shown}.`}>
      {sentence(coverage.problem)}
    </Notice>
  ) : (
    <Notice tone="accent" title={`Reading the jobs: ${Math.floor(coverage.progress * 100)}%.`}>
      {shown} yet.
    </Notice>
  );
}

export function StreamStatus({ state }: { state: StreamState | 'paused' | 'stalled' }): ReactNode {
  if (state === 'ended') return null;
  const isFailure = state instanceof Error;
  return (
    <span
      role="status"
      className={`dot ${isFailure || state === 'stalled' ? 'bad' : state === 'live' ? 'good' : 'quiet'}`}
    >
      {isFailure ? plainMessage(state.message) : state}
    </span>
  );
}

/** Keeps a fault in one page from blanking the whole console. */
export class ErrorBoundary extends Component<{ children: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown): { error: unknown } {
    return { error };
  }

  override render(): ReactNode {
    if (!this.state.error) return this.props.children;
    return (
      <Notice tone="bad" title="This page could not be drawn.">
        {String(this.state.error)}
      </Notice>
    );
  }
}
