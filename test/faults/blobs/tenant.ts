// A subject whose jobs use the blob store. It notes what each job should have printed, for the checker to compare.
import { createHash, randomUUID } from 'node:crypto';
import { type ConnectOptions, connect, type JobInput, type Result } from 'execfleet';
import { onTestFinished } from 'vitest';
import type { Fleet } from '../fleet.ts';
import { persistently } from '../jobs.mjs';

const MOST_TRIES = 10;

export interface Wanted {
  /** What the job breaks if it prints anything else. */
  promise: string;
  stdout: string;
  /** The digest of the file `out`, if the job collects it. */
  out?: string;
}

export const sha256 = (data: string | Buffer) => createHash('sha256').update(data).digest('hex');

export const isFaultOfTheFleet = ({ outcome, error }: Result) =>
  outcome === 'worker_lost' || error?.code === 'unavailable';

export async function startTenant({ tokenFor, store }: Fleet, subject: string, way: ConnectOptions) {
  const client = await connect({ ...way, token: await tokenFor(subject) });
  onTestFinished(client.close);
  const jobs: (Wanted & { result: Result })[] = [];
  const deleted: string[] = [];

  async function submit(job: JobInput, wanted: Wanted) {
    const whole = { limits: { memoryBytes: '32m', timeoutMs: '10m' }, idempotencyKey: randomUUID(), ...job };
    const { id } = await persistently(() => client.submit(whole, { waitForRoom: true }));
    return async (): Promise<Result> => {
      const result = await persistently(() => client.result(id));
      jobs.push({ ...wanted, result });
      return result;
    };
  }
  const run = async (job: JobInput, wanted: Wanted) => (await submit(job, wanted))();

  return {
    ...{ subject, client, jobs, deleted, submit, run },
    /** For a job that does no harm if it runs twice. */
    async runToTheEnd(job: JobInput, wanted: Wanted) {
      for (let tries = 1; ; tries++) {
        const result = await run(job, wanted);
        if (!isFaultOfTheFleet(result)) return result;
        if (tries === MOST_TRIES) throw new Error(`a job of ${subject} keeps failing: ${result.error?.message}`);
        await store.isBack();
      }
    },
    async delete(ref: string) {
      // It may have expired, or an earlier try may have lost only its reply.
      await persistently(() => client.blobs.delete(ref)).then(
        () => deleted.push(ref),
        (error) => error.code === 'not_found' || Promise.reject(error),
      );
    },
  };
}

export type Tenant = Awaited<ReturnType<typeof startTenant>>;
