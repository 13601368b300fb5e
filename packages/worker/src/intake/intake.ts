// Jobs reach a worker on its own channel, in the reply to its last result, from its pools' queues, and from the outbox.
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { isLeftForNewer } from '@execfleet/protocol';
import { throttleErrors } from '@execfleet/runtime';
import type { JobRecord } from '@execfleet/store';
import type { Delivery, WorkerContext } from '../context.ts';
import { AuthorizationAbandoned } from '../jobs/authorize-job.ts';
import { processJob } from '../jobs/process-job.ts';

const PAUSE_AFTER_ERROR_MS = 500;
/** A fetch comes back within a few seconds, even with no job. */
const STALLED_MS = 15_000;

export type Intake = ReturnType<typeof startIntake>;

export function startIntake(context: WorkerContext) {
  const { id: worker, store, capacity, images, running, log, draining } = context;
  const inHand = new Map<string, Promise<void>>();
  const withoutSlot = new Set<string>();
  const readers = new Map<string, AbortController>();
  const warn = throttleErrors((reason) => draining.aborted || log.warn({ reason }, 'queue error'));
  const warnOfNewer = throttleErrors((reason) => log.warn(reason));
  const freeSlots = (): number => (draining.aborted ? 0 : capacity.slots - (inHand.size - withoutSlot.size));
  let progressAt = performance.now();

  /** False if there is no room for the job. */
  function take(id: string, record?: JobRecord): boolean {
    if (freeSlots() <= 0) return false;
    let following: Delivery | undefined;
    function takeNext(id: string, record: JobRecord | undefined): void {
      following = { id, record };
    }
    function freeSlot(): void {
      withoutSlot.add(id);
      capacity.hold(id);
    }
    handle({ id, record, next: { worker, take: takeNext }, freeSlot }, () => following && takeOrPassOn(following));
    return true;
  }

  /** For a job that no other worker has heard of. */
  function takeOrPassOn({ id, record }: Delivery): void {
    if (!take(id, record) && record?.releasedTo) void store.enqueue([[id, record.releasedTo]]);
  }

  function takeInSession(id: string, record?: Delivery['record']): void {
    if (draining.aborted || inHand.has(id)) return;
    withoutSlot.add(id);
    handle({ id, record, isInSession: true });
  }

  function handle(delivery: Delivery, then?: () => void): void {
    const { id } = delivery;
    if (inHand.has(id)) return;
    const processing = processJob(context, delivery)
      .catch((error: unknown) => {
        if (isLeftForNewer(error)) warnOfNewer(error);
        else if (!(error instanceof AuthorizationAbandoned))
          log.error({ jobId: id, err: error }, 'could not process a job');
      })
      .finally(() => {
        inHand.delete(id);
        withoutSlot.delete(id);
        running.delete(id);
        images.release(id);
        capacity.release(id);
        then?.();
      });
    inHand.set(id, processing);
  }

  async function read(pool: string, stopped: AbortSignal): Promise<void> {
    const fetch = store.openPoolReader(pool, { take, onError: warn, signal: stopped });
    while (!stopped.aborted) {
      try {
        await (freeSlots() > 0 ? fetch(freeSlots()) : once(capacity, 'change'));
        progressAt = performance.now();
      } catch (error) {
        if (!stopped.aborted) warn(error);
        await delay(PAUSE_AFTER_ERROR_MS);
      }
    }
  }

  /** Reads the queues of these pools from now on, and no others. */
  function readPools(pools: string[]): void {
    for (const [pool, reader] of readers) if (!pools.includes(pool) && readers.delete(pool)) reader.abort();
    for (const pool of draining.aborted ? [] : pools.filter((each) => !readers.has(each))) {
      const reader = new AbortController();
      readers.set(pool, reader);
      void read(pool, reader.signal);
    }
  }

  draining.addEventListener('abort', () => readPools([]));
  return {
    take,
    takeOrPassOn,
    takeInSession,
    readPools,
    /** False if there is room for a job, and no fetch has come back of late. */
    isFlowing: () => freeSlots() <= 0 || performance.now() - progressAt < STALLED_MS,
    /** Resolves once the jobs now in hand have been dealt with. */
    drained: () => Promise.all(inHand.values()),
  };
}
