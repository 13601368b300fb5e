import { setTimeout as delay } from 'node:timers/promises';
import { KIB, type OutputChunk } from '@execfleet/protocol';
import { excerpt } from '../answers/excerpt.ts';

const EVERY_MS = 100;
/** Clients that time a call out start their clock again on progress. */
const HEARTBEAT_MS = 10_000;
/** The official client drops a notification that it reads together with the call's answer. */
const BEFORE_ANSWER_MS = 25;
const MESSAGE_BYTES = 16 * KIB;
const LEFT_OUT = 'output came too fast to show';

export type Notify = (message: string | undefined) => Promise<void>;

/** Passes output on until the job ends, in a bounded number of messages of a bounded size. */
export async function reportOutput(chunks: AsyncIterable<OutputChunk>, notify: Notify): Promise<void> {
  let [unsent, sentAt] = ['', performance.now() - EVERY_MS];
  let sending: Promise<void> | undefined;
  const quietMs = (): number => performance.now() - sentAt;

  // While a slow client is being written to, output gathers here, and no second message waits.
  function send(): Promise<void> {
    if (sending) return sending;
    const message = excerpt(unsent, MESSAGE_BYTES, LEFT_OUT) || undefined;
    [unsent, sentAt] = ['', performance.now()];
    sending = notify(message)
      .catch(() => {})
      .finally(() => {
        sending = undefined;
      });
    return sending;
  }

  const timer = setInterval(() => (unsent || quietMs() >= HEARTBEAT_MS) && send(), EVERY_MS);
  try {
    for await (const { text, missed } of chunks) {
      unsent += missed > 0 ? `\n[... ${LEFT_OUT} ...]\n${text}` : text;
      if (unsent.length > 8 * MESSAGE_BYTES) unsent = excerpt(unsent, 2 * MESSAGE_BYTES, LEFT_OUT);
      if (unsent && quietMs() >= EVERY_MS) void send();
    }
  } finally {
    clearInterval(timer);
  }
  await sending;
  if (unsent) await send();
  if (quietMs() < BEFORE_ANSWER_MS) await delay(BEFORE_ANSWER_MS - quietMs());
}
