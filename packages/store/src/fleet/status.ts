import { DEFAULT_QUEUE_BOUNDS, type FleetStatus, workerStatusSchema } from '@execfleet/protocol';
import type { StoreContext } from '../context.ts';
import { RECORD_BYTES } from '../redis/scripts.ts';
import { readPools } from './pools.ts';

/** With `subject`, it leaves out what concerns other subjects alone. */
export async function readStatus(context: StoreContext, subject?: string): Promise<FleetStatus> {
  const { call, master, prefix } = context;
  const [now, state, bounds, waiting, outcomes, workers, present, running, arrivals, notary] = await call(
    async (client) => {
      const [seconds = 0, microseconds = 0] = await master().time();
      const now = Number(seconds) * 1000 + Number(microseconds) / 1000;
      const numbersIn = (name: string) => client.hgetall(prefix + name).then(toNumbers);
      return Promise.all([
        now,
        numbersIn('state'),
        numbersIn('bounds'),
        numbersIn('waiting'),
        numbersIn('outcomes'),
        client.hgetall(`${prefix}workers`),
        client.zrangebyscore(`${prefix}presence`, now, '+inf'),
        client.zcard(`${prefix}leases`),
        client.zrangebyscore(`${prefix}arrivals`, '-inf', '+inf', 'WITHSCORES', 'LIMIT', 0, 1),
        client.hgetall(`${prefix}notary`),
      ]);
    },
  );
  const sealed = Number(notary.size ?? 0);
  // A corrupt stream has no lag to report. The notary reports the break.
  const unsealed = await call((client) => client.xread('COUNT', 1, 'STREAMS', `${prefix}audit`, `${sealed}-0`)).catch(
    () => null,
  );
  const unsealedSince = /"time":"([^"]+)","v":\d+}$/.exec(unsealed?.[0]?.[1][0]?.[1][1] ?? '')?.[1];
  const ageOf = (ms: number): number => Math.max(Math.round(now - ms), 0) || 0;
  const { indexedBytes = 0, resultBytes = 0, evictedBytes = 0 } = state;
  const { inputBytes = 0, records = 0, workspaces = 0, auditBytes = 0, blobIndexBytes = 0, trackedBytes = 0 } = state;
  const { callbacksPending: pending = 0, callbacksDelivered: delivered = 0, callbacksFailed: failed = 0 } = state;
  return {
    waiting: state.waiting ?? 0,
    oldestWaitingMs: ageOf(Number(arrivals[1])),
    running,
    waitingBySubject: Object.fromEntries(Object.entries(waiting).filter(([name]) => (subject ?? name) === name)),
    ...(await readPools(context, present, subject)),
    bounds: { ...DEFAULT_QUEUE_BOUNDS, ...bounds },
    storedBytes: {
      inputs: inputBytes,
      results: indexedBytes + resultBytes,
      records: (records + workspaces) * RECORD_BYTES + evictedBytes + blobIndexBytes + trackedBytes,
      audit: auditBytes,
    },
    outcomes,
    callbacks: { pending, delivered, failed },
    auditEvents: state.auditSeq ?? 0,
    auditLagMs: ageOf(Date.parse(unsealedSince ?? '')),
    notary:
      notary.checkpoint === undefined && !notary.problem
        ? null
        : {
            running: Number(notary.heldUntil) > now,
            sealed,
            trimmed: Number(notary.trimmed ?? 0),
            checkpoint: notary.checkpoint ?? '',
            problem: notary.problem || null,
          },
    workers: Object.entries(workers)
      .filter(([id]) => present.includes(id))
      // A newer worker may describe itself in a way that this version cannot read.
      .flatMap(([, json]) => workerStatusSchema.safeParse(JSON.parse(json)).data ?? []),
  };
}

function toNumbers(hash: Record<string, string>): Record<string, number> {
  return Object.fromEntries(Object.entries(hash).map(([field, value]) => [field, Number(value)]));
}
