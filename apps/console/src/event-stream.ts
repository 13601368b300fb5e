// EventSource cannot send a token, so the gateway's streams are read with fetch.
import type { JobError } from '@execfleet/protocol';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import { ApiError, hasCode, POLL_MS, request } from './api.ts';
import { createStore } from './store.ts';

/** A browser has six connections to a gateway for all its tabs, so a hidden one gives its stream up. */
export const isVisible = createStore(!document.hidden);
document.addEventListener('visibilitychange', () => isVisible.set(!document.hidden));

export type StreamState = 'connecting' | 'live' | 'ended' | ApiError;

interface Following {
  /** Asked for each connection, with the failure of the one before. */
  path(failure: ApiError | undefined): string | Promise<string>;
  onEvent(seq: number, data: string | undefined): void;
  onState(state: StreamState): void;
  signal: AbortSignal;
}

/** Connects again after a failure, until the stream ends or the signal aborts. */
export async function follow({ path, onEvent, onState, signal }: Following): Promise<void> {
  for (let failure: ApiError | undefined; !signal.aborted; ) {
    try {
      const { body } = await request(await path(failure), { signal });
      const reader = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
      onState('live');
      for (let read = await reader?.read(); read?.value && !signal.aborted; read = await reader?.read()) {
        const { event, id, data } = read.value;
        if (event === 'end') return onState('ended');
        if (event === 'error') throw new ApiError((JSON.parse(data) as { error: JobError }).error);
        onEvent(Number(id), event ? undefined : data);
      }
      throw new Error('cut');
    } catch (error) {
      if (signal.aborted) return;
      failure =
        error instanceof ApiError ? error : new ApiError({ code: 'unavailable', message: 'the connection was lost' });
      if (hasCode(failure, 'behind_retention') && failure.reason.oldest !== undefined)
        onEvent(failure.reason.oldest - 1, undefined);
      else onState(failure);
      if (hasCode(failure, 'not_found')) return;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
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
