// Keeps the results of a job's steps, says whether the next may start, and makes the job's own ending from theirs.
import { type Limits, quote, type StepResult } from '@execfleet/protocol';
import { outcomeWithoutCommand, type Run } from '@execfleet/sandbox';
import { skippedStep, wasInterrupted } from './step-results.ts';

/** So that a first step which has the job's whole timeout reaches its own. */
const DEADLINE_SLACK_MS = 200;

type Ending = Pick<Run, 'outcome' | 'exitCode' | 'signal' | 'error'>;

export class StepProgress {
  readonly results: StepResult[];
  readonly #stop = new AbortController();
  readonly #limits: Limits;
  readonly #cancel: AbortSignal;
  readonly #onCancel = (): void => this.#interrupt(outcomeWithoutCommand('cancelled'));
  /** Why the job was cut short, if that was not for a step's own failure. */
  #interruption: Ending | undefined;
  #hasStoppingFailure = false;
  #cpuMs = 0;
  #beganAt: number | undefined;
  #deadline: NodeJS.Timeout | undefined;

  constructor(names: string[], limits: Limits, cancel: AbortSignal) {
    this.results = names.map(skippedStep);
    this.#limits = limits;
    this.#cancel = cancel;
    cancel.addEventListener('abort', this.#onCancel);
    if (cancel.aborted) this.#onCancel();
  }

  /** Aborts when the steps that are running are to be stopped. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** The job's time counts from its first command's start, as a plain job's does. */
  noteStart(): void {
    this.#beganAt ??= performance.now();
    this.#deadline ??= setTimeout(
      () => this.#interrupt(outcomeWithoutCommand('timed_out')),
      this.#limits.timeoutMs + DEADLINE_SLACK_MS,
    );
  }

  record(at: number, result: StepResult, stopsOnFailure: boolean): void {
    this.results[at] = result;
    for (const each of [result, result.interactor, result.checker]) this.#cpuMs += each?.usage.cpuMs ?? 0;
    if (wasInterrupted(result)) this.#interrupt(endingOf(result));
    else if (!result.ok && stopsOnFailure) this.#hasStoppingFailure = true;
  }

  /** For the transfers before and after the steps. */
  fail(ending: Ending): void {
    this.#interrupt(ending);
  }

  /** Call this only when there is a further step. */
  mayGoOn(): boolean {
    if (this.#hasStoppingFailure) return false;
    if (this.#elapsedMs() >= this.#limits.timeoutMs) this.#interrupt(outcomeWithoutCommand('timed_out'));
    if (this.#cpuMs >= this.#limits.cpuMs) this.#interrupt(outcomeWithoutCommand('cpu_limit'));
    return !this.#interruption;
  }

  /** The job ends as it was interrupted, or else as its first step that is not ok did, or else as its last step did. */
  end(): Ending & Pick<Run, 'usage' | 'limitsHit'> {
    clearTimeout(this.#deadline);
    this.#cancel.removeEventListener('abort', this.#onCancel);
    const { results } = this;
    const wasCutShort = results.some((step) => step.outcome === 'skipped' || wasInterrupted(step));
    const deciding = results.find(({ ok }) => !ok) ?? results.at(-1);
    const ending =
      (wasCutShort && this.#interruption) || (deciding ? endingOf(deciding) : outcomeWithoutCommand('exited'));
    const peakMemoryBytes = Math.max(...results.map(({ usage }) => usage.peakMemoryBytes));
    const limitsHit = [...new Set(results.flatMap((step) => step.limitsHit ?? []))];
    return {
      ...ending,
      limitsHit: limitsHit.length > 0 ? limitsHit : undefined,
      usage: { wallMs: Math.round(this.#elapsedMs()), cpuMs: this.#cpuMs, peakMemoryBytes },
    };
  }

  #elapsedMs(): number {
    return this.#beganAt === undefined ? 0 : performance.now() - this.#beganAt;
  }

  #interrupt({ outcome, exitCode, signal, error }: Ending): void {
    this.#interruption ??= { outcome, exitCode, signal, error };
    this.#stop.abort();
  }
}

function endingOf({ name, outcome, exitCode, signal, error }: StepResult): Ending {
  return {
    ...{ outcome: outcome === 'skipped' ? 'failed' : outcome, exitCode, signal },
    error: error && { ...error, message: `in step ${quote(name)}: ${error.message}` },
  };
}
