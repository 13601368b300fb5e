import { bytesOf } from '@execfleet/protocol';
import type { Client } from '@execfleet/sdk';
import { clientOnStore } from '@execfleet/sdk/in-process';
import { noSuchJob, type Peek, type Store } from '@execfleet/store';
import type { Caller } from '../http/auth.ts';
import type { Share } from '../limits/budget.ts';
import { readJobStatus } from '../responses/job-status.ts';

/** A file is held as bytes, as base64 and as text. */
const COPIES_OF_A_FILE = 3;

/** A client that reads only the caller's own jobs, and each only once there is memory for it. */
export function clientFor(store: Store, { token, claims }: Caller, share: Share): Client {
  async function peek(id: string): Promise<Peek> {
    const job = await store.peek(id);
    if (job.subject !== claims.sub) throw noSuchJob(id);
    return job;
  }

  const bounded: Store = {
    ...store,
    inspect: async (id) => readJobStatus(store, await peek(id), share),
    async awaitResult(id, { signal = new AbortController().signal } = {}) {
      const job = await store.awaitEnd(await peek(id), signal);
      const status = await readJobStatus(store, job, share);
      if (status.state !== 'finished') throw noSuchJob(id);
      await share.reserve(job.resultBytes + COPIES_OF_A_FILE * bytesOf(status.result));
      return store.withContents(status.result);
    },
    close() {},
  };
  return clientOnStore(bounded, token, claims);
}
