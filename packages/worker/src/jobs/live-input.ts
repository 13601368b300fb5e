import { createHash } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { ExecfleetError, formatBytes, INPUT_BOUNDS, type JobError, messageOf } from '@execfleet/protocol';
import { OUTAGE_RETRY_MS, waitAtMost } from '@execfleet/runtime';
import type { JobControls } from '@execfleet/sandbox';
import type { Input, TakenInput } from '@execfleet/store';

/** How long a signal waits for the input that was sent before it, which the job may never read. */
const SIGNAL_PATIENCE_MS = 100;

/** Redis hears of what has been delivered in steps of this size, and otherwise with the next message. */
const REPORTED_BYTES = INPUT_BOUNDS.unreadBytes / 4;

export interface InputSource {
  take(after: number, delivered: number): Promise<TakenInput[]>;
  /** Stores the bytes in the audit trail, if the policy asks for that. They are delivered only afterwards. */
  record?(offset: number, data: Buffer): Promise<void>;
  /** Any message. `read` is how much of a connection's output its client has. */
  onMessage(read: number | undefined): void;
  /** The job must not go on, since some of its input cannot be delivered. */
  onFault(): void;
}

/** One attempt's live input, from Redis to the job, once and in order. */
export class LiveInput {
  fault: JobError | undefined;
  readonly #source: InputSource;
  #hash: ReturnType<typeof createHash> | undefined;
  #controls: JobControls | undefined;
  #writes: Promise<unknown> = Promise.resolve();
  #others: Promise<unknown> = Promise.resolve();
  #bytes = 0;
  #after = 0;
  #delivered = 0;
  #reported = 0;
  #mayHaveMore = false;
  #isTaking = false;

  constructor(source: InputSource) {
    this.#source = source;
  }

  /** Says that there may be a new message. */
  wake(): void {
    this.#mayHaveMore = true;
    if (this.#controls && !this.#isTaking) void this.#takeAll();
  }

  start(controls: JobControls): void {
    this.#controls = controls;
    if (this.#mayHaveMore) this.wake();
  }

  /** Call this once the job has ended. Resolves to what it was given. */
  async end(): Promise<{ bytes: number; sha256: string }> {
    this.#controls = undefined;
    await this.#writes;
    return { bytes: this.#bytes, sha256: (this.#hash ?? createHash('sha256')).digest('hex') };
  }

  async #takeAll(): Promise<void> {
    this.#isTaking = true;
    while (this.#mayHaveMore && this.#controls) {
      this.#mayHaveMore = false;
      try {
        this.#reported = this.#delivered;
        const taken = await this.#source.take(this.#after, this.#reported);
        for (const message of taken) this.#accept(message);
        // There may be more than one page.
        this.#mayHaveMore ||= taken.length > 1;
      } catch {
        this.#mayHaveMore = true;
        await delay(OUTAGE_RETRY_MS);
      }
    }
    this.#isTaking = false;
  }

  #accept({ seq, cost, input }: TakenInput): void {
    this.#after = seq;
    this.#source.onMessage(input?.kind === 'read' ? input.bytes : undefined);
    const deliver = async (): Promise<void> => {
      await this.#deliver(input).catch((error: unknown) => this.#fail(error));
      this.#delivered += cost;
      if (this.#delivered - this.#reported >= REPORTED_BYTES) this.wake();
    };
    const writes = this.#writes;
    if (input?.kind === 'data' || input?.kind === 'end') this.#writes = writes.then(deliver);
    else if (input?.kind === 'read') void deliver();
    else this.#others = this.#others.then(() => waitAtMost(writes, SIGNAL_PATIENCE_MS)).then(deliver);
  }

  async #deliver(input: Input | undefined): Promise<void> {
    const controls = this.#controls;
    if (!controls || this.fault) return;
    if (input?.kind === 'signal') controls.signal(input.signal);
    if (input?.kind === 'resize') controls.resize(input.size);
    if (input?.kind === 'end') await controls.endInput();
    if (input?.kind !== 'data' || input.data.length === 0) return;

    const { record } = this.#source;
    if (record && this.#bytes + input.data.length > INPUT_BOUNDS.recordedBytes) {
      const message = `the policy has live input recorded, and one job may then take ${formatBytes(INPUT_BOUNDS.recordedBytes)} of it`;
      throw new ExecfleetError('too_large', message, { field: 'stdin', tooLarge: true });
    }
    await record?.(this.#bytes, input.data);
    // Counted before the write, of which the job may read any part before it ends.
    this.#bytes += input.data.length;
    this.#hash ??= createHash('sha256');
    this.#hash.update(input.data);
    await controls.write(input.data);
  }

  #fail(error: unknown): void {
    const isKnown = error instanceof ExecfleetError && error.code === 'too_large';
    this.fault = isKnown
      ? error.toJSON()
      : { code: 'unavailable', message: `the job's input could not be recorded: ${messageOf(error)}` };
    this.#source.onFault();
  }
}
