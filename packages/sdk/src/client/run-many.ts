import { EventEmitter, once, setMaxListeners } from 'node:events';
import { ExecfleetError, type Result } from '@execfleet/protocol';
import type { JobHandle } from './client.ts';
import { isAboutOneJob, refusalResult } from './refusal.ts';

interface Pacing {
  ordered: boolean;
  window: number;
  signal?: AbortSignal;
  /** Whether `submit` may be called while earlier calls are unanswered. By default it may not. */
  hasRoom?(): boolean;
}

/**
 * Jobs are submitted in order, while their results are awaited side by side. If the iterable or
 * Redis fails, or `signal` aborts, the results of the jobs before that point are still yielded, and then it throws.
 */
export async function* runMany(
  submit: (job: unknown, abortSubmit: AbortSignal) => Promise<Pick<JobHandle, 'result'>>,
  jobs: Iterable<unknown> | AsyncIterable<unknown>,
  { ordered, window, signal, hasRoom }: Pacing,
): AsyncGenerator<Result, void> {
  if (typeof jobs !== 'object' || !(Symbol.iterator in Object(jobs) || Symbol.asyncIterator in Object(jobs))) {
    throw new ExecfleetError('invalid_args', 'runMany takes a list or another iterable of jobs');
  }
  signal?.throwIfAborted();
  const [noMoreJobs, consumerLeft] = [new AbortController(), new AbortController()];
  setMaxListeners(0, consumerLeft.signal);
  const changes = new EventEmitter();
  const changed = (): Promise<unknown> => once(changes, 'change');
  function stopFeeding(): void {
    noMoreJobs.abort(signal?.reason);
    changes.emit('change');
  }
  signal?.addEventListener('abort', stopFeeding);

  const toYield: Promise<Result>[] = [];
  let outstanding = 0;
  let feeding = true;
  let submitting = 0;

  function enqueueResult(result: Promise<Result>): void {
    toYield.push(result);
    changes.emit('change');
  }

  function expectResult({ result }: { result: Promise<Result> }): void {
    outstanding++;
    const settled = result.catch(() => {});
    if (ordered) enqueueResult(result);
    else void settled.then(() => enqueueResult(result));
  }

  const mayTakeAnother = (): boolean => outstanding + submitting < window && (submitting === 0 || hasRoom?.() === true);

  async function feed(): Promise<void> {
    // Each answer is taken after the one before it, and none after one that has failed.
    let answered = Promise.resolve();
    for await (const job of jobs) {
      noMoreJobs.signal.throwIfAborted();
      submitting++;
      const begun = begin(job);
      begun.then(({ result }) => result).catch(() => {});
      answered = answered.then(() => begun).then(expectResult);
      void answered
        .catch((error: unknown) => noMoreJobs.abort(error))
        .finally(() => {
          submitting--;
          changes.emit('change');
        });
      while (!mayTakeAnother() && !noMoreJobs.signal.aborted) await changed();
      noMoreJobs.signal.throwIfAborted();
    }
  }

  async function begin(job: unknown): Promise<{ result: Promise<Result> }> {
    try {
      const handle = await submit(job, noMoreJobs.signal);
      return { result: handle.result({ signal: consumerLeft.signal }) };
    } catch (error) {
      // A refusal is an answer even after an abort, since later jobs of the same request may have been accepted.
      if (error === noMoreJobs.signal.reason || !isAboutOneJob(error)) noMoreJobs.signal.throwIfAborted();
      return { result: Promise.resolve(refusalResult(error, job)) };
    }
  }

  const fed = feed().finally(() => {
    feeding = false;
    changes.emit('change');
  });
  fed.catch(() => {});

  try {
    // After an abort, wait for a submission that is in flight, but not for an iterable that has stalled.
    while (outstanding > 0 || submitting > 0 || (feeding && !noMoreJobs.signal.aborted)) {
      const next = toYield.shift();
      if (!next) {
        await changed();
        continue;
      }
      yield await next;
      outstanding--;
      changes.emit('change');
    }
    signal?.throwIfAborted();
    noMoreJobs.signal.throwIfAborted();
    await fed;
  } finally {
    signal?.removeEventListener('abort', stopFeeding);
    stopFeeding();
    consumerLeft.abort();
  }
}
