// Takes callbacks from their BullMQ queue and sends them. They take none of the worker's slots.
import { setTimeout as delay } from 'node:timers/promises';
import { startPeriodicTask, throttleErrors } from '@execfleet/runtime';
import type { WorkerContext } from '../context.ts';
import { createPayloadReader } from './payload-reader.ts';
import { sendCallback } from './send-callback.ts';

const EVERY_MS = 1000;
const MOST_AT_ONCE = 512;

export function startCallbackSender(context: WorkerContext) {
  const { store, log, leaseMs } = context;
  const onError = throttleErrors((reason) => log.warn({ reason }, 'could not process callbacks'));
  const stopping = new AbortController();
  const sending = new Set<Promise<unknown>>();
  let isReading = false;
  const readPayload = createPayloadReader(store);

  async function send(id: string): Promise<void> {
    const { policy } = context.rules;
    const attempt = await store.claimCallback(id, policy.callbacks.timeoutMs + leaseMs);
    if (!attempt) return;
    const ending = await sendCallback(attempt, policy, readPayload, context.upstreamProxy);
    await attempt.end(ending);
    if (ending.how === 'failed') log.warn({ jobId: id, reason: ending.problem }, 'gave up on a callback');
  }

  function take(id: string): boolean {
    if (sending.size >= MOST_AT_ONCE || stopping.signal.aborted) return false;
    const sent: Promise<unknown> = send(id)
      .catch(onError)
      .finally(() => sending.delete(sent));
    sending.add(sent);
    return true;
  }

  async function read(signal: AbortSignal): Promise<void> {
    const fetch = store.openCallbackReader({ take, onError, signal });
    while (!signal.aborted) {
      try {
        await (sending.size < MOST_AT_ONCE ? fetch(MOST_AT_ONCE - sending.size) : Promise.race(sending));
      } catch (error) {
        if (signal.aborted) return;
        onError(error);
        await delay(EVERY_MS);
      }
    }
  }

  async function release(): Promise<void> {
    // The reader costs a connection, which a fleet without callbacks is spared.
    if (!(await store.releaseCallbacks()) || isReading) return;
    isReading = true;
    void read(stopping.signal);
  }

  const releasing = startPeriodicTask(EVERY_MS, release, onError);
  return {
    /** Takes no more, and resolves once those in hand have ended. Another worker sends any that are cut short. */
    stop(): Promise<unknown> {
      stopping.abort();
      void releasing.stop();
      return Promise.all(sending);
    },
  };
}
