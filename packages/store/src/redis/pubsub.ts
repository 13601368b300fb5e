import { waitAtMost } from '@execfleet/runtime';
import type { Connection } from './connection.ts';

/** Carries the id of each running job that is to be stopped, or whose output is now wanted. */
export const STOP_CHANNEL = 'stop';

/** Tells workers that there is a new pool, whose queue some of them are to read. */
export const POOLS_CHANNEL = 'pools';

/** Carries the id of each of the subject's jobs that ends, and of each session that opens. */
export function finishedChannel(subject: string): string {
  return `finished:${subject}`;
}

/** Carries "ID RESULT" to one process, just before the id goes on its subject's channel. */
export function inboxChannel(address: string): string {
  return `finished:to:${address}`;
}

/**
 * Carries "run ID" for a job that has one of the worker's slots, "take ID" for a job in one of its sessions, and
 * "input ID" when one of its jobs has been sent more. A job's record may follow its id.
 */
export function workerChannel(worker: string): string {
  return `worker:${worker}`;
}

/** Carries "output ID" when one of the subject's jobs has more, and "room ID" when it can take more input. */
export function outputChannel(subject: string): string {
  return `output:${subject}`;
}

/** A longer message has a record or a result in it, and looking it up would mean hashing all of that. */
const LONGEST_TOPIC = 128;

export type PubSub = ReturnType<typeof createPubSub>;

/** A message can be missed, so it is only a reason to look at Redis again. A topic is a channel or a job's id. */
export function createPubSub({ call, dedicated, prefix, closed }: Connection) {
  const listeners = new Map<string, Set<(id?: string) => void>>();
  const subscriptions = new Map<string, Promise<unknown>>();
  const confirmed = new WeakSet<Promise<unknown>>();
  const subscriber = dedicated((redis) =>
    redis.on('end', startOver).on('message', (channel: string, id: string) => {
      if (id.length <= LONGEST_TOPIC) wake(id, id);
      wake(channel.slice(prefix.length), id);
    }),
  );

  function wake(topic: string, id?: string): void {
    for (const listener of listeners.get(topic) ?? []) listener(id);
  }

  // Woken waiters subscribe again before they look, so nothing falls between two connections.
  function startOver(): void {
    subscriptions.clear();
    for (const topic of listeners.keys()) wake(topic);
  }
  closed.addEventListener('abort', startOver);

  /** Resolves once the channel's messages are coming in. */
  function subscribe(channel: string): Promise<unknown> {
    const known = subscriptions.get(channel);
    if (known) return known;
    const subscription = call(() => subscriber.get().subscribe(prefix + channel));
    subscriptions.set(channel, subscription);
    subscription.then(
      () => confirmed.add(subscription),
      () => subscriptions.delete(channel),
    );
    return subscription;
  }

  /** True if the channel's messages are coming in already. If not, this subscribes without waiting. */
  function isSubscribed(channel: string): boolean {
    return confirmed.has(subscribe(channel));
  }

  /** Returns how to stop. Every listener is also woken, with no id, when messages may have been missed. */
  function listen(topic: string, listener: (id?: string) => void): () => void {
    const group = listeners.get(topic) ?? new Set();
    listeners.set(topic, group.add(listener));
    return () => {
      if (group.delete(listener) && group.size === 0) listeners.delete(topic);
    };
  }

  /** Listens while `look` reads Redis, so that a message from that time is not lost. Its `wait` ends at the first one. */
  async function whileListening<Value>(
    { channels, topics = channels, signal }: { channels: string[]; topics?: string[]; signal?: AbortSignal },
    look: (wait: (mostMs: number) => Promise<unknown>) => Promise<Value>,
  ): Promise<Value> {
    let notify = (): void => {};
    const woken = new Promise<void>((resolve) => {
      notify = () => resolve();
    });
    const stops = topics.map((topic) => listen(topic, notify));
    signal?.addEventListener('abort', notify);
    try {
      await Promise.all(channels.map(subscribe));
      return await look((mostMs) => waitAtMost(woken, mostMs));
    } finally {
      for (const stop of stops) stop();
      signal?.removeEventListener('abort', notify);
    }
  }

  return { subscribe, isSubscribed, listen, whileListening };
}
