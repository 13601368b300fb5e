import type { OutputChunk, Result } from '@execfleet/protocol';
import type { Accepted } from '../transport/transport.ts';
import { outputOptionsSchema, readOptions } from './call-options.ts';
import type { JobHandle, OutputOptions, WaitOptions } from './client.ts';
import { inputMethodsOf } from './live-input.ts';

export interface Canceller {
  /** A handle whose job is cancelled when `signal` aborts, or at once if it has. */
  handleFor(job: Accepted, signal: AbortSignal | undefined): JobHandle;
  /** Resolves once every cancel that a signal triggered has reached the fleet or has failed. */
  flushed(): Promise<unknown>;
}

export function createCanceller(): Canceller {
  const sending = new Set<Promise<unknown>>();

  function handleFor(job: Accepted, signal: AbortSignal | undefined): JobHandle {
    let removeListener = (): void => {};
    // If the cancel fails, `result` rejects, so that the caller learns that the job may still be running.
    const cancelFailed = new Promise<never>((_, reject) => {
      if (!signal) return;
      removeListener = onAbort(signal, () => {
        const sent: Promise<unknown> = job
          .requestCancel()
          .catch(reject)
          .finally(() => sending.delete(sent));
        sending.add(sent);
      });
    });
    cancelFailed.catch(() => {});

    async function result(options?: WaitOptions): Promise<Result> {
      const ended = await Promise.race([job.result(options?.signal), cancelFailed]);
      removeListener();
      return ended;
    }
    async function* output(options?: OutputOptions): AsyncGenerator<OutputChunk, void> {
      yield* job.output(readOptions(outputOptionsSchema, options));
    }
    const cancel = (options?: WaitOptions): Promise<Result> => job.requestCancel().then(() => result(options));
    return { id: job.id, result, cancel, output, [Symbol.asyncIterator]: output, ...inputMethodsOf(job) };
  }

  return { handleFor, flushed: () => Promise.all(sending) };
}

const reactions = new WeakMap<AbortSignal, Set<() => void>>();

/** All jobs of a signal share one listener, since Node warns above ten. Returns a function that unsubscribes. */
function onAbort(signal: AbortSignal, react: () => void): () => void {
  const group = reactions.get(signal) ?? new Set();
  if (signal.aborted) react();
  else if (!reactions.has(signal)) {
    reactions.set(signal, group);
    signal.addEventListener('abort', () => group.forEach((each) => void each()));
  }
  group.add(react);
  return () => group.delete(react);
}
