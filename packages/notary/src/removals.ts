// An event that records a removal excuses the log's missing start, and anyone who can write to Redis can add events.
// So the notary signs its own, and seals no others.
import { type KeyObject, sign, verify } from 'node:crypto';
import { fromBase64, type LogStart, readEvent, removalIn } from '@execfleet/audit';

export interface Removals {
  /** The payload's fields for an event of that cause. */
  signed(cause: 'retention' | 'loss', start: LogStart): LogStart & { signature: string };
  isForged(json: string): boolean;
}

export function removalsOf(namespace: string, key: KeyObject, formerKeys: readonly KeyObject[]): Removals {
  // As JSON, which no checkpoint is.
  const textOf = (cause: string, { through, subtrees }: LogStart): Buffer =>
    Buffer.from(JSON.stringify(['execfleet removal', namespace, cause, through, subtrees]));
  return {
    signed: (cause, start) => ({ ...start, signature: sign(null, textOf(cause, start), key).toString('base64') }),
    isForged(json) {
      const removal = removalIn(json);
      if (!removal) return false;
      const written = readEvent(json)?.payload.signature;
      const signature = fromBase64(typeof written === 'string' ? written : '');
      return ![key, ...formerKeys].some((each) => verify(null, textOf(removal.cause, removal), each, signature));
    },
  };
}
