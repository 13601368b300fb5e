// A short result is sent to the process that waits for it, on a channel of that process's own. A message can be missed,
// so this only spares it reading the result.
import { randomUUID } from 'node:crypto';
import { finishedChannel, inboxChannel, type PubSub } from '../redis/pubsub.ts';

/** What has been heard of a job since before it was admitted. */
export interface Expected {
  /** Silence no longer shows that the job is waiting: it may have ended unheard, or be overdue. */
  needsLookUp: boolean;
  /** Its result. */
  json?: string;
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
    const hearsAll = [inboxChannel(address), finishedChannel(subject)].map(isSubscribed).every(Boolean);
    const stopListening = listen(id, () => {
      expected.needsLookUp = true;
    });
    const expected: Expected = {
      needsLookUp: !hearsAll,
      forget: () => void (expecting.delete(id) && stopListening()),
    };
    expecting.set(id, expected);
    return expected;
  }

  return { address, expect };
}
