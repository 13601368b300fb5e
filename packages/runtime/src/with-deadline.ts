// Ways to stop waiting for a promise. None cancels the work itself, and a time may be `Infinity`.

/** Rejects if `work` has not settled within `ms`. */
export function withDeadline<Value>(work: Promise<Value>, ms: number): Promise<Value> {
  if (ms === Infinity) return work;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error('it did not answer in time')), Math.max(ms, 0));
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Settles as `work` does, or resolves to undefined after `ms`. The wait keeps the process alive. */
export function waitAtMost<Value>(work: Promise<Value>, ms: number): Promise<Value | undefined> {
  if (ms === Infinity) return work;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, Math.max(ms, 0), undefined);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Rejects with the signal's reason if that aborts first. */
export function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
