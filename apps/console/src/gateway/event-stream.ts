// EventSource cannot send a token, so the gateway's streams are read with fetch.
import type { JobError } from '@execfleet/protocol';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import { ApiError, hasCode, POLL_MS, request } from './api.ts';

export type StreamState = 'connecting' | 'live' | 'ended' | Error;

/** A gateway sends something every 15 s. */
const SILENCE_MS = 40_000;
const RECONNECT_MS = 250;

/** The gateway had answered, and then the connection ended, as it does behind many a proxy. */
class TruncatedStreamError extends ApiError {}

interface StreamOptions {
  /** With no data for an event that only moves the position on. The stream waits for a promise. */
  onEvent(seq: number, data: string | undefined): void | Promise<void>;
  onState?(state: StreamState): void;
  signal: AbortSignal;
}

/** Resolves at the stream's end, and throws an `ApiError` if it is cut short. */
export async function readEvents(path: string, { onEvent, onState, signal }: StreamOptions): Promise<void> {
  const connection = new AbortController();
  let watchdog: number | undefined;
  function resetWatchdog(): void {
    clearTimeout(watchdog);
    watchdog = window.setTimeout(() => connection.abort(), SILENCE_MS);
  }
  try {
    resetWatchdog();
    const { body } = await request(path, { signal: AbortSignal.any([signal, connection.signal]) });
    const parser = new EventSourceParserStream({ onComment: resetWatchdog });
    const reader = body?.pipeThrough(new TextDecoderStream()).pipeThrough(parser).getReader();
    const next = () => reader?.read().catch(() => undefined);
    onState?.('live');
    for (let read = await next(); read?.value && !signal.aborted; read = await next()) {
      const { event, id, data } = read.value;
      if (event === 'end') return;
      if (event === 'error') throw new ApiError((JSON.parse(data) as { error: JobError }).error);
      resetWatchdog();
      await onEvent(Number(id), event ? undefined : data);
    }
    throw new TruncatedStreamError({ code: 'unavailable', message: 'the connection was lost' });
  } finally {
    clearTimeout(watchdog);
    connection.abort();
  }
}

/**
 * Connects again after a failure, until the stream ends or the signal aborts. `path` is asked each time. A browser has
 * six connections to a gateway for all its tabs, so a hidden tab gives its stream up until it is shown again.
 */
export async function follow(reading: Required<StreamOptions> & { path(): string | Promise<string> }): Promise<void> {
  while (!reading.signal.aborted) {
    const attempt = new AbortController();
    const signal = AbortSignal.any([reading.signal, attempt.signal]);
    document.addEventListener('visibilitychange', () => attempt.abort(), { signal });
    try {
      if (document.hidden) await new Promise((_, reject) => signal.addEventListener('abort', reject));
      await readEvents(await reading.path(), { ...reading, signal });
      return reading.onState('ended');
    } catch (error) {
      if (signal.aborted) continue;
      // If the gateway has really gone, the next try says so.
      const wasCut = error instanceof TruncatedStreamError;
      if (!wasCut) reading.onState(error instanceof Error ? error : new Error(String(error)));
      if (hasCode(error, 'not_found')) return;
      await new Promise((resolve) => setTimeout(resolve, wasCut ? RECONNECT_MS : POLL_MS));
    } finally {
      attempt.abort();
    }
  }
}

/** Calls `show` soon after it has been asked to, and once for a whole burst. */
export function batched(show: () => void, signal: AbortSignal, afterMs: number): () => void {
  let timer: number | undefined;
  function flush(): void {
    if (timer === undefined) return;
    clearTimeout(timer);
    timer = undefined;
    show();
  }
  signal.addEventListener('abort', flush);
  return () => {
    timer ??= window.setTimeout(flush, afterMs);
  };
}
