// Reads what callbacks need of their results, which can be far larger than the bodies that are made of them.
import { type Callback, ExecfleetError, MIB, type StoredResult } from '@execfleet/protocol';
import type { Store } from '@execfleet/store';
import { callbackBody } from './callback-request.ts';

const KEPT_CHARACTERS = 16 * MIB;

export interface Payload {
  body: string;
  /** The job ended because its token was forged, expired or revoked. */
  hasBadToken: boolean;
}

export type PayloadReader = (id: string, subject: string, callback: Callback) => Promise<Payload>;

/** One result is read at a time, and subjects take turns. */
export function createPayloadReader(store: Pick<Store, 'inspect'>): PayloadReader {
  const lastOfSubject = new Map<string, Promise<unknown>>();
  let last: Promise<unknown> = Promise.resolve();
  // Those of large results, or each attempt at a dead receiver would parse megabytes again.
  const kept = new Map<string, Payload>();
  let keptCharacters = 0;

  function keep(id: string, payload: Payload): void {
    kept.set(id, payload);
    keptCharacters += payload.body.length;
    for (const [oldest, { body }] of kept) {
      if (keptCharacters <= KEPT_CHARACTERS) break;
      kept.delete(oldest);
      keptCharacters -= body.length;
    }
  }

  async function read(id: string, subject: string, callback: Callback): Promise<Payload> {
    const known = kept.get(id);
    if (known) return known;
    const status = await store.inspect(id);
    if (status.state !== 'finished' || status.subject !== subject)
      throw new ExecfleetError('unavailable', `the record of job ${id} is damaged`);
    const { result } = status;
    const payload = { body: callbackBody(callback, result), hasBadToken: result.error?.code === 'unauthenticated' };
    if (outputLength(result) > payload.body.length) keep(id, payload);
    return payload;
  }

  return (id, subject, callback) => {
    const reading = Promise.resolve(lastOfSubject.get(subject)).then(() => {
      const inTurn = last.then(() => read(id, subject, callback));
      last = inTurn.catch(() => {});
      return inTurn;
    });
    const ended: Promise<unknown> = reading
      .catch(() => {})
      .then(() => lastOfSubject.get(subject) === ended && lastOfSubject.delete(subject));
    lastOfSubject.set(subject, ended);
    return reading;
  };
}

function outputLength(result: StoredResult): number {
  return [result, ...(result.steps ?? [])].reduce((sum, { stdout, stderr }) => sum + stdout.length + stderr.length, 0);
}
