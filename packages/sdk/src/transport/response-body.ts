/**
 * A response's body, which is cancelled when the signal aborts, whether or not anyone is reading it. Piping it through
 * a stream would do the same, but takes a fifth of a short request's CPU time.
 */
export function bodyUntilAborted({ body }: Response, signal: AbortSignal): AsyncGenerator<Buffer, void> {
  const reader = body?.getReader();
  const cancel = (): void => void reader?.cancel(signal.reason).catch(() => {});
  if (signal.aborted) cancel();
  signal.addEventListener('abort', cancel);

  async function* pieces(): AsyncGenerator<Buffer, void> {
    while (reader) {
      const { done, value } = await reader.read();
      // To its reader, a body that has been cancelled looks complete.
      signal.throwIfAborted();
      if (done) break;
      yield Buffer.from(value.buffer, value.byteOffset, value.length);
    }
    signal.removeEventListener('abort', cancel);
  }
  return pieces();
}
