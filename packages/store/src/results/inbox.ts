// A short result is sent to the process that waits for it, on a channel of that process's own. A message can be missed,
// so this only spares it reading the result.
import { randomUUID } from 'node:crypto';
import { waitAtMost } from '@execfleet/runtime';
import { finishedChannel, inboxChannel, type PubSub } from '../redis/pubsub.ts';

/** What has been heard of a job since before it was admitted. */
export interface Expected {
  /** Its result. */
  json?: string;
  /** Resolves early once silence no longer shows that the job is waiting: it may have ended, or be overdue. */
  wait(mostMs: number, signal?: AbortSignal): Promise<unknown>;
  /** Ends any wait, now or later. */
  wake(): void;
  forget(): void;
}

export type Inbox = ReturnType<typeof createInbox>;

export function createInbox({ listen, isSubscribed }: PubSub) {
  const address = randomUUID();
  const expecting = new Map<string, Expected>();

  listen(inboxChannel(address), (message = '') => {
    const space = message.indexOf(' ');
    const expected = expecting.get(message.slice(0, space));
    if (expected) expected.json = message.slice(space + 1);
  });

  /** It waits for nothing, or a job that is submitted later could overtake this one. */
  function expect(id: string, subject: string): Expected {
    let wake = (): void => {};
    const woken = new Promise<void>((resolve) => {
      wake = () => resolve();
    });
    if (![inboxChannel(address), finishedChannel(subject)].map(isSubscribed).every(Boolean)) wake();
    const stopListening = listen(id, wake);
    const expected: Expected = {
      wake,
      wait(mostMs, signal) {
        if (!signal) return waitAtMost(woken, mostMs);
        if (signal.aborted) wake();
        signal.addEventListener('abort', wake);
        return waitAtMost(woken, mostMs).finally(() => signal.removeEventListener('abort', wake));
      },
      forget() {
        wake();
        if (expecting.delete(id)) stopListening();
      },
    };
    expecting.set(id, expected);
    return expected;
  }

  return { address, expect };
}
