// A short result is sent to the process that waits for it, on a channel of that process's own. A message can be missed,
// so this only spares it reading the result.
import { randomUUID } from 'node:crypto';
import { finishedChannel, inboxChannel, type PubSub } from '../redis/pubsub.ts';

/** What has been heard of a job since before it was admitted. */
export interface Expected {
  mayHaveEnded: boolean;
  /** Its result. */
  json?: string;
  forget(): void;
}

export type Inbox = ReturnType<typeof createInbox>;

export function createInbox({ listen, subscribe }: PubSub) {
  const address = randomUUID();
  const expecting = new Map<string, Expected>();

  listen(inboxChannel(address), (message = '') => {
    const space = message.indexOf(' ');
    const expected = expecting.get(message.slice(0, space));
    if (expected) expected.json = message.slice(space + 1);
  });

  async function expect(id: string, subject: string): Promise<Expected> {
    const stopListening = listen(id, () => {
      expected.mayHaveEnded = true;
    });
    const expected: Expected = { mayHaveEnded: false, forget: () => void (expecting.delete(id) && stopListening()) };
    expecting.set(id, expected);
    try {
      await Promise.all([subscribe(inboxChannel(address)), subscribe(finishedChannel(subject))]);
      return expected;
    } catch (error) {
      expected.forget();
      throw error;
    }
  }

  return { address, expect };
}
