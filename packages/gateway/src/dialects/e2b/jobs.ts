// The jobs that one of E2B's calls becomes. Each is checked, authorised and audited as any other.
import { setTimeout as delay } from 'node:timers/promises';
import { failureOf, sandboxEnded } from '@execfleet/dialects/e2b';
import { checkAgainstToken } from '@execfleet/policy';
import {
  ExecfleetError,
  INPUT_BOUNDS,
  type InputMessage,
  isExecfleetError,
  type Job,
  type JobInput,
  type OutputChunk,
  parseJobWithContents,
  parseStoredJob,
  type StoredResult,
} from '@execfleet/protocol';
import { noSuchJob, type Peek } from '@execfleet/store';
import type { FastifyReply } from 'fastify';
import type { GatewayContext } from '../../context.ts';
import { type Caller, callerOf } from '../../http/auth.ts';
import { abortOnClose } from '../../http/close-signal.ts';
import type { Share } from '../../limits/budget.ts';
import { readJobStatus } from '../../responses/job-status.ts';

/** The SDKs give a request 60 s. */
const WAIT_FOR_ROOM_MS = 30_000;
/** A session has its result just after its jobs have theirs. */
const SESSION_RESULT_MS = 2000;
/** Redis announces no job's start, so it is looked for. */
const LOOK_FOR_START_MS = { first: 5, most: 200 };

export function jobsFor(gateway: GatewayContext, reply: FastifyReply): Jobs {
  return new Jobs(gateway, callerOf(reply.request), abortOnClose(reply, gateway.drain.forcedStop).signal);
}

/** One caller's jobs. `signal` ends its waits, and not the jobs. */
export class Jobs {
  readonly gateway: GatewayContext;
  readonly caller: Caller;
  readonly signal: AbortSignal;
  readonly subject: string;

  constructor(gateway: GatewayContext, caller: Caller, signal: AbortSignal) {
    this.gateway = gateway;
    this.caller = caller;
    this.signal = signal;
    this.subject = caller.claims.sub;
  }

  until(signal: AbortSignal): Jobs {
    return new Jobs(this.gateway, this.caller, signal);
  }

  async submit(written: JobInput, { live, id }: { live?: boolean; id?: string } = {}): Promise<string> {
    const { gateway, caller, signal } = this;
    try {
      const parsed = parseJobWithContents(written);
      checkAgainstToken(parsed.job, caller.claims);
      return await gateway.store.admit({ ...parsed, ...caller, id }, { waitForRoomMs: WAIT_FOR_ROOM_MS, live, signal });
    } catch (error) {
      return gateway.store.auditAndRethrow(caller.claims, error);
    }
  }

  async run(written: JobInput, share?: Share): Promise<StoredResult> {
    return this.succeeded(await this.submit(written), share);
  }

  /** Throws unless the job succeeds. A caller that keeps a large result passes the share that is to pay for it. */
  async succeeded(id: string, share?: Share): Promise<StoredResult> {
    const result = await this.result(id, share);
    if (result.ok) return result;
    throw failureOf(result);
  }

  ended(id: string): Promise<Peek> {
    return this.gateway.store.awaitEnd({ id, subject: this.subject }, this.signal);
  }

  /** Throws the job's `error`, if it has one. */
  async result(id: string, share?: Share): Promise<StoredResult> {
    const result = await this.#read(id, share);
    const { error, provenance } = result;
    if (error?.code === 'session_lost') throw await this.#whyLost(provenance.session, share);
    if (error) throw failureOf(result);
    return result;
  }

  async #read(id: string, share?: Share): Promise<StoredResult> {
    const { store, budgets } = this.gateway;
    const job = await this.ended(id);
    const read = (room: Share) => readJobStatus(store, job, room);
    const status = await (share ? read(share) : budgets.responses.use(this.subject, this.signal, read));
    if (status.state !== 'finished') throw noSuchJob(id);
    return status.result;
  }

  /** The job's own error speaks of a session, whose id the caller does not have. */
  async #whyLost(session: string | undefined, share?: Share): Promise<ExecfleetError> {
    const soon = this.until(AbortSignal.timeout(SESSION_RESULT_MS));
    return sandboxEnded(session === undefined ? undefined : await soon.#read(session, share).catch(() => undefined));
  }

  async cancel(id: string): Promise<void> {
    const { store } = this.gateway;
    const job = await store.peek(id).catch(unlessMissing);
    if (job && job.state !== 'finished') await store.cancel(id, this.subject);
  }

  /** Throws if the job was refused. */
  async started(id: string): Promise<void> {
    for (let ms = LOOK_FOR_START_MS.first; ; ms = Math.min(1.5 * ms, LOOK_FOR_START_MS.most)) {
      await delay(ms);
      this.signal.throwIfAborted();
      const { state } = await this.gateway.store.peek(id);
      if (state === 'finished') await this.result(id);
      if (state !== 'waiting') return;
    }
  }

  /** E2B's protocol cannot show a gap, so a gap is an error. */
  async *output(id: string, reservation: Share, { after = 0, follow = true } = {}): AsyncGenerator<OutputChunk, void> {
    const { subject, signal } = this;
    const reading = { subject, signal, reservation, after, follow, isSwept: true };
    for await (const chunk of this.gateway.store.output(id, reading)) {
      if (chunk.missed > 0)
        throw new ExecfleetError(
          'evicted',
          'output was lost, since it came faster than it was read; write it to a file',
        );
      yield chunk;
    }
    signal.throwIfAborted();
  }

  send(id: string, message: InputMessage): Promise<void> {
    const { gateway, caller, signal } = this;
    return gateway.store.sendInput(id, message, caller.claims, { waitForRoomMs: WAIT_FOR_ROOM_MS, signal });
  }

  async write(id: string, data: Buffer): Promise<void> {
    for (let at = 0; at < data.length; at += INPUT_BOUNDS.messageBytes)
      await this.send(id, { base64: data.toString('base64', at, at + INPUT_BOUNDS.messageBytes) });
  }

  /** Those of these jobs that have not ended, one at a time, since each may be megabytes. */
  async *unfinished(ids: string[]): AsyncGenerator<[id: string, job: Job], void> {
    for (let at = 0; at < ids.length; ) {
      for (const { subject, job } of await this.gateway.store.details(ids.slice(at))) {
        const id = ids[at++] ?? '';
        if (job && subject === this.subject) yield [id, parseStoredJob(JSON.parse(job))];
      }
    }
  }
}

export function unlessMissing(error: unknown): undefined {
  if (!isExecfleetError(error, 'not_found')) throw error;
}
