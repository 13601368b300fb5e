// Checks the audit log against the notary's checkpoints, using the gateway's own copy of the notary's public key.
import {
  type Checkpoint,
  IncrementalLog,
  openCheckpoint,
  provesConsistency,
  subtreesBefore,
  verifyArchivedCopy,
  verifyLog,
} from '@execfleet/audit';
import { ExecfleetError, isExecfleetError, messageOf, type Verification } from '@execfleet/protocol';
import { waitAtMost } from '@execfleet/runtime';
import { notaryKeysFrom } from '@execfleet/sdk/internal';
import { oldestEventOf, replay, type StreamSources } from '@execfleet/sdk/streams';

/** How long a request waits for the verdict before it is answered with the progress so far. */
const WAIT_MS = 300;

/** Verifies the log from its oldest event, and continues as it grows. After a failure it stays failed. */
export class LogVerifier {
  readonly #keyFile: string | undefined;
  readonly #ended = new AbortController();
  #log = new IncrementalLog();
  readonly #startedAt = new Date().toISOString();
  #verified: Checkpoint | undefined;
  #sealed = 0;
  #copy: { next: number; why?: string } = { next: 1 };
  #verdict: Pick<Verification, 'state' | 'problems'> = { state: 'checking', problems: [] };
  #reading: Promise<void> | undefined;

  constructor(keyFile: string | undefined) {
    this.#keyFile = keyFile;
  }

  async report(sources: StreamSources): Promise<Verification> {
    if (this.#verdict.state !== 'failed') this.#reading ??= this.#verifyNewEvents(sources);
    if (this.#reading) await waitAtMost(this.#reading, WAIT_MS);
    const problem = (await sources.store.status()).notary?.problem;
    const { state, problems } = this.#verdict;
    return {
      state: problem ? 'failed' : state,
      read: this.#log.size,
      sealed: this.#sealed,
      verified: this.#verified?.size ?? 0,
      startedAt: this.#startedAt,
      breaks: this.#log.breaks,
      removed: this.#log.start || undefined,
      archiveNotChecked: this.#copy.why,
      problems: problem ? [`the notary has stopped signing: ${problem}`, ...problems] : problems,
    };
  }

  end(): void {
    this.#ended.abort();
  }

  async #verifyNewEvents(sources: StreamSources): Promise<void> {
    try {
      const problems = await this.#compare(sources);
      this.#verdict = { state: problems.length > 0 ? 'failed' : 'verified', problems };
    } catch (error) {
      const state = isExecfleetError(error, 'not_verified') ? 'failed' : 'unknown';
      this.#verdict = { state, problems: [messageOf(error)] };
    }
    this.#reading = undefined;
  }

  async #compare(sources: StreamSources): Promise<string[]> {
    const { notary } = await sources.store.status();
    if (!notary?.checkpoint)
      throw new ExecfleetError('unavailable', 'there is no checkpoint; start `execfleet notary`');
    const keys = this.#keys();
    const open = (note: string): Checkpoint => openCheckpoint(note, keys);
    const head = open(notary.checkpoint);
    this.#sealed = head.size;
    if (head.size < this.#log.size)
      return [`the checkpoints are not consistent: the log has shrunk from ${this.#log.size} events to ${head.size}`];

    const { auditSeq: trimmed } = await sources.store.trimming();
    const hashesBefore = async (seq: number): Promise<Buffer[]> => subtreesBefore(await sources.archive(), seq);
    const oldest = this.#log.size < trimmed ? await oldestEventOf(sources) : 1;
    if (oldest > this.#log.size + 1) {
      // Events have been removed before they were read here, so only a proof joins the log to what was verified.
      const earlier = this.#verified;
      if (
        earlier?.size &&
        !provesConsistency(earlier, head, await (await sources.archive()).consistency(earlier.size, head.size))
      )
        return [`the checkpoints are not consistent: the log no longer extends that of ${earlier.size} events`];
      this.#log = new IncrementalLog(oldest - 1, await hashesBefore(oldest));
    }
    for await (const page of this.#lines(sources, this.#log.size + 1, head.size))
      for (const line of page) this.#log.add(line);
    if (this.#log.matches(head)) {
      // Unless some were left last time, the events that Redis has trimmed have just been read from the archive.
      const first = this.#copy.why
        ? Math.max(this.#copy.next, this.#log.start + 1)
        : Math.max(trimmed + 1, this.#copy.next);
      const live = (from: number): AsyncIterable<string[]> => this.#lines(sources, from, head.size);
      this.#copy = await verifyArchivedCopy({ archive: sources.archive, live, open, first, head });
      this.#verified = head;
      // A loss is recorded only when its break is accepted. Until then the notary reports it.
      return notary.problem ? [] : this.#log.checkStart(head.size).problems;
    }
    // Report the failure now. Finding the altered lines takes a second pass over the log.
    const problem = `events ${Math.max(this.#verified?.size ?? 0, this.#log.start) + 1} to ${head.size} were not as signed when they were read`;
    this.#verdict = { state: 'failed', problems: [problem] };
    const source = {
      lines: () => this.#lines(sources, this.#log.start + 1, head.size),
      subtreesBefore: hashesBefore,
      leaves: async (from: number) => (await sources.archive()).leaves(from),
    };
    const closer = await verifyLog(source, [this.#verified ?? [], head].flat()).catch(() => undefined);
    return closer?.problems.length ? closer.problems : [problem];
  }

  #keys(): ReturnType<typeof notaryKeysFrom> {
    try {
      return notaryKeysFrom(this.#keyFile ?? '');
    } catch {
      const remedy = 'give it a copy of notary.pub with --notary-public-key';
      throw new ExecfleetError('unavailable', `the gateway cannot read the notary's public key; ${remedy}`);
    }
  }

  async *#lines(sources: StreamSources, from: number, last: number): AsyncGenerator<string[]> {
    for await (const { entries, next } of from <= last ? replay(sources, 'audit', { from, showHoles: true }) : []) {
      this.#ended.signal.throwIfAborted();
      yield entries.filter(({ seq }) => seq <= last).map(({ json }) => json || 'empty');
      if (next > last) return;
    }
  }
}
