import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const BYTES_BETWEEN_COLLECTIONS = 1.5 * 2 ** 20;

let collect: ((options: { type: 'minor' }) => void) | undefined;
let bytesSince = 0;

/**
 * For code that streams many short-lived buffers. They hardly fill V8's young generation, so it would leave them until
 * their size called for a full collection, every few megabytes. Minor ones cost much less.
 */
export function freeBuffersAfter(bytes: number): void {
  bytesSince += bytes;
  if (bytesSince < BYTES_BETWEEN_COLLECTIONS) return;
  bytesSince = 0;
  if (!collect) {
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc');
    setFlagsFromString('--no-expose-gc');
  }
  collect?.({ type: 'minor' });
}
