import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { readArchive, removedFrom } from '@execfleet/audit';
import { canonicalJson, ExecfleetError, MIB } from '@execfleet/protocol';
import type { AuditStreamState, NotaryUpdate } from '@execfleet/store';
import { clearAcceptedBreak, readAcceptedReason } from './accept-break.ts';
import { createScrubber, findStreamProblem, stageNewEvents } from './check-stream.ts';
import { isSignedFurther, type RecoveryOptions, recover, refusal } from './recover.ts';
import type { Removals } from './removals.ts';
import { repairBreak } from './repair-break.ts';

const LEASE_MS = 5000;
/** While there is a backlog, a checkpoint is signed this often. */
const MAX_BATCH_MS = 500;

const MIN_VERIFIED_TAIL_BYTES = 64 * MIB;
/** How much more than its tail Redis keeps for events that the archive's copy lacks. */
const MAX_UNCOPIED_BYTES = 16 * MIB;

export interface SealerOptions extends RecoveryOptions {
  holder: string;
  removals: Removals;
  tailBytes: number;
  /** The last event in the archive's copy, if it has one. */
  copied(): number | undefined;
}

type Break = NonNullable<SealerOptions['writer']['state']['broken']>;

/** Moves events from Redis to the archive, one pass at a time. */
export class Sealer {
  /** The size of the checkpoint that Redis is known to have. */
  published = 0;

  readonly #options: SealerOptions;
  readonly #scrub: ReturnType<typeof createScrubber>;
  #leaseEndsAt = -Infinity;
  #isReplaced = false;

  constructor(options: SealerOptions) {
    this.#options = options;
    this.#scrub = createScrubber(options.store, options.writer);
  }

  /** Acquires the namespace's lease, and checks that the archive is safe to append to. Throws if either fails. */
  async start(): Promise<void> {
    // A notary that died on another host holds the lease until it expires.
    for (
      const deadline = performance.now() + LEASE_MS;
      !(await this.#tryRenewLease()) && performance.now() < deadline;
    )
      await delay(250);
    const stream = await this.#requireLease();
    await this.#verifyArchiveTail(stream.trimmed + 1);
    await recover(this.#options, stream);
    // Recovery can outlast the lease.
    await this.#renewLease();
  }

  /** Resolves to true if more is waiting, and throws for as long as there is a break. */
  async pass(): Promise<boolean> {
    const { writer } = this.#options;
    try {
      return await (writer.state.broken ? this.#repairIfAccepted(writer.state.broken) : this.#sealNew());
    } catch (error) {
      if (writer.size !== writer.state.size) await writer.dropStaged();
      throw error;
    }
  }

  get holdsLease(): boolean {
    return !this.#isReplaced && performance.now() < this.#leaseEndsAt;
  }

  async releaseLease(): Promise<void> {
    await this.#tryRenewLease({}, 0);
  }

  /** Redis is about to trim the events that the archive claims to hold, so check that the archive really holds them. */
  async #verifyArchiveTail(first: number): Promise<void> {
    const { directory, writer, tailBytes } = this.#options;
    const archive = readArchive(directory);
    const oldestWorthChecking = writer.seqBefore(Math.max(tailBytes, MIN_VERIFIED_TAIL_BYTES)) + 1;
    for (let seq = Math.max(first, oldestWorthChecking, removedFrom(writer.state) + 1); seq <= writer.state.size; )
      seq = (await archive.page(seq)).next;
  }

  async #sealNew(): Promise<boolean> {
    const { writer } = this.#options;
    let { stream, problem } = await this.#inspect();
    if (problem) {
      // Check again before declaring a break: a failover during the pass may have lost only events that were never
      // sealed.
      await writer.dropStaged();
      ({ stream, problem } = await this.#inspect());
    }
    if (problem) {
      writer.updateState({ broken: { id: randomUUID(), problem } });
      await this.#renewLease();
      throw auditBreak(problem);
    }
    if (writer.size > writer.state.size) await this.#seal();
    const isUpToDate = stream.checkpoint === writer.state.checkpoint && stream.trimmed >= removedFrom(writer.state);
    if (!isUpToDate || !stream.starts) await this.#publish(stream.trimmed);
    this.published = writer.state.size;
    return stream.last > writer.size;
  }

  async #inspect(): Promise<{ stream: AuditStreamState; problem: string | undefined }> {
    const { store, writer, removals } = this.#options;
    const stream = await this.#renewLease();
    const problem =
      findStreamProblem(stream, writer.size) ??
      (await this.#scrub(stream)) ??
      (await stageNewEvents(store, writer, stream.last, {
        deadline: performance.now() + MAX_BATCH_MS,
        isForged: removals.isForged,
      }));
    return { stream, problem };
  }

  async #repairIfAccepted({ id, problem, isLoss }: Break): Promise<boolean> {
    const { store, writer, directory, removals, log } = this.#options;
    const reason = readAcceptedReason(directory, id);
    const { size, skipped } = writer.state;
    const payload = {
      id,
      problem,
      reason,
      sealed: size,
      ...(isLoss && removals.signed('loss', writer.startAfter(skipped))),
    };
    const repair = reason === undefined ? undefined : { id, size, payload: canonicalJson(payload) };
    const { brokenAt, trimmed } = await this.#renewLease({ repair });
    if (!repair) throw auditBreak(problem);

    await repairBreak(store, writer, id, brokenAt, removals.isForged);
    await this.#seal();
    // Tells Redis that the break is over, before the operator's command says so.
    await this.#publish(trimmed);
    clearAcceptedBreak(directory);
    log.warn({ seq: brokenAt, problem, reason }, 'the break has been recorded, and sealing goes on');
    return true;
  }

  async #seal(): Promise<void> {
    // Confirms that this notary still holds the lease, and that a replica has the events that are about to be signed.
    await this.#renewLease();
    await this.#options.writer.seal();
  }

  async #publish(trimmed: number): Promise<void> {
    const { writer, tailBytes, copied } = this.#options;
    const { checkpoint, size } = writer.state;
    const safe = Math.max(copied() ?? size, writer.seqBefore(tailBytes + MAX_UNCOPIED_BYTES));
    // Always keep the last sealed event in Redis, to check that the stream continues from it.
    const wanted = Math.min(writer.seqBefore(tailBytes), safe, size - 1);
    const trimThrough = Math.max(wanted, trimmed, removedFrom(writer.state));
    const starts = JSON.stringify([trimThrough, size].map((through) => writer.startAfter(through)));
    await this.#renewLease({ sealed: { checkpoint, size, bytes: writer.sealedBytes, trimThrough, starts } });
  }

  /** While this notary was frozen or cut off, another may have come and gone. To sign after it would fork the log. */
  async #renewLease(update?: NotaryUpdate): Promise<AuditStreamState> {
    if (!this.#isReplaced) {
      const stream = await this.#requireLease(update);
      if (!isSignedFurther(this.#options, stream.checkpoint)) return stream;
      this.#isReplaced = true;
      await this.releaseLease();
    }
    throw refusal('another notary has signed later events; stop this one, or restart it to have it catch up');
  }

  async #requireLease(update?: NotaryUpdate): Promise<AuditStreamState> {
    const stream = await this.#tryRenewLease(update);
    if (stream) return stream;
    throw refusal('another notary is sealing this namespace, and there can be only one');
  }

  async #tryRenewLease(update: NotaryUpdate = {}, leaseMs = LEASE_MS): Promise<AuditStreamState | undefined> {
    const { store, holder, writer } = this.#options;
    const endsAt = performance.now() + leaseMs;
    const stream = await store.renewNotaryLease(holder, leaseMs, { ...update, problem: writer.state.broken?.problem });
    this.#leaseEndsAt = stream ? endsAt : -Infinity;
    return stream;
  }
}

function auditBreak(problem: string): ExecfleetError {
  return new ExecfleetError(
    'not_verified',
    `AUDIT BREAK: ${problem}; nothing more is signed until \`execfleet audit accept-break\``,
  );
}
